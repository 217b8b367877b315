// The filters of the list of decisions: their controls, their place in the address, and the query that they make.

import { h, set } from "../dom.js";

const OUTCOMES = ["allow", "block", "cancel", "ask", "handled"];
/** Offered beside the outcomes. Each is a flag of the log's query. */
const FLAGS = { refused: "refused or denied", shadow: "shadow rule would refuse" };
const TIMES = ["since", "until"];

const choice = (label, options) =>
  set(h("select", new Option(`Any ${label.toLowerCase()}`, ""), options), { ariaLabel: label });
const text = (label, placeholder = label) =>
  set(h("input"), { type: "search", placeholder, ariaLabel: label, autocapitalize: "off", spellcheck: false });
const time = (label) => set(h("input"), { type: "datetime-local", ariaLabel: label });

export const filterControls = () => ({
  text: text("Search", "Search by text or id"),
  since: time("From"),
  until: time("Until"),
  tool: text("Tool"),
  agent: text("Agent"),
  session: text("Session"),
  outcome: choice("Outcome", [
    OUTCOMES.map((outcome) => new Option(outcome)),
    Object.entries(FLAGS).map(([flag, words]) => new Option(words, flag)),
  ]),
  hook: choice("Hook", []),
  rule: text("Shadow rule"),
});

export const labelled = ([name, control]) =>
  h(`label.by-${name}`, [...TIMES, "rule"].includes(name) && h("span", control.ariaLabel), control);

/** The address has times in UTC, so that a link means the same everywhere. */
export const read = (name, { value }) => (TIMES.includes(name) && value ? new Date(value).toISOString() : value.trim());

export function write(name, control, value) {
  if (read(name, control) === value) return;
  if (!TIMES.includes(name)) return (control.value = value);
  const at = new Date(value);
  control.valueAsNumber = at - at.getTimezoneOffset() * 60_000;
}

/** What is not understood goes as it is, for the service to say what is wrong with it. */
export function queryFor({ outcome, ...filters }) {
  for (const name of TIMES) filters[name] = Date.parse(filters[name]) || filters[name];
  return Object.hasOwn(FLAGS, outcome) ? { ...filters, [outcome]: true } : { ...filters, outcome };
}
