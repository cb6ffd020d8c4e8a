// Devices and gateways: a table of them all, and a page for each.

import { memberActions } from "./actions.js";
import { heartbeat } from "./charts.js";
import { h } from "./dom.js";
import { amount, capital, counted, dotted, moment, nameOf, number, titleOf } from "./format.js";
import { historyPanels } from "./history.js";
import { incidentTable } from "./incidents.js";
import { addressWith, pathOf, session, steady } from "./session.js";
import { badge, choiceFilter, faint, heading, lately, link, memberLink, pager, paging, panel, searchFilter, table, tile } from "./widgets.js";

export const WORST_FIRST = "-attention";
const INCIDENTS_SHOWN = 5;
const STATES = [["", "Any"], ["incident", "In an incident"], ["warning", "Worth a look"], ["learning", "Still learning"]];

export function stateBadge({ severity, warning, learning, ended }) {
  if (severity) return badge(`${capital(severity)} incident`, `${severity} solid`);
  if (warning) return badge(capital(warning), "medium");
  if (ended) return badge(`Had ${counted(ended, "incident")}`, "low");
  return learning ? badge("Learning", "plain") : badge("No open incident", "good");
}

const beside = (word, value, quantity) => value != null && h("small", {}, `${word} ${amount(value, quantity)}`);

function quantityColumn(quantity) {
  const bare = quantity.unit === "s" ? quantity : { ...quantity, unit: "" }; // the heading has the unit
  const cell = (row) => (row[quantity.column] ?? row[quantity.usual]) != null
    && [amount(row[quantity.column], bare), beside("usual", row[quantity.usual], bare)];
  return { label: titleOf(quantity), role: "number", sort: quantity.column, cell };
}

function memberColumns(kind, listing) {
  const section = `${kind}s`;
  const rows = listing[section];
  const name = (row) => [
    memberLink(section, row[kind], nameOf(listing.noun, row[kind], row.name), row.feed),
    h("small", {}, dotted(row.name && !row[kind].endsWith(row.name) && row[kind], row.feed !== listing.feed && row.feed !== (row.name ?? row[kind]) && row.feed, row.tags)),
  ];
  return [
    { label: capital(listing.noun), role: "name", sort: "name", cell: name },
    { label: "State", role: "state", sort: "attention", cell: stateBadge },
    rows.some((row) => row.activity) && { label: "Heard", role: "wide", cell: (row) => row.activity && heartbeat(row.activity) },
    ...listing.quantities.map(quantityColumn),
    { label: "Last heard", role: "number", sort: "last_seen", cell: (row) => lately(row.last_seen, listing.now) },
  ].filter(Boolean);
}

function steadyRows(kind, listing) {
  const rows = steady(`${kind}s ${listing.feed}`, listing[`${kind}s`], (row) => `${row.feed} ${row[kind]}`);
  return { ...listing, [`${kind}s`]: rows };
}

function memberTable(kind, listing) {
  return [table(memberColumns(kind, listing), listing[`${kind}s`], (row) => `${row.feed} ${row[kind]}`), pager(listing.matching)];
}

function sortChoice(kind, listing) {
  const choices = memberColumns(kind, listing).filter(({ sort }) => sort && sort !== "attention")
    .flatMap(({ label, sort }) => [[`-${sort}`, `${label} ↓`], [sort, `${label} ↑`]]);
  return h("div.on-phone", {}, choiceFilter("sort", "Sort by", [["", "State"], ...choices]));
}

