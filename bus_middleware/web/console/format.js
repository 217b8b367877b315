// Numbers and times as text. The locale is fixed: others group digits with spaces that dom.js would spell out.

import { now } from "./api.js";

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en-US", {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 2,
  roundingPriority: "lessPrecision",
});
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const day = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

export const count = whole.format;
export const rate = (perSecond) => (perSecond >= 100 ? whole : rough).format(perSecond);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const spell = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));

export function duration(ms) {
  if (ms === null || ms === undefined) return "–";
  if (ms < 0.9995) return `${whole.format(ms * 1000)} µs`;
  return ms < 999.5 ? `${rough.format(ms)} ms` : `${rough.format(ms / 1000)} s`;
}

export function span(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 2 * 86_400 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

export const ago = (at) => (now() - at < 5000 ? "just now" : `${span(now() - at)} ago`);
export const moment = (at) => `${day.format(at)}, ${clock.format(at)}`;
export const timeOrDay = (at) => (now() - at < 86_400_000 ? clock : day).format(at);
