import { ago, badge, button, counted, element, moment, quiet, show, words } from "./text.js";

const STATE_EVERY_MS = 1500;
const DEVICES_EVERY_MS = 10000;
const PATIENCE_MS = 10000;
const MOST_SHOWN = 500;
const MUTE_S = 86400;
const DEVICES_NAMED = 6;
const MARKS = { acknowledged: "Acknowledge", confirmed: "Confirm", false: "False alarm" };

const part = (id) => document.getElementById(id);
const shown = { open: 20, closed: 10 };
let lastAnswer = null;
let deviceRequests = 0;

async function request(path, method = "GET", body = undefined) {
  // `location.href` never holds a password, which fetch would refuse.
  const response = await fetch(new URL(`api/${path}`, location.href), {
    method,
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  throw new Error(await response.text());
}

async function act(path, method, body) {
  await request(path, method, body).catch((error) => alert(`That did not work. ${error.message}`));
  await refreshState();
}

function muteButton(origin, device) {
  return button("Mute 24 h", () => act("mutes", "POST", { origin, device, seconds: MUTE_S }));
}

function retireButton(feed, device) {
  return button("Retire", async () => {
    if (!confirm(`Forget ${device} and its baseline? If it is heard again, it is learned anew.`)) return;
    await act("retirements", "POST", { feed, device });
    setTimeout(refreshDevices, STATE_EVERY_MS);
  });
}

function markButton(incident, mark) {
  const pressed = incident.mark === mark;
  const made = button(MARKS[mark], () => act(`incidents/${incident.id}/mark`, "POST", { mark: pressed ? "" : mark }));
  made.ariaPressed = pressed;
  return made;
}

function story(incident) {
  const { devices, end, picture } = incident;
  const times = [`began ${moment(incident.start)}`, `raised ${moment(incident.raised)}`];
  if (end !== null) times.push(`ended ${moment(end)}`);
  const others = devices.length - DEVICES_NAMED;
  const named = devices.slice(0, DEVICES_NAMED).join(", ") + (others > 0 ? ` and ${others} more` : "");
  const isOurDevice = !incident.site && incident.scope === "device";
  return element("div", { className: "story" },
    element("div", { className: "words" },
      element("div", { className: "badges" },
        element("h3", {}, incident.title),
        badge(incident.severity, incident.severity),
        incident.muted && badge("muted", "plain"),
      ),
      quiet([incident.site ? `site ${incident.site}` : incident.feed, ...times].join(" · ")),
      element("p", { className: "evidence" }, incident.evidence),
      devices.some((device) => device !== incident.subject) && quiet(`${counted(devices.length, "device")}: ${named}`),
    ),
    picture && element("img", {
      src: `api/incidents/${incident.id}/picture?revision=${incident.revision}`,
      alt: picture === "chart" ? "The subject against its baseline" : "What the camera saw",
      loading: "lazy",
    }),
    element("div", { className: "actions" },
      Object.keys(MARKS).map((mark) => markButton(incident, mark)),
      end === null && muteButton(incident.site || incident.feed, incident.subject),
      end === null && isOurDevice && incident.threat === "silence" && retireButton(incident.feed, incident.subject),
    ),
  );
}

function openCard(incident) {
  const settled = incident.mark || incident.muted ? "settled" : "";
  return element("article", { className: `panel ${incident.severity} ${settled}` }, story(incident));
}

function closedCard(incident) {
  const note = [moment(incident.end), incident.site, incident.mark].filter(Boolean).join(" · ");
  const id = `closed-${incident.id}`;
  return element("details", { className: "panel", id, open: part(id)?.open },
    element("summary", {}, `${incident.title} `, element("span", { className: "faint" }, note)),
    element("article", {}, story(incident)),
  );
}

function statusItem(name, state, tone, address, fault, ...more) {
  return element("li", {},
    element("div", { className: "row" }, element("strong", {}, name), badge(state, tone)),
    quiet(address),
    fault && element("p", { className: "fault" }, fault),
    more,
  );
}

function feedItem(feed) {
  const figures = [counted(feed.records, "record")];
  if (feed.devices) figures.push(counted(feed.devices, "device"));
  const dropped = Object.entries(feed.dropped)
    .filter(([, count]) => count)
    .map(([reason, count]) => `${count.toLocaleString()} ${reason.replaceAll("_", " ")}`);
  const sites = Object.entries(feed.sites).map(([site, up]) => badge(up ? site : `${site} offline`, up ? "up" : "down"));
  return statusItem(feed.name, feed.state, feed.state, feed.address, feed.fault,
    quiet([...figures, feed.heard].join(" · ")),
    dropped.length > 0 && quiet(`Left out: ${dropped.join(", ")}`),
    feed.last_rejection && quiet(`Last malformed: ${feed.last_rejection}`),
    sites.length > 0 && element("p", { className: "badges" }, sites),
  );
}

function outputItem({ name, address, fault, waiting, dropped }) {
  return statusItem(name, fault ? "failing" : "ready", fault ? "down" : "up", address, fault,
    waiting > 0 && quiet(`${counted(waiting, "event")} waiting`),
    dropped > 0 && quiet(`${counted(dropped, "event")} lost to a full outbox`),
  );
}

function muteItem(mute) {
  return element("li", {},
    element("div", { className: "row" },
      element("strong", {}, mute.device || "The whole site"),
      button("Lift", () => act(`mutes/${mute.id}`, "DELETE")),
    ),
    quiet([mute.origin, `${moment(mute.start)} to ${moment(mute.end)}`, mute.reason].filter(Boolean).join(" · ")),
  );
}

function cell(value) {
  if (typeof value === "number") return value.toLocaleString([], { maximumFractionDigits: Math.abs(value) < 1 ? 4 : 2 });
  return typeof value === "boolean" ? (value ? "yes" : "no") : (value ?? "");
}

function deviceTable({ feed, known, learning, matching, devices }) {
  const id = `devices-${feed}`;
  const scrolled = part(id)?.scrollLeft ?? 0;
  const columns = Object.keys(devices[0] ?? {}).filter((key) => !["device", "learning", "last_seen"].includes(key));
  const row = (tag, cells) => element("tr", {}, cells.map((content) => element(tag, {}, content)));
  const rows = devices.map((each) => row("td", [
    each.device,
    each.learning ? badge("learning", "medium") : badge("learned", "up"),
    each.last_seen === null ? "" : moment(each.last_seen),
    ...columns.map((key) => cell(each[key])),
    [muteButton(feed, each.device), retireButton(feed, each.device)],
  ]));
  const table = element("table", {}, row("th", ["Device", "Baseline", "Last heard", ...columns.map(words), ""]), rows);
  const scroller = element("div", { className: "scroll", id }, table);
  requestAnimationFrame(() => { scroller.scrollLeft = scrolled; });
  const cut = matching > devices.length ? ` The ${devices.length} heard last of ${matching.toLocaleString()}:` : "";
  return element("div", { className: "panel" },
    element("strong", {}, feed),
    quiet(`${counted(known, "device")}, ${learning.toLocaleString()} still being learned.${matching ? cut : " None matches."}`),
    matching > 0 && scroller,
  );
}

function warn(text) {
  part("trouble").textContent = text;
  part("trouble").hidden = !text;
}

function draw({ site, now, health, tally, open, closed, mutes }) {
  const openCount = tally.high + tally.medium + tally.low;
  const down = health.feeds.filter((feed) => feed.state !== "up");
  const summary = ["high", "medium", "low"].filter((level) => tally[level]).map((level) => [`${tally[level]} ${level}`, level]);
  summary.push(down.length ? [`${counted(down.length, "feed")} down`, "down"] : ["All feeds up", "up"]);
  if (health.outputs.some((output) => output.fault)) summary.push(["An output is failing", "down"]);
  const heard = ({ last_message_at: at, ...feed }) => ({ ...feed, heard: at ? ago(now - at) : "nothing since the start" });

  document.title = `${openCount ? `(${openCount}) ` : ""}${site} · Edgewarden`;
  part("site").textContent = site;
  warn(health.storage_fault && `Nothing can be saved: ${health.storage_fault}. Free some room on the disk.`);
  show(part("summary"), summary, ([text, tone]) => badge(text, tone));
  show(part("open"), open, openCard);
  show(part("closed"), closed, closedCard);
  show(part("feeds"), health.feeds.map(heard), feedItem);
  show(part("outputs"), health.outputs, outputItem);
  show(part("mutes"), mutes, muteItem);
  part("calm").textContent = down.length ? "None, but a feed that is down sees nothing." : "None. All is quiet.";
  part("calm").hidden = openCount > 0;
  part("outputs-section").hidden = !health.outputs.length;
  part("closed-section").hidden = !tally.closed;
  part("more-open").hidden = open.length >= openCount || shown.open === MOST_SHOWN;
  part("more-closed").hidden = closed.length >= tally.closed || shown.closed === MOST_SHOWN;
}

async function refreshState() {
  const state = await request(`state?${new URLSearchParams(shown)}`).catch(() => null);
  if (!state) return warn(`The gateway does not answer.${lastAnswer ? ` This is how things stood at ${lastAnswer}.` : ""}`);
  lastAnswer = new Date().toLocaleTimeString();
  draw(state);
}

async function refreshDevices() {
  const mine = ++deviceRequests;
  const query = new URLSearchParams({ search: part("search").value, learning: part("learning").checked });
  const listings = await request(`devices?${query}`).catch(() => null);
  if (!listings || mine !== deviceRequests) return;
  show(part("devices"), listings, deviceTable);
  part("devices-section").hidden = !listings.length;
}

async function repeat(refresh, everyMs) {
  try {
    await refresh();
  } finally {
    setTimeout(repeat, everyMs, refresh, everyMs);
  }
}

part("zone").hidden = new Date().getTimezoneOffset() === 0;
part("search").oninput = part("learning").onchange = refreshDevices;
for (const list of Object.keys(shown)) {
  part(`more-${list}`).onclick = () => {
    shown[list] = Math.min(shown[list] + 20, MOST_SHOWN);
    refreshState();
  };
}
part("mute-form").onsubmit = (event) => {
  event.preventDefault();
  const { device, start, hours, reason } = Object.fromEntries(new FormData(event.target));
  act("mutes", "POST", { device, reason, seconds: hours * 3600, start: start ? new Date(start) / 1000 : null });
};
repeat(refreshState, STATE_EVERY_MS);
repeat(refreshDevices, DEVICES_EVERY_MS);
