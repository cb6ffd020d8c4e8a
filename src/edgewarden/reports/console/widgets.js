// The pieces that every view is made of.

import { h } from "./dom.js";
import { capital, duration, moment, number, seconds } from "./format.js";
import { address, addressWith, pathOf, session } from "./session.js";

const PAGE_ROWS = 50;
export const SEVERITIES = ["high", "medium", "low"];
export const MARKED = { acknowledged: "Acknowledged", confirmed: "Confirmed", false: "False alarm" };

export const faint = (...content) => h("p.faint", {}, content);
export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const link = (text, path, query) => h("a", { href: address(path, query) }, text);

export function panel(title, aside, ...content) {
  return h("section.panel", { "data-key": title }, h("header", {}, h("h2", {}, title), aside), content);
}

export function tile({ label, value, detail, tone, href }) {
  return h(href ? "a.tile" : "div.tile", { class: tone, href },
    h("span.label", {}, label), h("span.value", {}, value), h("span.detail", {}, detail));
}

export function facts(pairs) {
  return h("dl.facts", {}, pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** A link to a device or a gateway. Ids can repeat between feeds, so it names its feed if need be. */
export function memberLink(section, id, name, feed) {
  return link(name || id, pathOf(section, id), { feed: session.state.has_several_feeds ? feed : "" });
}

/** "5 min ago" on a live feed that keeps the time of day, and otherwise the time itself. */
export function lately(time, now = session.state.now) {
  if (time == null) return "never";
  const age = now - seconds(time);
  return session.source.isLive && age < 7 * 86400 ? `${duration(Math.round(age))} ago` : moment(time);
}

export function severityBadge({ severity, mark, end }) {
  return badge(capital(severity), mark === "false" ? "plain struck" : `${severity} ${end === null ? "solid" : ""}`);
}

/** A control that is part of the address, so that a filtered view can be linked to and reloaded. */
function filterControl(tag, name, label, attributes, ...options) {
  const value = session.route.query[name] ?? "";
  const oninput = ({ target }) => session.navigate(addressWith({ [name]: target.value, page: "" }), { replace: true });
  const control = h(tag, { name, "data-filter": value, oninput, ...attributes }, options);
  control.value = value;
  return h("label", { class: attributes.type, "data-key": name }, h("span", {}, label), control);
}

export function searchFilter(name, label, placeholder) {
  return filterControl("input", name, label, { type: "search", maxlength: 200, placeholder, autocomplete: "off" });
}

export const dateFilter = (name, label) => filterControl("input", name, label, { type: "date" });

export function choiceFilter(name, label, choices) {
  return filterControl("select", name, label, {}, choices.map(([value, text]) => h("option", { value }, text)));
}

const pageNumber = (name = "page") => Math.max(Math.floor(Number(session.route.query[name])) || 1, 1);
export const paging = (name, limit = PAGE_ROWS) => ({ limit, offset: (pageNumber(name) - 1) * limit });

export function pager(total, name = "page", rows = PAGE_ROWS) {
  const [page, last] = [pageNumber(name), Math.ceil(total / rows)];
  if (last <= 1 && page === 1) return null;
  const turn = (text, to) => h("a.button", {
    "data-key": text,
    href: addressWith({ [name]: to }),
    "aria-disabled": to === page || to < 1 || to > Math.max(last, 1) ? "true" : null,
  }, text);
  const shown = page > last ? "None" : `${number((page - 1) * rows + 1)} to ${number(Math.min(page * rows, total))}`;
  return h("div.pager", {},
    h("span.faint", {}, `${shown} of ${number(total)}`),
    turn("First", 1), turn("Previous", Math.min(page - 1, last)), turn("Next", page + 1), turn("Last", last));
}

/**
 * A table, which on a phone becomes a list. A column has a `label` and a `cell(row)`. It may have a
 * `sort` key, and a `role`: "name" and "state" lead a row on a phone, and "number" aligns right.
 */
export function table(columns, rows, keyOf) {
  const { sort = "" } = session.route.query;
  const heading = ({ label, role, sort: column }) => {
    if (!column) return h("th", { class: role, scope: "col" }, label);
    const order = sort === column ? "ascending" : sort === `-${column}` ? "descending" : null;
    const isDescending = order ? order === "ascending" : role === "number" || role === "state";
    const href = addressWith({ sort: isDescending ? `-${column}` : column, page: "" });
    return h("th", { class: role, scope: "col", "aria-sort": order }, h("a", { href }, label));
  };
  const cell = (row, { label, role, cell: draw }) => h("td", { class: role, "data-label": label }, draw(row));
  return h("div.scroll", {}, h("table.rows", {},
    h("thead", {}, h("tr", {}, columns.map(heading))),
    h("tbody", {}, rows.map((row) => h("tr", { "data-key": keyOf(row) }, columns.map((column) => cell(row, column))))),
  ));
}

export function heading(trail, title, ...more) {
  document.title = `${title} · ${session.state.site}`;
  return h("div.heading", {},
    trail && h("p.trail", {}, link(capital(trail), trail)),
    h("div.title", {}, h("h1", { tabindex: -1 }, title), more));
}
