// Incidents: as cards, as a list that can be searched, and one to a page.

import { incidentActions } from "./actions.js";
import { incidentChart } from "./charts.js";
import { h } from "./dom.js";
import { DAY_S, byName, capital, dotted, duration, fromField, isCalendar, moment, nameOf, number, seconds } from "./format.js";
import { historyCharts, partPanels, spanAround } from "./history.js";
import { address, pathOf, session, steady } from "./session.js";
import { MARKED, SEVERITIES, badge, choiceFilter, dateFilter, facts, faint, heading, link, memberLink, pager, paging, panel, searchFilter, severityBadge, table } from "./widgets.js";

const MEMBERS_A_PAGE = 120;
const TAGS_SHOWN = 12;
const ROLES = { attackers: "Suspected source", relays: "Relay" };

const originOf = ({ site, feed, title }) => (site ? `Site ${site}` : session.state.has_several_feeds && !title.endsWith(feed) ? feed : "");
const lasted = ({ start, end, as_of: asOf }) => duration(seconds(end ?? asOf ?? start) - seconds(start));
const openWord = () => (session.source.isLive ? "Open" : "Open at the end");

function snapshot(incident) {
  return incident.picture === "snapshot" && h("img.snapshot", { src: session.source.snapshot(incident), alt: "What the camera saw", loading: "lazy" });
}

export function incidentCard(incident) {
  const { id, mark, start, end, as_of: asOf } = incident;
  const when = end === null ? `Since ${moment(start)} · as of ${moment(asOf)}` : `${moment(start)} to ${moment(end)}`;
  return h("article.panel.incident", { "data-key": id, class: mark === "false" ? "plain" : incident.severity },
    h("div.words", {},
      h("h3", {}, severityBadge(incident), " ", link(incident.title, pathOf("incidents", id))),
      faint(dotted(when, originOf(incident), incident.muted && "muted")),
      h("p.evidence", {}, incident.evidence),
    ),
    h("div.picture", {}, snapshot(incident) || incidentChart(incident, "small")),
    incidentActions(incident),
  );
}

export function incidentTable(incidents) {
  const state = ({ end, mark, muted }) => dotted(end === null ? openWord() : "Ended", MARKED[mark], muted && end === null && "Muted");
  return table([
    { label: "Severity", role: "state", cell: severityBadge },
    { label: "Incident", role: "name", cell: (each) => [link(each.title, pathOf("incidents", each.id)), h("small", {}, originOf(each))] },
    { label: "State", cell: state },
    { label: "Began", role: "number", cell: (each) => moment(each.start) },
    { label: "Lasted", role: "number", cell: lasted },
  ], incidents, (each) => each.id);
}

export const incidentsView = {
  async load({ query }) {
    const { q: text, threat, severity, device, gateway, feed } = query;
    const open = { open: true, ended: false }[query.state];
    const since = query.from && fromField(query.from);
    const until = query.to && fromField(query.to) + DAY_S;
    const found = await session.source.get("incidents", { text, threat, severity, device, gateway, feed, open, since, until, ...paging() });
    return { ...found, incidents: steady("incidents", found.incidents) };
  },

  draw({ total, incidents }, { query }) {
    const threats = Object.entries(session.state.threats).sort();
    const isFiltered = Object.keys(query).some((name) => name !== "page");
    return [
      heading(null, "Incidents", h("span.faint", { role: "status" }, `${number(total)} ${isFiltered ? "found" : "in all"}`), isFiltered && link("Clear the filters", "incidents")),
      h("div.filters", { role: "search" },
        searchFilter("q", "Search", "Words, a name, a tag or an id"),
        choiceFilter("state", "State", [["", "Any"], ["open", "Open"], ["ended", "Ended"]]),
        choiceFilter("threat", "Threat", [["", "Any"], ...threats]),
        choiceFilter("severity", "Severity", [["", "Any"], ...SEVERITIES.map((each) => [each, capital(each)])]),
        searchFilter("device", "Device", "A name or an id"),
        isCalendar(session.state.now) && [dateFilter("from", "From"), dateFilter("to", "To")],
      ),
      h("div.panel", {}, incidents.length ? incidentTable(incidents) : h("p.empty", {}, isFiltered ? "No incident matches." : "There has been no incident."), pager(total)),
    ];
  },
};

