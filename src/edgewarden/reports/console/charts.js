// Charts. Positions are percentages, so a chart fills any width and its labels keep their size.

import { h, svg } from "./dom.js";
import { DAY_S, HOUR_S, amount, counted, day, isCalendar, moment, number, seconds, timeOfDay, titleOf, zoneOffset } from "./format.js";
import { address, pathOf, session } from "./session.js";
import { SEVERITIES } from "./widgets.js";

const TIME_STEPS_S = [1, 2, 5, 15, 30, 60, 300, 900, 1800, HOUR_S, 2 * HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S, ...[1, 2, 3, 4, 7, 14, 30, 90, 365].map((days) => days * DAY_S)];

const LAST_TIME_S = 32503680000; // the year 3000: another site may send any number
const LONGEST_MINUTES = 600; // a chart of more is drawn in hours
const LANE_PX = 20;
const TRACK_PX = 7; // of a lane in which incidents overlap
const MOST_TRACKS = 8;

const scale = (low, high) => (value) => Math.min(Math.max((100 * (value - low)) / (high - low || 1), 0), 100);
const percent = (value) => `${value.toFixed(2)}%`;
const stretched = (...marks) => svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", overflow: "visible" }, marks);

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((size) => size * power >= rough * 0.999);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-6);
  return Array.from({ length: Math.floor(high / step + 1e-6) - first + 1 }, (_, index) => (first + index) * step);
}

/** Round ticks that span the values. Counts and shares start at zero, and a share ends by 100. */
function valueTicks(values, unit, fromZero) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  const canBeNegative = low < 0;
  if ((fromZero || unit === "%") && !canBeNegative) low = 0;
  const least = unit === "%" ? 10 : unit.startsWith("dB") ? 6 : Math.abs(high) / 10 || 1;
  const margin = Math.max(least - (high - low), 0) / 2;
  low = canBeNegative ? low - margin : Math.max(low - margin, 0);
  high = Math.max(high + margin, low + least);
  const step = roundStep((high - low) / 4);
  const ticks = multiples(step, Math.floor(low / step) * step, Math.ceil(high / step) * step);
  return { ticks, digits: Math.max(-Math.floor(Math.log10(step)), 0) };
}

function timeAxis(from, to) {
  const x = scale(from, to);
  const rough = Math.max(to - from, 1) / 4;
  const step = (isCalendar(from) && TIME_STEPS_S.find((each) => each >= rough)) || roundStep(rough);
  const offset = isCalendar(from) ? zoneOffset(to) : 0;
  const label = (time) => {
    if (!isCalendar(time)) return `${number(time, step < 1 ? 1 : 0)} s`;
    // Noon names the right day on either side of a clock change.
    return (time + offset) % DAY_S === 0 ? day(time + DAY_S / 2) : timeOfDay(time, step < 60);
  };
  return multiples(step, from + offset, to + offset).map((local) => {
    const at = x(local - offset);
    const anchor = at < 6 ? "start" : at > 94 ? "end" : "middle";
    return svg("text", { x: percent(at), y: "100%", dy: 16, "text-anchor": anchor }, label(local - offset));
  });
}

const worstLast = (incidents) => SEVERITIES.toReversed().flatMap((level) => incidents.filter(({ severity }) => severity === level));
const spanOf = (incident, to) => [seconds(incident.start), seconds(incident.end) ?? to];

function bands(incidents, from, to) {
  const x = scale(from, to);
  return worstLast(incidents).map((incident) => {
    const [start, end] = spanOf(incident, to);
    const width = percent(Math.max(x(end) - x(start), 0.4));
    return end >= from && start <= to && svg("rect", { class: `band ${incident.severity}`, x: percent(Math.min(x(start), 99.6)), width, height: "100%" });
  });
}

/** A line through the points. Across a hole in the data it is dotted, and a lone point is a dot. */
function trace(points, x, y, className) {
  const waits = points.slice(1).map(([time], index) => time - points[index][0]).sort((a, b) => a - b);
  const longest = Math.max(3 * (waits[waits.length >> 1] ?? 0), (points.at(-1)[0] - points[0][0]) / 12);
  const places = points.map(([time, value]) => `${x(time).toFixed(2)} ${y(value).toFixed(2)}`);
  let [solid, dotted] = [`M${places[0]}h0`, ""];
  for (let index = 1; index < points.length; index++) {
    const isHole = points[index][0] - points[index - 1][0] > longest;
    solid += isHole ? `M${places[index]}h0` : `L${places[index]}`;
    if (isHole) dotted += `M${places[index - 1]}L${places[index]}`;
  }
  return [
    svg("path", { class: `${className} hole`, d: dotted }),
    svg("path", { class: className, d: solid }),
    svg("path", { class: `${className} last`, d: `M${places.at(-1)}h0` }),
  ];
}

