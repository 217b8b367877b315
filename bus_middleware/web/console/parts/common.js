// Small pieces that several views use.

import { MAX_CHARACTERS, h, lines, prose, verbatim } from "../dom.js";
import { spell } from "../format.js";

const MAX_FIELDS = 100;
const TONES = {
  good: ["allow", "pass", "allow-once", "allow-always", "live"],
  bad: ["block", "cancel", "deny", "critical", "down", "missing", "disabled", "failed"],
  warn: ["ask", "warn", "warning"],
  note: ["rewrite", "handled", "result", "info", "log"],
  fault: ["timeout", "error", "malformed", "overloaded", "unavailable", "denied", "limit"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";

export const badge = (word) => h(`span.badge.${toneOf(word)}`, word);

export const heading = (title, about, ...actions) => h("div.heading", h("div", h("h1", title), h("p", about)), actions);

export const empty = (title, advice, example) =>
  h("div.empty", h("h2", title), h("p", prose(advice)), example && h("pre", lines(example)));

/** One of the status's `problemDetails`. */
export const problemNote = ({ text, remedy }) => h("p.callout.warn", prose(`${text}: ${remedy}`));

export const part = (title, ...content) => h("section", h("h3", title), content);

/** Labelled values in a row; those that are absent are left out. */
export const facts = (labelled) =>
  h(
    "dl.facts",
    Object.entries(labelled).map(([label, value]) => value && h("div", h("dt", label), h("dd", value))),
  );

export const isObject = (value) => Object.prototype.isPrototypeOf(value) && !Array.isArray(value);

/** Quotes tell the text "5" from the number, and show where a text begins and ends. */
export const literal = (value, content) => h(typeof value === "string" ? "span.string" : "span.json", content);

/** Every field of an object. Past about `most` characters in all, values are folded. */
export function fields(object, most = MAX_CHARACTERS) {
  const entries = Object.entries(object);
  if (!entries.length) return h("p.fields.none", "None");
  if (entries.length > MAX_FIELDS) return h("pre.fields", verbatim(spell(object, 2), most));
  const limit = Math.floor(most / entries.length);
  const field = ([key, value]) => h("div", h("dt", key), h("dd", literal(value, verbatim(spell(value, 2), limit))));
  return h("dl.fields", entries.map(field));
}
