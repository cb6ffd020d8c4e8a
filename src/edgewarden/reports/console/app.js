// Chooses the view for an address, loads it, draws it, and keeps it current.

import { h, patch } from "./dom.js";
import { fleetView, memberView } from "./fleet.js";
import { isCalendar, moment, setClock } from "./format.js";
import { incidentView, incidentsView } from "./incidents.js";
import { overviewView } from "./overview.js";
import { session } from "./session.js";
import { navigationLinks, openCount, statusBadges } from "./status.js";
import { faint, heading } from "./widgets.js";

const REFRESH_MS = 2000;
const OPEN_CARDS = 6;

const LISTS = { "": overviewView, incidents: incidentsView, devices: fleetView("device"), gateways: fleetView("gateway") };
const PAGES = { incidents: incidentView, devices: memberView("device"), gateways: memberView("gateway") };

const region = (id) => document.getElementById(id);
const placeOf = ({ section, id }) => `${section}/${id}`;
let loaded = null; // { route, view, data }
let failure = null;
let latestLoad = 0;

function readRoute() {
  const [, section, id, query] = session.source.location().match(/^([^/?]*)\/?([^?]*)\??(.*)$/s);
  const decoded = new URLSearchParams(`id=${id.replace(/[+&]/g, encodeURIComponent)}`).get("id"); // which never throws
  return { section, id: decoded, query: Object.fromEntries(new URLSearchParams(query)) };
}

async function refresh() {
  const mine = ++latestLoad;
  const route = session.route;
  const views = route.id ? PAGES : LISTS;
  const view = Object.hasOwn(views, route.section) ? views[route.section] : null;
  try {
    const state = await session.source.get("state", { open: route.section ? 0 : OPEN_CARDS, closed: 0 });
    if (mine !== latestLoad) return;
    session.state = state;
    session.isOrderHeld = false;
    setClock(state.timezone, state.now);
    const data = await view?.load(route);
    if (mine !== latestLoad) return;
    [loaded, failure] = [{ route, view, data }, null];
  } catch (error) {
    if (mine !== latestLoad) return;
    failure = error;
  }
  redraw();
}

function notice() {
  if (failure) {
    const since = session.state ? ` This is how things stood at ${moment(session.state.now, { precise: true })}.` : "";
    const login = failure.isLogin && h("button", { onclick: () => location.reload() }, "Log in");
    return h("p.notice.high", { role: "alert" }, failure.message + since, login);
  }
  const release = () => {
    session.lists.clear();
    refresh();
  };
  return session.isOrderHeld && h("p.notice.plain", {}, "The list is held still while you work.", h("button", { onclick: release }, "Sort it now"));
}

function drawView({ route, view, data }) {
  const content = data ? view.draw(data, route) : [
    heading(Object.hasOwn(PAGES, route.section) && route.section, "Not found"),
    faint(`Nothing here is called “${route.id || route.section}”. It may have expired, or the address may be mistyped.`),
  ];
  const open = openCount(session.state);
  if (open && route.section && session.source.isLive) document.title = `(${open}) ${document.title}`;
  // Text that has grown must not push away what the pointer is on.
  const aimedAt = [...document.querySelectorAll("main :is(a, button, summary):hover")].at(-1);
  const top = aimedAt?.getBoundingClientRect().top;
  const [before, place] = [region("view").firstChild?.dataset.key, placeOf(route)];
  patch(region("view"), [h("div", { "data-key": place }, content)]);
  if (aimedAt?.isConnected) scrollBy(0, aimedAt.getBoundingClientRect().top - top);
  if (before && before !== place) {
    scrollTo(0, history.state?.scrolled ?? 0);
    document.querySelector("main h1").focus({ preventScroll: true });
  }
}

function redraw() {
  const { state, route } = session;
  if (loaded?.route === route) drawView(loaded);
  region("view").ariaBusy = null;
  patch(region("sections"), navigationLinks(state, route.section));
  patch(region("status"), statusBadges(state, failure));
  patch(region("notice"), [notice()]);
  document.body.classList.toggle("stale", Boolean(failure));
  if (!state) return;
  region("site").textContent = state.site;
  const zone = isCalendar(state.now) ? `Times are in ${state.timezone}` : "Times are on the input’s own clock";
  for (const place of document.querySelectorAll(".zone")) place.textContent = zone;
}

function followAddress() {
  const route = readRoute();
  if (session.route && placeOf(session.route) !== placeOf(route)) {
    session.notes.clear();
    region("view").ariaBusy = "true";
  }
  session.route = route;
  session.lists.clear();
  return refresh();
}

function navigate(href, { replace = false } = {}) {
  history.replaceState({ scrolled: scrollY }, "");
  history[replace ? "replaceState" : "pushState"](null, "", href);
  return followAddress();
}

async function followLink(event) {
  const anchor = event.target.closest("a");
  const href = anchor?.getAttribute("href");
  if (!href?.startsWith(session.source.root) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (anchor.ariaDisabled || event.detail > 1) return;
  const turned = anchor.closest(".pager")?.parentElement;
  await navigate(href);
  if (turned?.getBoundingClientRect().top < 0) turned.scrollIntoView();
}

/** Run the console on a source of data. */
export async function start(source) {
  Object.assign(session, { source, navigate, refresh });
  document.addEventListener("click", followLink);
  addEventListener("popstate", followAddress);
  region("skip").onclick = () => document.querySelector("main h1").focus();
  await followAddress().catch(reportError);
  while (source.isLive) {
    await new Promise((wake) => setTimeout(wake, REFRESH_MS));
    await refresh().catch(reportError);
  }
}