function columns(points, step, x, y) {
  const bar = ([time, value]) => {
    const [left, right] = [x(time - step / 2), x(time + step / 2)];
    return `M${left.toFixed(2)} 100V${y(value).toFixed(2)}h${((right - left) * (points.length < 100 ? 0.8 : 1)).toFixed(2)}V100z`;
  };
  return svg("path", { class: "columns", d: points.map(bar).join("") });
}

/** Shows the value under the pointer in place of the legend. */
function readout(points, quantity, x) {
  const show = (figure, text, at) => {
    figure.querySelector(".readout").textContent = text;
    figure.querySelector(".cursor").setAttribute("d", text ? `M${at} 0V100` : "");
  };
  return {
    onpointermove({ currentTarget: figure, clientX }) {
      const box = figure.querySelector(".frame").getBoundingClientRect();
      const distance = ([time]) => Math.abs(x(time) - (100 * (clientX - box.left)) / box.width);
      const [time, value] = points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
      show(figure, `${amount(value, quantity)} at ${moment(time)}`, x(time));
    },
    onpointerleave: ({ currentTarget: figure }) => show(figure, ""),
  };
}

const legendKey = (className, text) => h("span.key", { class: className }, text);

/** One quantity over time. With a `step`, the points are the middles of columns of that width. */
export function timeChart({ quantity, points, from, to, usual, incidents = [], peers, step, size = "" }) {
  const all = [...points, ...(peers?.points ?? [])].map(([, value]) => value);
  const { ticks, digits } = valueTicks(usual == null ? all : [...all, usual], quantity.unit, Boolean(step));
  const x = scale(from, to);
  const y = (value) => 100 - scale(ticks[0], ticks.at(-1))(value);
  const shaded = bands(incidents, from, to).filter(Boolean);
  const title = titleOf(quantity);
  const [first, last] = [points[0], points.at(-1)].map(([time, value]) => `${amount(value, quantity)} at ${moment(time)}`);
  const rule = (value, className) => svg("line", { class: className, x2: "100%", y1: percent(y(value)), y2: percent(y(value)) });
  return h("figure.plot", { class: size, ...readout(points, quantity, x) },
    h("figcaption", {}, title),
    svg("svg", { role: "img", "aria-label": `${title}: from ${first} to ${last}` },
      svg("rect", { class: "frame", width: "100%", height: "100%" }),
      svg("g", { class: "bands" }, shaded),
      ticks.map((tick) => [rule(tick, "grid"), svg("text", { x: -7, y: percent(y(tick)), dy: 4, "text-anchor": "end" }, number(tick, digits))]),
      timeAxis(from, to),
      stretched(
        peers?.points.length && trace(peers.points, x, y, "peers"),
        step ? columns(points, step, x, y) : trace(points, x, y, "trace"),
        svg("path", { class: "cursor" }),
      ),
      usual != null && rule(usual, "usual"),
    ),
    h("p.legend", {},
      usual != null && legendKey("usual", `Usual, ${amount(usual, quantity)}`),
      peers && legendKey("peers", peers.label),
      shaded.length && legendKey(`band ${incidents[0].severity}`, "Incident"),
    ),
    h("span.readout"),
  );
}

/** The detector's own chart of an incident. */
export function incidentChart(incident, size) {
  const { chart } = incident;
  let points = (chart?.times ?? []).map((time, index) => [time, chart.values[index]])
    .filter(([time, value]) => Number.isFinite(value) && Number.isFinite(time) && Math.abs(time) < LAST_TIME_S);
  if (!points.length) return null;
  let [, label, unit = ""] = chart.quantity.match(/^(.*?)(?: \(([^()]*)\))?$/s);
  let usual = chart.baseline;
  if (unit === "min" && points.some(([, value]) => value > LONGEST_MINUTES)) {
    [points, usual, unit] = [points.map(([time, value]) => [time, value / 60]), usual && usual / 60, "h"];
  }
  const largest = Math.max(...points.map(([, value]) => Math.abs(value)));
  const isWhole = unit === "%" || (!unit && largest >= 100) || points.every(([, value]) => Number.isInteger(value));
  const quantity = { label, unit, digits: isWhole ? 0 : largest >= 10 ? 1 : 2 };
  const [start, end] = spanOf(incident, seconds(incident.as_of));
  const to = Math.max(points.at(-1)[0], end ?? -Infinity);
  // A group's chart is of one device, which may have joined it late.
  const from = points[0][0] > (start + to) / 2 ? points[0][0] : Math.min(points[0][0], start - (to - start) / 10);
  return timeChart({ quantity, points, from: Math.max(from, 0), to, usual, incidents: [incident], size });
}

