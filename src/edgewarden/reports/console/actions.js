// Marks, mutes and retirements. A button sets a state and never toggles it. Its result and its
// undo appear beside it, in room that was already there.

import { h } from "./dom.js";
import { DAY_S, HOUR_S, dotted, fromField, moment } from "./format.js";
import { pathOf, session, steady } from "./session.js";
import { MARKED, faint, panel } from "./widgets.js";

const MARK_BUTTONS = { acknowledged: "Acknowledge", confirmed: "Confirm", false: "False alarm" };
const MUTABLE_SCOPES = ["device", "channel", "gateway", "camera"];
const DOUBLE_TAP_MS = 400; // two taps do not count as a double click on every phone
const RETIRE_AFTER_MS = 10000; // a baseline cannot be brought back, so the undo is a delay

let lastPress = { at: -Infinity, x: 0, y: 0 };
const pending = new Set();

function isRepeat({ detail, timeStamp, clientX: x, clientY: y }) {
  const isSameSpot = detail > 0 && Math.hypot(x - lastPress.x, y - lastPress.y) < 8;
  const repeats = detail > 1 || (isSameSpot && timeStamp - lastPress.at < DOUBLE_TAP_MS);
  lastPress = { at: timeStamp, x, y };
  return repeats;
}

/** Do some work for the place on the page called `key`, and keep any failure to show there. */
async function attempt(key, work) {
  if (pending.has(key)) return;
  pending.add(key);
  session.notes.delete(`failed ${key}`);
  try {
    await work();
  } catch (error) {
    session.notes.set(`failed ${key}`, error.message);
  }
  await session.refresh();
  pending.delete(key);
}

function actionButton(key, text, work, attributes = {}) {
  const onclick = (event) => isRepeat(event) || attempt(key, work);
  return h("button", { type: "button", onclick, ...attributes }, text);
}

function outcome(key, ...results) {
  const failure = session.notes.get(`failed ${key}`);
  return h("p.outcome", { role: "status" }, failure ? h("span.fault", {}, `Not done. ${failure}`) : results);
}

/** What was done, and its undo. Once that has gone, focus returns to the button that did it. */
function undoable(key, text, undo, label = "Undo") {
  const button = actionButton(key, label, async () => {
    const pressed = document.activeElement.closest(".actions")?.querySelector("[aria-pressed=true]");
    await undo();
    pressed?.focus({ preventScroll: true });
  }, { class: "quiet" });
  return h("span", {}, `${text} `, button);
}

function muteControls(key, device, origin) {
  const { mutes, now } = session.state;
  const mute = mutes.find((each) => each.device === device && ["", origin].includes(each.origin) && each.start <= now);
  const add = () => mute || session.source.send("POST", "mutes", { device, origin, seconds: DAY_S });
  return {
    button: actionButton(key, "Mute 24 h", add, { "aria-pressed": String(Boolean(mute)) }),
    result: mute && undoable(key, `Muted ${mute.name || device} until ${moment(mute.end)}.`, () => session.source.send("DELETE", `mutes/${mute.id}`), "Unmute"),
  };
}

export function incidentActions(incident) {
  if (!session.source.isLive) return null;
  const { id, mark, revision, scope } = incident;
  const setMark = async (next) => {
    await session.source.send("POST", `${pathOf("incidents", id)}/mark`, { mark: next, revision: next ? revision : null });
    session.notes.set(`before ${id}`, next === session.notes.get(`before ${id}`) ? "" : mark);
    incident.mark = next; // a list that is held still may keep showing this very object
  };
  const subject = scope === "channel" ? incident.gateways[0] : incident.subject;
  // A mute of one device would not silence an incident that has other victims.
  const isShared = scope === "device" && (incident.victims ?? incident.devices).length > 1;
  const canMute = incident.end === null && subject && !isShared && MUTABLE_SCOPES.includes(scope);
  const mute = canMute ? muteControls(id, subject, incident.site || incident.feed) : {};
  const marked = `${MARKED[mark]}${incident.marked_by ? `, by ${incident.marked_by}` : ""}.`;
  return h("div.actions", {},
    h("div.buttons", {},
      Object.entries(MARK_BUTTONS).map(([each, text]) =>
        actionButton(id, text, () => each === mark || setMark(each), { "aria-pressed": String(each === mark) })),
      mute.button,
    ),
    outcome(id, mark && undoable(id, marked, () => setMark(session.notes.get(`before ${id}`) ?? "")), mute.result),
  );
}

