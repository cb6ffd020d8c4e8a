// What the views share: where data comes from, what was last heard, and what the reader is doing.

// Lists keep their order for this long after a touch, a key or a move of the mouse.
const BUSY_MS = 15000;

export const session = {
  source: null, // `live.js` or `recorded.js`
  state: null, // the latest answer to "state"
  route: null, // { section, id, query }
  notes: new Map(), // what this view remembers until the reader leaves it, such as an undo
  lists: new Map(),
  isOrderHeld: false,
  navigate: null,
  refresh: null,
};

let lastInput = -Infinity;
for (const type of ["pointermove", "pointerdown", "keydown", "wheel"]) {
  addEventListener(type, () => { lastInput = performance.now(); }, { passive: true, capture: true });
}

const isBusy = () => performance.now() - lastInput < BUSY_MS || document.querySelector("main button:hover");

/** The fresh items, but in the order already on the screen while the reader may be aiming at one. */
export function steady(name, items, idOf = (item) => item.id) {
  const shown = session.lists.get(name);
  let next = items;
  if (shown && isBusy()) {
    const fresh = new Map(items.map((item) => [idOf(item), item]));
    const known = new Set(shown.map(idOf));
    const added = items.filter((item) => !known.has(idOf(item)));
    next = [...shown.map((item) => fresh.get(idOf(item)) ?? item), ...added];
    next.length = Math.min(next.length, Math.max(shown.length, 2 * items.length));
    session.isOrderHeld ||= next.map(idOf).join() !== items.map(idOf).join();
  }
  session.lists.set(name, next);
  return next;
}

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const address = (path, query) => session.source.root + withQuery(path, query);
export const pathOf = (section, id) => (id ? `${section}/${encodeURIComponent(id)}` : section);

/** This view's address with some of its query changed. */
export function addressWith(changes) {
  const { section, id, query } = session.route;
  return address(pathOf(section, id), { ...query, ...changes });
}