function affectedPanel(incident) {
  const others = Object.keys(ROLES).flatMap((role) => incident[role] ?? []);
  const called = (id) => nameOf(incident.noun, id, incident.names[id]);
  const everyone = [...new Set([...incident.devices, ...others])].sort((a, b) => byName(called(a), called(b)));
  if (!everyone.length) return null;
  const { limit, offset } = paging("page", MEMBERS_A_PAGE);
  const chip = (id) => {
    const role = Object.keys(ROLES).find((each) => incident[each]?.includes(id));
    return h("li", {}, memberLink("devices", id, called(id), incident.feed), role && h("small", {}, ROLES[role]));
  };
  return panel(`${capital(incident.noun)}s`, h("span.faint", {}, number(everyone.length)),
    h("ul.chips", {}, everyone.slice(offset, offset + limit).map(chip)),
    pager(everyone.length, "page", MEMBERS_A_PAGE));
}

function incidentFacts(incident) {
  const { start, raised, end, gateways, names, feed } = incident;
  const precisely = (time) => moment(time, { precise: true });
  return facts([
    ["Began", precisely(start)],
    ["Raised", raised !== start && `${precisely(raised)}, after ${duration(seconds(raised) - seconds(start))}`],
    ["Ended", end !== null && precisely(end)],
    [end === null ? "So far" : "Lasted", lasted(incident)],
    ["Place", incident.place],
    [gateways.length > 1 ? "Gateways" : "Gateway", gateways.length && gateways.map((id) => h("div", {}, memberLink("gateways", id, names[id], feed)))],
    ["Tags", [...new Set(Object.values(incident.tags).flat())].slice(0, TAGS_SHOWN).join(", ")],
    ["From", originOf(incident)],
    ["Id", h("code", {}, incident.id)],
  ]);
}

/** The gateway or the device whose history explains the incident. */
function subjectPath({ scope, subject, devices, gateways, site, is_about_devices: isAboutDevices }) {
  const gateway = !isAboutDevices && (scope === "gateway" ? subject : gateways[0]);
  const device = scope === "device" ? subject : scope !== "camera" && devices[0];
  if (site || !(gateway || device)) return null;
  return gateway ? pathOf("gateways", gateway) : pathOf("devices", device);
}

function subjectHistory(incident, member) {
  if (!member?.history.length) return null;
  const span = spanAround(member, seconds(incident.start), seconds(incident.end));
  const page = h("a", { href: address(subjectPath(incident), { feed: member.feed }) }, `Open this ${member.noun}`);
  return [
    panel(`History of ${member.row?.name ?? `${member.noun} ${member.id}`}`, page, historyCharts(member, [incident], span)),
    partPanels(member, span),
  ];
}

export const incidentView = {
  async load({ id }) {
    const incident = await session.source.get(pathOf("incidents", id));
    const path = incident && subjectPath(incident);
    return incident && { incident, member: path && (await session.source.get(path, { feed: incident.feed }).catch(() => null)) };
  },

  draw({ incident, member }) {
    const { end, changes } = incident;
    const change = ({ at, text, by }) => h("li", {}, h("span.faint", {}, dotted(moment(at), by)), h("p", {}, text));
    const clip = incident.has_clip && h("video.snapshot", { src: session.source.clip(incident), controls: true, preload: "metadata", "aria-label": "The camera's clip" });
    return [
      heading("incidents", incident.title, severityBadge(incident), badge(end === null ? openWord() : "Ended", "plain"), incident.muted && badge("Muted", "plain")),
      incidentActions(incident),
      h("div.columns", {},
        h("div.stack", {},
          panel("Why", h("span.faint", {}, `As of ${moment(incident.as_of ?? end ?? incident.raised, { precise: true })}`),
            h("p.lead", {}, incident.evidence),
            h("div.media", {}, snapshot(incident), clip),
            incidentChart(incident, "large")),
          affectedPanel(incident),
          subjectHistory(incident, member),
        ),
        h("div.stack", {},
          panel("Details", null, incidentFacts(incident)),
          incident.advice && panel("What to do", null, h("p", {}, incident.advice)),
          changes.length > 0 && panel("What changed", null, h("ol.log", {}, changes.map(change))),
        ),
      ),
    ];
  },
};