export const fleetView = (kind) => ({
  async load({ query }) {
    const listings = await session.source.get(`${kind}s`, { search: query.q, state: query.state, sort: query.sort || WORST_FIRST, ...paging() });
    return listings.map((listing) => steadyRows(kind, listing));
  },

  draw(listings, { query }) {
    const chosen = listings.find(({ feed, matching }) => feed === query.feed && matching);
    const listing = chosen ?? listings.find(({ matching }) => matching) ?? listings[0];
    const title = capital(`${kind}s`);
    if (!listing) return [heading(null, title), h("div.panel", {}, h("p.empty", {}, `No ${kind} has been heard.`))];
    const tab = (each) => h("a", { href: addressWith({ feed: each.feed, page: "", sort: "" }), "aria-current": each === listing && "true" },
      `${each.feed} (${number(each.matching)})`);
    const found = listing.matching < listing.known && `${number(listing.matching)} found`;
    const summary = dotted(found, counted(listing.known, listing.noun), listing.learning && `${number(listing.learning)} still learning`);
    return [
      heading(null, title, h("span.faint", { role: "status" }, summary)),
      h("div.filters", { role: "search" },
        searchFilter("q", "Search", "A name, a tag or an id"),
        choiceFilter("state", "State", STATES),
        sortChoice(kind, listing),
        listings.length > 1 && h("div.segments", {}, listings.map(tab)),
      ),
      h("div.panel", {}, listing.matching ? memberTable(kind, listing) : h("p.empty", {}, `No ${kind} matches.`)),
    ];
  },
});

function memberSummary(kind, { row, id, feed, now, gateway_names: names, also_in: others }) {
  const parts = [
    row.name && h("code", {}, id),
    `Last heard ${lately(row.last_seen, now)}`,
    row.first_seen && `first heard ${moment(row.first_seen)}`,
    kind === "device" && row.gateway && ["usually by ", memberLink("gateways", row.gateway, names[row.gateway], feed)],
    session.state.has_several_feeds && feed !== id && `in ${feed}`,
    row.tags?.join(", "),
    ...others.map((other) => memberLink(`${kind}s`, id, `the same id in ${other}`, other)),
  ].filter(Boolean);
  return faint(parts.map((part, index) => [index && " · ", part]));
}

function stateTiles({ row, quantities }) {
  const known = quantities.filter(({ column, usual }) => (row[column] ?? row[usual]) != null);
  return h("div.tiles.many", {}, known.map((quantity) =>
    tile({ label: quantity.label, value: amount(row[quantity.column], quantity), detail: [beside("usual", row[quantity.usual], quantity), beside("peers", row[quantity.peers], quantity)] })));
}

export const memberView = (kind) => ({
  async load({ id, query }) {
    const member = await session.source.get(pathOf(`${kind}s`, id), { feed: query.feed });
    // What was retired, or belongs to another site, is still known by its incidents.
    const about = { [kind]: member?.id ?? id, feed: member?.feed ?? query.feed };
    const [found, served] = await Promise.all([
      session.source.get("incidents", { ...about, limit: 100 }),
      member && kind === "gateway" ? session.source.get("devices", { ...about, sort: query.sort || WORST_FIRST, ...paging("page") }) : [],
    ]);
    if (!member && !found.total && !session.notes.has("retired")) return null;
    const incidents = steady("incidents", found.incidents);
    return { member, about, total: found.total, incidents, served: served[0] && steadyRows("device", served[0]) };
  },

  draw({ member, about, total, incidents, served }) {
    const more = total > INCIDENTS_SHOWN && link(`All ${number(total)}`, "incidents", about);
    const itsIncidents = panel("Incidents", total ? more : h("span.faint", {}, "None"), total && incidentTable(incidents.slice(0, INCIDENTS_SHOWN)));
    if (!member) {
      const why = session.notes.has("retired") ? "Retired. If it is heard again, it is learned anew." : "Only its incidents are known here.";
      return [heading(`${kind}s`, about[kind]), h("p.faint", { role: "status" }, why), itsIncidents];
    }
    const { row } = member;
    return [
      heading(`${kind}s`, row.name ?? `${capital(member.noun)} ${member.id}`,
        stateBadge(row), row.severity && row.warning && badge(capital(row.warning), "medium")),
      memberSummary(kind, member),
      memberActions(kind, member),
      h("div.stack", {},
        stateTiles(member),
        itsIncidents,
        historyPanels(member, incidents.filter((each) => each.mark !== "false" && (kind === "device" || !each.is_about_devices))),
        served?.matching && panel("Devices", h("span.faint", {}, `${number(served.matching)} that it hears best`), memberTable("device", served)),
      ),
    ];
  },
});
