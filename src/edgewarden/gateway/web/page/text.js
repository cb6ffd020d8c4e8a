// Elements and wording. Data enters the page through `element` alone, and only as text.

const CALENDAR_FROM_S = 631152000; // below this, a time is on a log's own clock
const SPELLINGS = new Map(Object.entries({
  udp: "UDP", rssi: "RSSI", snr: "SNR", s: "(s)", percent: "(%)", dbm: "(dBm)", db: "(dB)", v: "(V)", mw: "(mW)",
}));

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

export const quiet = (text) => element("p", { className: "faint" }, text);
export const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);
export const button = (text, onclick) => element("button", { onclick }, text);
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

// "rssi_dbm" reads "RSSI (dBm)".
export function words(key) {
  const spoken = key.split("_").map((word) => SPELLINGS.get(word) ?? word).join(" ");
  return spoken.charAt(0).toUpperCase() + spoken.slice(1);
}

export function moment(time) {
  if (typeof time === "number" && time < CALENDAR_FROM_S) return `${Math.round(time).toLocaleString()} s`;
  const date = new Date(typeof time === "number" ? time * 1000 : time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], { year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
}

export function ago(seconds) {
  if (seconds < 90) return `${Math.max(Math.round(seconds), 0)} s ago`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}

const drawnFrom = new WeakMap();

// Redraws only the items that changed, so that an update takes no focus or selection away.
export function show(parent, items, draw) {
  const old = new Map([...parent.children].map((child) => [drawnFrom.get(child), child]));
  const children = items.map((item) => {
    const source = JSON.stringify(item);
    const child = old.get(source) ?? draw(item);
    drawnFrom.set(child, source);
    return child;
  });
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, place) => {
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
  });
}
