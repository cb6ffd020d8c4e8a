// Numbers, times and words as a reader sees them. Every time is in one zone: the site's.

export const HOUR_S = 3600;
export const DAY_S = 86400;
const CALENDAR_FROM_S = 631152000; // below this, a time is on a log's own clock
const LOCALE = "en-GB";

let zone = "UTC";
let presentYear = null;
const formats = new Map();

export function setClock(timeZone, now) {
  if (timeZone !== zone) formats.clear();
  zone = timeZone;
  presentYear = isCalendar(now) ? calendar(now, { year: "numeric" }) : null;
}

function calendar(time, fields) {
  const key = JSON.stringify(fields);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(LOCALE, { timeZone: zone, ...fields }));
  return formats.get(key).format(time * 1000);
}

export const isCalendar = (time) => time >= CALENDAR_FROM_S;
/** An incident's times are RFC 3339, or plain seconds. */
export const seconds = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);

export const day = (time) => calendar(time, { day: "numeric", month: "short" });
export const timeOfDay = (time, precise) => calendar(time, { timeStyle: precise ? "medium" : "short" });

export function moment(time, { precise = false, year = false } = {}) {
  time = seconds(time);
  if (time == null) return "–";
  if (!isCalendar(time)) return `${number(time, time < 100 ? 1 : 0)} s`;
  const itsYear = calendar(time, { year: "numeric" });
  return `${day(time)}${year || itsYear !== presentYear ? ` ${itsYear}` : ""}, ${timeOfDay(time, precise)}`;
}

/** How far the site's clocks are ahead of UTC at this time, in seconds. */
export function zoneOffset(time) {
  const [, sign, hours, minutes] = calendar(time, { timeZoneName: "longOffset" }).match(/([+−-])(\d\d):(\d\d)$/) ?? [];
  return sign ? (sign === "+" ? 1 : -1) * (hours * HOUR_S + minutes * 60) : 0;
}

/** A date or date-time field's value, read in the site's zone. */
export function fromField(value) {
  const asUtc = Date.parse(`${value}${value.includes("T") ? "" : "T00:00"}Z`) / 1000;
  return Number.isNaN(asUtc) ? null : asUtc - zoneOffset(asUtc - zoneOffset(asUtc));
}

export function duration(span) {
  span = Math.max(span, 0);
  if (span < 90) return `${Number(span.toFixed(span < 10 ? 1 : 0))} s`;
  if (span < 90 * 60) return `${Math.round(span / 60)} min`;
  return span < 2 * DAY_S ? `${(span / HOUR_S).toFixed(1)} h` : `${number(span / DAY_S)} days`;
}

export function number(value, digits = 0) {
  if (!formats.has(digits)) {
    formats.set(digits, new Intl.NumberFormat(LOCALE, { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" }));
  }
  return formats.get(digits).format(value).replace("-", "−");
}

export function amount(value, { unit, digits }) {
  if (value == null) return "–";
  if (unit === "s") return duration(value);
  return number(value, digits) + (!unit || unit === "%" ? unit : ` ${unit}`);
}

export const titleOf = ({ label, unit }) => (unit && unit !== "s" ? `${label} (${unit})` : label);
export const byName = new Intl.Collator(LOCALE, { numeric: true }).compare;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** What to call a device or a gateway. A bare number, such as a mote's, is no name. */
export const nameOf = (noun, id, name) => name || (/^\d{1,5}$/.test(id) ? `${capital(noun)} ${id}` : id);
export const words = (key) => key.replaceAll("_", " ");
export const dotted = (...parts) => parts.flat().filter(Boolean).join(" · ");
