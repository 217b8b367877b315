// Where one decision's time went.

import { h, lines, set } from "../dom.js";
import { duration } from "../format.js";
import { badge, toneOf } from "./common.js";

export const nameOf = (step) => `${step.plugin}/${step.handler}`;

/** A round is the handlers that were asked together: one tier, on one value of the event. */
function roundsOf(steps) {
  const rounds = [];
  const askedIn = new Map();
  for (const step of steps) {
    const earlier = askedIn.get(nameOf(step));
    if (rounds.at(-1)?.tier !== step.tier || earlier === rounds.at(-1)) {
      rounds.push({ tier: step.tier, again: Boolean(earlier), steps: [] });
    }
    rounds.at(-1).steps.push({ ...step });
    askedIn.set(nameOf(step), rounds.at(-1));
  }
  // Tiers that travelled in one call are all answered at once, yet each ended before the next one ran.
  let next = Infinity;
  for (const round of rounds.toReversed()) {
    for (const step of round.steps) step.endMs = Math.max(0, Math.min(step.endMs, next));
    next = Math.min(...round.steps.map((step) => step.endMs - step.ms));
  }
  return rounds;
}

/** `told` are the steps' details that are shown elsewhere. */
export function waterfall({ steps, ms, reason }, told) {
  const total = steps.reduce((most, step) => Math.max(most, step.endMs), ms) || 1;
  const bar = (kind, from, to) => {
    const element = h(`span.${kind}`);
    const start = Math.min(Math.max(0, from), to);
    set(element.style, { left: `${(100 * start) / total}%`, width: `${(100 * (to - start)) / total}%` });
    return element;
  };
  const row = (step, askedAt) =>
    h(
      "li.step",
      set(h("span.name", h("span.muted", `${step.plugin}/`), step.handler), { title: nameOf(step) }),
      badge(step.status),
      h(
        `span.track.${toneOf(step.status)}`,
        bar("waiting", askedAt, step.endMs),
        bar("running", step.endMs - step.ms, step.endMs),
      ),
      h("span.number", duration(step.ms)),
      step.detail && step.detail !== reason && !told.includes(step.detail) && h("p.detail", lines(step.detail, 2000)),
    );
  let ended = 0;
  const tiers = roundsOf(steps).map((round) => {
    const askedAt = ended;
    ended = Math.max(...round.steps.map((step) => step.endMs));
    const title = h("h4", `Tier ${round.tier}`, round.again && h("span", " · asked again after a rewrite"));
    return h(
      "section.tier",
      title,
      h(
        "ol",
        round.steps.map((step) => row(step, askedAt)),
      ),
    );
  });
  const legend = h(
    "p.legend",
    h("span.running", "In the handler"),
    h("span.waiting", "On the wire or queued"),
    h("span.total", `0 to ${duration(total)}`),
  );
  return h("div.waterfall", tiers, legend);
}
