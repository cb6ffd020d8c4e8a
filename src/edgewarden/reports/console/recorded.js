// The console in a report. It answers the gateway's questions from the data in its own file.

import { start } from "./app.js";
import { seconds } from "./format.js";

const report = JSON.parse(document.getElementById("report").textContent);

// These three follow `reports/fleet.py`.
const compact = (text) => text.toLowerCase().replace(/^0x|[\s:._-]/g, "");
const hasWords = (fields, text = "") => {
  const known = fields.flat().filter(Boolean).map(compact).join("\n");
  return text.split(/\s+/).every((word) => known.includes(compact(word)));
};
const isCalled = (text, id, name, noun) => [id, name ?? id, noun + id].map(compact).includes(compact(text));

const pageOf = (rows, { offset = 0, limit }) => rows.slice(offset, offset + limit);

function findIncidents(query) {
  const { text, threat, severity, device, gateway, feed, open, since, until } = query;
  const found = report.incidents.filter((each) =>
    (open == null || open === (each.end === null))
    && (!threat || each.threat === threat)
    && (!severity || each.severity === severity)
    && (!feed || each.feed === feed)
    && (!device || [...each.devices, ...(each.attackers ?? [])].some((id) => isCalled(device, id, each.names[id], each.noun)))
    && (!gateway || each.subject === gateway || each.gateways.includes(gateway))
    && (!since || (seconds(each.end) ?? Infinity) >= since)
    && (!until || seconds(each.start) < until)
    && (!text || hasWords([each.title, each.evidence, each.feed, each.id, each.devices, each.gateways, ...Object.values(each.tags), Object.values(each.names)], text)));
  return { total: found.length, incidents: pageOf(found, query) };
}

function sortedRows(rows, sort) {
  const [, minus, column] = sort.match(/^(-?)(.*)$/s);
  if (column === "name") return minus ? rows.toReversed() : rows;
  const isUnknown = (row) => row[column] == null;
  return rows.toSorted((a, b) => isUnknown(a) - isUnknown(b) || (minus ? -1 : 1) * (a[column] - b[column]) || 0);
}

function findMembers(kind, query) {
  const { search = "", state, gateway, feed, sort = "name" } = query;
  return report[`${kind}s`].map(({ rows, ...listing }) => {
    const found = rows.filter((row) =>
      (!state || row[state === "incident" ? "severity" : state])
      && (!gateway || row.gateway === gateway)
      && (!feed || row.feed === feed)
      && (!search || hasWords([listing.noun + row[kind], row.name, row.tags, row.warning], search)));
    const isExact = (row) => Boolean(search) && isCalled(search, row[kind], row.name, listing.noun);
    const ordered = sortedRows(found, sort).toSorted((a, b) => isExact(b) - isExact(a));
    return { ...listing, matching: found.length, [`${kind}s`]: pageOf(ordered, query) };
  });
}

function findMember(kind, text, { feed }) {
  const { rows = [], noun, quantities } = report[`${kind}s`][0] ?? {};
  const called = rows.filter((row) => isCalled(text, row[kind], row.name, noun));
  const wanted = called.filter((row) => !feed || row.feed === feed);
  const row = wanted.find((each) => each[kind] === text) ?? wanted[0];
  if (!row) return null;
  const { now, history } = report.recordings[row.feed];
  const series = history.filter((each) => each.kind === kind && Object.hasOwn(each.members, row[kind]));
  return {
    id: row[kind], feed: row.feed, noun, quantities, row, now,
    history: series.map(({ members, ...each }) => ({ ...each, ...members[row[kind]] })),
    gateway_names: Object.fromEntries((report.gateways[0]?.rows ?? []).map((each) => [each.gateway, each.name])),
    also_in: [],
  };
}

async function answer(path, query = {}) {
  const [section, encoded] = path.split("/");
  const id = encoded && decodeURIComponent(encoded);
  if (section === "state") return { ...report.state, open: findIncidents({ open: true, limit: query.open }).incidents };
  if (section === "incidents") return id ? report.incidents.find((each) => each.id === id) : findIncidents(query);
  return id ? findMember(section.slice(0, -1), id, query) : findMembers(section.slice(0, -1), query);
}

start({
  isLive: false,
  root: "#/",
  location: () => location.hash.slice(2),
  get: answer,
  snapshot: (incident) => incident.snapshot_url,
});