/** Rows of marks on one time axis. */
function lanes(rows, from, to) {
  const lane = (label, content, attributes) => [h("span.label", {}, label), svg("svg", attributes, content)];
  return h("div.lanes", {},
    rows.map(({ label, marks, height = LANE_PX }) => lane(label, marks, { class: "lane", height, "aria-hidden": "true" })),
    lane("", timeAxis(from, to), { class: "axis", "aria-hidden": "true" }),
  );
}

/** When each incident was open, with a row for each threat. The list of incidents says the same. */
export function incidentTimeline(incidents, from, to) {
  const x = scale(from, to);
  const lane = ([threat, group]) => {
    const ends = []; // of the last bar on each track
    const bars = group.toSorted((a, b) => seconds(a.start) - seconds(b.start)).map((incident) => {
      const [start, end] = spanOf(incident, to).map(x);
      const [left, width] = [Math.min(start, 99.3), Math.max(end - start, 0.7)];
      const free = ends.findIndex((taken) => taken <= left);
      const track = free >= 0 ? free : ends.length < MOST_TRACKS ? ends.length : ends.indexOf(Math.min(...ends));
      ends[track] = Math.max(ends[track] ?? 0, left + width);
      return { incident, left, width, track };
    });
    const marks = bars.map(({ incident, left, width, track }) =>
      svg("a", { href: address(pathOf("incidents", incident.id)), tabindex: -1 },
        svg("rect", { class: `bar ${incident.severity}`, x: percent(left), width: percent(width), y: percent((100 * track) / ends.length), height: percent(100 / ends.length), rx: 2 },
          svg("title", {}, `${incident.title}, ${moment(incident.start)}`))));
    return { label: `${session.state.threats[threat]} (${group.length})`, marks, height: Math.max(ends.length * TRACK_PX, LANE_PX) };
  };
  const rows = [...Map.groupBy(incidents, (incident) => incident.threat)].map(lane);
  return lanes(rows.sort((a, b) => a.label.localeCompare(b.label)), from, to);
}

/** Each part's share of the whole at each time, as shades: a blocked channel is a gap in its row. */
export function shareMap(parts, step, from, to) {
  const SHADES = 5;
  const x = scale(from, to);
  const totals = new Map();
  for (const { points } of parts) for (const [time, value] of points) totals.set(time, (totals.get(time) ?? 0) + value);
  const even = 1 / parts.length;
  const rows = parts.map(({ label, points }) => {
    const shade = ([time, value]) => Math.min(Math.ceil((value / totals.get(time) / (1.6 * even)) * SHADES), SHADES);
    const cell = ([time]) => `M${x(time - step / 2).toFixed(2)} 0H${x(time + step / 2).toFixed(2)}V100H${x(time - step / 2).toFixed(2)}z`;
    const paths = [...Map.groupBy(points, shade)].map(([level, cells]) => svg("path", { class: "columns", opacity: level / SHADES, d: cells.map(cell).join("") }));
    return { label, marks: stretched(paths) };
  });
  return lanes(rows, from, to);
}

/** A bar for each stretch of time, red where nothing was heard. Null is before the first record. */
export function heartbeat({ values, span_s: span }) {
  const highest = Math.max(...values) || 1;
  const width = 100 / values.length;
  const silent = values.filter((value) => value === 0).length;
  const label = `Nothing was heard in ${counted(silent, "part")} of ${values.length}, over ${counted(Math.round(span / HOUR_S), "hour")}`;
  return svg("svg", { class: "heartbeat", role: "img", "aria-label": label }, values.map((value, index) => {
    const height = value ? 25 + (75 * value) / highest : 25;
    const tone = value === null ? "none" : value ? "good" : "high";
    return svg("rect", { class: tone, x: percent(index * width), width: percent(width * 0.7), y: percent(100 - height), height: percent(height), rx: 1.5 });
  }));
}