const retirements = new Map();
addEventListener("pagehide", () => retirements.forEach(({ send }) => send()));

function retireControls(key, feed, device) {
  const cancel = () => {
    clearTimeout(retirements.get(key)?.timer);
    retirements.delete(key);
  };
  const send = () => attempt(key, async () => {
    cancel();
    await session.source.send("POST", "retirements", { feed, device });
    session.notes.set("retired", device);
  });
  const plan = () => retirements.has(key) || retirements.set(key, { send, timer: setTimeout(send, RETIRE_AFTER_MS) });
  const isPlanned = retirements.has(key);
  return {
    button: actionButton(key, "Retire", plan, { "aria-pressed": String(isPlanned) }),
    result: isPlanned && undoable(key, `Its baseline is forgotten in ${RETIRE_AFTER_MS / 1000} s.`, cancel),
  };
}

export function memberActions(kind, { id, feed, can_retire: canRetire }) {
  if (!session.source.isLive) return null;
  const key = `${kind} ${feed} ${id}`;
  const controls = [muteControls(key, id, feed), ...(kind === "device" && canRetire ? [retireControls(key, feed, id)] : [])];
  return h("div.actions", {},
    h("div.buttons", {}, controls.map(({ button }) => button)),
    outcome(key, controls.map(({ result }) => result)));
}

function muteForm() {
  const field = (label, attributes) => h("label", {}, h("span", {}, label), h("input", attributes));
  const onsubmit = (event) => {
    event.preventDefault();
    const { device, start, hours, reason } = Object.fromEntries(new FormData(event.target));
    attempt("mute form", async () => {
      session.notes.delete("mute planned");
      await session.source.send("POST", "mutes", { device, reason, seconds: hours * HOUR_S, start: start ? fromField(start) : null });
      session.notes.set("mute planned", "Done. It is listed below, where Lift undoes it.");
    });
  };
  return h("details", {}, h("summary", {}, "Plan a mute"),
    h("form", { onsubmit },
      field("Device, gateway or tag", { name: "device", maxlength: 200, placeholder: "The whole site" }),
      field(`From (${session.state.timezone}), if not now`, { name: "start", type: "datetime-local" }),
      field("Hours", { name: "hours", type: "number", min: 0.1, max: 8784, step: "any", value: 2, required: true }),
      field("Reason", { name: "reason", maxlength: 200 }),
      h("button", {}, "Mute"),
      outcome("mute form", session.notes.get("mute planned")),
    ));
}

function muteItem(mute, lifted) {
  const key = `mute ${mute.id}`;
  const isLifted = lifted.has(mute.id);
  const change = async () => {
    await (isLifted ? session.source.send("POST", `mutes/${mute.id}/restore`) : session.source.send("DELETE", `mutes/${mute.id}`));
    isLifted ? lifted.delete(mute.id) : lifted.set(mute.id, mute);
  };
  const name = mute.device ? `${mute.kind === "tag" ? "Tag " : ""}${mute.name || mute.device}` : mute.origin ? `All of ${mute.origin}` : "The whole site";
  return h("li", { "data-key": mute.id },
    h("div.spread", {},
      h("strong", { class: isLifted && "struck" }, name),
      h("span", { role: "status" }, isLifted && h("span.faint", {}, "Lifted. "), actionButton(key, isLifted ? "Undo" : "Lift", change))),
    faint(dotted(`${moment(mute.start)} to ${moment(mute.end)}`, mute.origin, mute.reason, mute.by)),
    session.notes.has(`failed ${key}`) && outcome(key),
  );
}

export function mutesPanel() {
  if (!session.notes.has("lifted")) session.notes.set("lifted", new Map());
  const lifted = session.notes.get("lifted");
  for (const { id } of session.state.mutes) if (!pending.has(`mute ${id}`)) lifted.delete(id);
  const current = session.state.mutes.filter(({ id }) => !lifted.has(id));
  const mutes = steady("mutes", [...current, ...lifted.values()].sort((a, b) => a.id - b.id));
  return panel("Mutes", null, muteForm(), h("ul.items", {}, mutes.map((mute) => muteItem(mute, lifted))));
}
