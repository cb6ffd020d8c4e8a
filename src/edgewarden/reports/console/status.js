// The header: what is open, and whatever keeps the site from seeing or telling.

import { h } from "./dom.js";
import { capital, counted, number } from "./format.js";
import { address, session } from "./session.js";
import { SEVERITIES } from "./widgets.js";

export const openCount = ({ tally }) => SEVERITIES.reduce((sum, severity) => sum + tally[severity], 0);

/** Each problem in a few words, with its cause where that is known. The worst comes first. */
export function problems({ health, mutes, now }) {
  if (!health) return [];
  const down = health.feeds.filter((feed) => feed.state !== "up");
  const offline = health.feeds.flatMap((feed) => Object.values(feed.sites)).filter((isUp) => !isUp);
  const failing = health.outputs.filter((output) => output.fault);
  const found = [
    health.storage_fault && { text: "Nothing is being saved", cause: health.storage_fault },
    ...health.faults.map((cause) => ({ text: "The gateway has a fault", cause })),
    down.length && { text: `${counted(down.length, "feed")} down` },
    offline.length && { text: `${counted(offline.length, "site")} offline` },
    failing.length && { text: `${counted(failing.length, "output")} failing` },
  ].filter(Boolean);
  if (!health.ok && !found.length) found.push({ text: "The gateway has a fault" });
  const unheard = health.feeds.filter((feed) => feed.state === "up" && !feed.records && !Object.keys(feed.sites).length);
  if (mutes.some((mute) => !mute.device && mute.start <= now)) found.push({ text: "Whole site muted", tone: "medium" });
  if (unheard.length) found.push({ text: `${counted(unheard.length, "feed")} without data`, tone: "medium" });
  return found.map((problem) => ({ tone: "high", ...problem }));
}

function healthText(state, failure) {
  if (failure) return { text: failure.isLogin ? "Logged out" : "No answer", tone: "high" };
  const [worst, ...others] = problems(state);
  if (worst) return { ...worst, text: worst.text + (others.length ? ` +${others.length}` : "") };
  return { text: "All feeds up", tone: openCount(state) ? "plain" : "good" };
}

export function statusBadges(state, failure) {
  const counts = SEVERITIES.filter((severity) => state?.tally[severity]).map((severity) =>
    h("a.badge.solid", { class: severity, "data-key": severity, href: address("incidents", { state: "open", severity }) },
      `${number(state.tally[severity])} ${severity}`));
  if (!session.source.isLive) return counts;
  const { text, tone } = healthText(state, failure);
  return [counts, h("a.badge", { class: tone, "data-key": "health", href: address("") }, text)];
}

export function navigationLinks(state, current) {
  const sections = ["", "incidents", "devices", ...(state?.has_gateways || current === "gateways" ? ["gateways"] : [])];
  return sections.map((section) =>
    h("a", { href: address(section), "aria-current": section === current && "page" }, capital(section || "overview")));
}
