// The first view: is anything wrong, and what comes first?

import { mutesPanel } from "./actions.js";
import { heartbeat, incidentTimeline } from "./charts.js";
import { h } from "./dom.js";
import { WORST_FIRST, stateBadge } from "./fleet.js";
import { DAY_S, capital, counted, dotted, duration, isCalendar, moment, number, seconds, words } from "./format.js";
import { incidentCard, incidentTable } from "./incidents.js";
import { address, session, steady } from "./session.js";
import { openCount, problems } from "./status.js";
import { SEVERITIES, badge, faint, heading, lately, link, memberLink, panel, tile } from "./widgets.js";

const GATEWAYS_SHOWN = 5;
const ENDED_SHOWN = 4;
const TIMELINE_INCIDENTS = 200;
const TIMELINE_S = 7 * DAY_S;

const total = (listings, count) => listings.reduce((sum, listing) => sum + listing[count], 0);

function headline(state, devices) {
  const open = openCount(state);
  if (!session.source.isLive) {
    const all = open + state.tally.closed;
    return all ? `${counted(all, "incident")}, ${open ? number(open) : "none"} open at the end` : "No incidents";
  }
  if (open) return counted(open, "open incident");
  if (problems(state).length) return `No open incident, but: ${problems(state)[0].text.toLowerCase()}`;
  const known = total(devices, "known");
  return known && known === total(devices, "learning") ? "No open incident, but every device is still being learned" : "All quiet";
}

function fleetTile(section, listings) {
  if (!listings.length) return null;
  const [troubled, warned, learning] = ["troubled", "warned", "learning"].map((count) => total(listings, count));
  const nouns = new Set(listings.map(({ noun }) => noun));
  return tile({
    label: capital(nouns.size === 1 ? `${listings[0].noun}s` : section),
    value: number(total(listings, "known")),
    detail: [troubled && `${number(troubled)} in an incident`, warned && `${number(warned)} worth a look`, learning && `${number(learning)} learning`].find(Boolean) ?? "none in an incident",
    tone: SEVERITIES.find((severity) => listings.some(({ worst }) => worst === severity)),
    href: address(section),
  });
}

function liveTiles({ health, mutes, now }) {
  const down = health.feeds.filter((feed) => feed.state !== "up");
  const active = mutes.filter(({ start }) => start <= now);
  const isSiteMuted = active.some(({ device }) => !device);
  return [
    tile({
      label: "Feeds up",
      value: `${health.feeds.length - down.length} of ${health.feeds.length}`,
      detail: down.length ? `down: ${down.map(({ name }) => name).join(", ")}` : counted(total(health.feeds, "records"), "record"),
      tone: down.length ? "high" : "",
    }),
    tile({
      label: "Mutes",
      value: number(active.length),
      detail: dotted(isSiteMuted && "the whole site", mutes.length > active.length && `${mutes.length - active.length} planned`),
      tone: isSiteMuted ? "medium" : "",
    }),
  ];
}

function reportTiles({ report }, devices) {
  const known = total(devices, "known");
  const { first, last, recordings } = report;
  return [
    known > 0 && tile({ label: "Could be judged", value: `${number(known - total(devices, "learning"))} of ${number(known)}`, detail: report.left_out ? `${number(report.left_out)} left out of the input` : "" }),
    tile({
      label: "Period",
      value: first === null ? "No times" : duration(report.duration_s),
      detail: recordings > 1 ? `in ${number(recordings)} recordings` : first !== null && `${moment(first)} to ${moment(last, { year: true })}`,
    }),
  ];
}

function inputPanel({ report }, devices) {
  const learning = total(devices, "learning");
  return panel("What was judged", null,
    h("p", {}, `Read ${report.inputs} with the model ${report.model}.`),
    learning > 0 && h("p", {}, link(counted(learning, devices[0].noun), "devices", { state: "learning" }), " could not be judged, since too little came to learn what is usual."),
    report.account.map((sentence) => faint(sentence)));
}

function gatewaysPanel(listings) {
  const rows = listings.flatMap((listing) => listing.gateways).sort((a, b) => b.attention - a.attention);
  const item = (row) => h("li", { "data-key": `${row.feed} ${row.gateway}` },
    h("div.spread", {}, memberLink("gateways", row.gateway, row.name, row.feed), stateBadge(row)),
    row.activity && heartbeat(row.activity));
  const shown = steady("gateways", rows.slice(0, GATEWAYS_SHOWN), (row) => `${row.feed} ${row.gateway}`);
  const span = rows.find((row) => row.activity)?.activity.span_s;
  return rows.length > 0 && panel("Gateways", link(`All ${number(total(listings, "known"))}`, "gateways"),
    h("ul.items", {}, shown.map(item)),
    span && faint(`Bars are receptions over the ${session.source.isLive ? `last ${duration(span)}` : "whole period"}.`));
}

