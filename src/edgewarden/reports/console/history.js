// A device's or a gateway's roll-ups, as charts and tables.

import { h } from "./dom.js";
import { shareMap, timeChart } from "./charts.js";
import { DAY_S, HOUR_S, amount, byName, day, duration, isCalendar, moment, number } from "./format.js";
import { addressWith, session } from "./session.js";
import { faint, memberLink, panel, table } from "./widgets.js";

const RANGES = [[1, "24 hours"], [7, "7 days"], [30, "30 days"]];

/** Roll-ups come as columns, with each row's time as a count of steps from the first. */
function rollupRows({ first, step_s: step, columns }, from, to) {
  const names = Object.keys(columns);
  return columns.step
    .map((count, index) => ({ ...Object.fromEntries(names.map((name) => [name, columns[name][index]])), time: first + (count + 0.5) * step }))
    .filter(({ time }) => time + step / 2 > from && time - step / 2 <= to);
}

const pointsOf = (rows, column) => rows.filter((row) => row[column] != null).map((row) => [row.time, row[column]]);

function seriesCharts(series, member, from, to, incidents) {
  const step = series.step_s;
  const rows = rollupRows(series, from, to);
  return series.measures.map(({ quantity, is_rate: isRate }) => {
    let points = pointsOf(rows, quantity.column).filter(([, value]) => value || !isRate);
    if (!points.length) return null;
    // The step that is still under way counts for the time that it has had so far.
    const elapsed = (time) => Math.min(Math.max(member.now - (time - step / 2), step / 6), step);
    if (isRate) points = points.map(([time, count]) => [time, (count * HOUR_S) / elapsed(time)]);
    const peers = series.peers && { label: series.peers.label, points: pointsOf(rollupRows(series.peers, from, to), quantity.column) };
    return timeChart({ quantity, points, from, to, incidents, peers, usual: member.row?.[quantity.usual], step: isRate ? step : 0 });
  });
}

/** The span that a member's history covers, cut to the `days` before its feed's present. */
function historySpan({ history, now }, days) {
  const first = Math.min(...history.filter((series) => !series.parts).map((series) => series.first));
  return [Math.max(first, days ? now - days * DAY_S : -Infinity), now];
}

export function historyCharts(member, incidents, [from, to]) {
  const whole = member.history.filter((series) => !series.parts);
  const charts = whole.flatMap((series) => seriesCharts(series, member, from, to, incidents)).filter(Boolean);
  if (!charts.length) return faint("Nothing was recorded in this time.");
  const step = whole[0].step_s;
  return [h("div.plots", { class: charts.length === 4 && "pairs" }, charts), faint(`Each point covers ${step === HOUR_S ? "an hour" : duration(step)}.`)];
}

/** From a while before the incident began until a while after it ended. */
export function spanAround(member, start, end) {
  const [first, now] = historySpan(member);
  const margin = Math.max((end ?? now) - start, 12 * (member.history[0]?.step_s ?? 0));
  return [Math.max(Math.min(first, start), start - margin), Math.min((end ?? now) + margin / 4, now)];
}

function partGroups(series, from, to) {
  const groups = [...Map.groupBy(rollupRows(series, from, to), (row) => row.part)];
  const count = series.measures[0].quantity.column;
  return groups.map(([part, rows]) => ({ part, rows, total: rows.reduce((sum, row) => sum + row[count], 0), points: pointsOf(rows, count) }));
}

function gatewaysHearing(series, member, from, to) {
  const groups = partGroups(series, from, to).sort((a, b) => b.total - a.total);
  const [{ quantity: count }, ...means] = series.measures;
  const mean = ({ rows }, { column }) => {
    const known = rows.filter((row) => row[column] != null);
    const sum = (value) => known.reduce((total, row) => total + value(row) * row[count.column], 0);
    return known.length ? sum((row) => row[column]) / sum(() => 1) : null;
  };
  const lastHeard = ({ rows }) => Math.min(rows.at(-1).time, member.now);
  return groups.length > 0 && panel(series.label, null, table([
    { label: "Gateway", role: "name", cell: ({ part }) => memberLink("gateways", part, member.gateway_names[part], member.feed) },
    { label: count.label, role: "number", cell: ({ total }) => number(total) },
    ...means.map(({ quantity }) => ({ label: quantity.label, role: "number", cell: (group) => amount(mean(group, quantity), quantity) })),
    { label: "Last heard", role: "number", cell: (group) => (isCalendar(to) ? day : moment)(lastHeard(group)) },
  ], groups, ({ part }) => part));
}

function channelShares(series, from, to) {
  const groups = partGroups(series, from, to).sort((a, b) => byName(a.part, b.part));
  const total = groups.reduce((sum, group) => sum + group.total, 0);
  const parts = groups.map((group) => ({ ...group, label: `${group.part} · ${number((100 * group.total) / total)}%` }));
  return groups.length > 0 && panel(series.label, null,
    shareMap(parts, series.step_s, from, to),
    faint("A stronger colour is a larger share at that time. A gap in one row is a channel on which nothing was heard."));
}

export function partPanels(member, [from, to]) {
  return member.history.filter((series) => series.parts).map((series) =>
    (series.parts === "gateway" ? gatewaysHearing(series, member, from, to) : channelShares(series, from, to)));
}

export function historyPanels(member, incidents) {
  if (!member.history.length) return null;
  const [first, now] = historySpan(member);
  const ranges = [...RANGES.filter(([days]) => days * DAY_S < now - first), [0, "All"]];
  const chosen = ranges.find(([days]) => days === Number(session.route.query.days))?.[0] ?? 0;
  const choices = ranges.length > 1 && h("div.segments", {}, ranges.map(([days, text]) =>
    h("a", { href: addressWith({ days: days || "" }), "aria-current": days === chosen && "true" }, text)));
  const span = historySpan(member, chosen);
  return [panel("History", choices, historyCharts(member, incidents, span)), partPanels(member, span)];
}
