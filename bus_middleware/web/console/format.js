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
const dayAndYear = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });

/** A figure that is not known yet is a dash, never a zero. */
const figure = (format, number) => (number === undefined ? "–" : format.format(number));
export const count = (number) => figure(whole, number);
export const rate = (perSecond) => figure(perSecond >= 100 ? whole : rough, perSecond);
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

const isThisYear = (at) => new Date(at).getFullYear() === new Date(now()).getFullYear();
export const isToday = (at) => new Date(at).toDateString() === new Date(now()).toDateString();
export const time = clock.format;
export const date = (at) => (isThisYear(at) ? day : dayAndYear).format(at);
export const moment = (at) => `${date(at)}, ${time(at)}`;

/** The start of a value, on one line. */
export const short = (value) =>
  spell(value ?? "")
    .match(/^[^]{0,200}/u)[0]
    .replace(/(?:\r\n|[\n\t])+/g, " ");