function statusItem(name, state, tone, fault, ...more) {
  return h("li", { "data-key": name },
    h("div.spread", {}, h("strong", {}, name), badge(state, tone)),
    fault && h("p.fault", {}, capital(fault)), more);
}

function feedItem(feed) {
  const dropped = Object.entries(feed.dropped).filter(([, count]) => count).map(([cause, count]) => `${words(cause)} (${number(count)})`);
  const sites = Object.entries(feed.sites).map(([site, isUp]) => badge(isUp ? site : `${site} is offline`, isUp ? "good" : "high"));
  return statusItem(feed.name, capital(feed.state), { up: "good", down: "high" }[feed.state] ?? "medium", feed.fault,
    faint(feed.address),
    faint(dotted(counted(feed.records, "record"), feed.last_message_at ? `heard ${lately(feed.last_message_at)}` : "nothing since the start")),
    feed.notes.map((note) => faint(note)),
    dropped.length > 0 && faint(`Left out: ${dropped.join(", ")}.`),
    feed.last_rejection && faint(`Last malformed: ${feed.last_rejection}`),
    sites.length > 0 && h("p.badges", {}, sites));
}

function outputItem({ name, address: where, fault, waiting, dropped }) {
  return statusItem(name, fault ? "Failing" : "Ready", fault ? "high" : "good", fault,
    faint(dotted(where, waiting && `${counted(waiting, "event")} waiting`, dropped && `${counted(dropped, "event")} lost to a full outbox`)));
}

function livePanels({ health }) {
  return [
    panel("Feeds", null, h("ul.items", {}, health.feeds.map(feedItem))),
    mutesPanel(),
    health.outputs.length > 0 && panel("Outputs", null, h("ul.items", {}, health.outputs.map(outputItem))),
  ];
}

function timelinePanel({ now, report }, { total: count, incidents }) {
  if (!report) incidents = incidents.filter(({ start }) => isCalendar(seconds(start)));
  if (!incidents.length || report?.recordings > 1 || now === null) return null;
  const earliest = Math.min(...incidents.map(({ start }) => seconds(start)));
  const from = report?.first ?? Math.max(now - TIMELINE_S, earliest - (now - earliest) / 20);
  const cut = count > incidents.length && faint(`${number(incidents.length)} of this period's ${number(count)} incidents are drawn.`);
  return panel("Timeline", link("All incidents", "incidents"), incidentTimeline(incidents, from, now), cut);
}

function cards(state, title, incidents, count) {
  return h("section.stack", { "data-key": state, id: state },
    title ? h("h2.group", {}, title) : h("h2.unseen", {}, "Open incidents"),
    incidents.map(incidentCard),
    count > incidents.length && h("p.more", {}, link(`All ${number(count)} ${state} incidents`, "incidents", { state })));
}

export const overviewView = {
  async load() {
    const { get, isLive } = session.source;
    const [devices, gateways, recent, ended] = await Promise.all([
      // A gateway that is too busy to count its devices can still show its incidents.
      get("devices", { limit: 0 }).catch(() => []),
      get("gateways", { limit: GATEWAYS_SHOWN, sort: WORST_FIRST }).catch(() => []),
      get("incidents", { since: isLive ? session.state.now - TIMELINE_S : null, limit: TIMELINE_INCIDENTS }),
      get("incidents", { open: false, limit: ENDED_SHOWN }),
    ]);
    return { devices, gateways, recent, ended: steady("ended", ended.incidents), open: steady("open", session.state.open) };
  },

  draw({ devices, gateways, recent, ended, open }) {
    const { state, source } = session;
    return [
      heading(null, headline(state, devices)),
      problems(state).filter(({ cause }) => cause).map(({ text, cause }) => h("p.notice.high", {}, h("strong", {}, `${text}. `), capital(cause))),
      h("div.tiles", {}, fleetTile("devices", devices), fleetTile("gateways", gateways), source.isLive ? liveTiles(state) : reportTiles(state, devices)),
      h("div.columns", {},
        h("div.stack", {},
          !source.isLive && timelinePanel(state, recent),
          open.length > 0 && cards("open", source.isLive ? null : "Open at the end", open, openCount(state)),
          source.isLive && timelinePanel(state, recent),
          ended.length > 0 && (source.isLive
            ? panel("Ended lately", link(`All ${number(state.tally.closed)}`, "incidents", { state: "ended" }), incidentTable(ended))
            : cards("ended", "Ended", ended, state.tally.closed)),
          !open.length && !ended.length && h("div.panel", {}, h("p.empty", {}, "There has been no incident.")),
        ),
        h("div.stack", {}, !source.isLive && inputPanel(state, devices), gatewaysPanel(gateways), source.isLive && livePanels(state)),
      ),
    ];
  },
};
