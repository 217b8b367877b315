// What an operator can do about a refusal: find its rule, lift it, and keep the call as a test.

import { button, h, lines, link, prose, set, show, verbatim } from "../dom.js";
import { part, toneOf } from "../parts/common.js";
import { nameOf } from "../parts/waterfall.js";
import { href } from "../route.js";

const STOPS = ["block", "cancel", "ask"];

export const shadowSteps = ({ steps }) => steps.filter((step) => step.status === "log");

/** The steps that kept the event from going ahead. A failure that refuses is the last step. */
export function stoppingSteps({ outcome, approval, steps }) {
  if (!STOPS.includes(outcome)) return [];
  const stops = steps.filter((step) => step.status === (approval ? "ask" : outcome));
  return stops.length ? stops : steps.slice(-1).filter((step) => toneOf(step.status) === "fault");
}

/** A step's detail is its handler's note to the operator, which for a built-in says how to lift the refusal. */
export function cause(record) {
  const rule = (step, words, ...more) => {
    const note = step.detail && step.detail !== record.reason && h("p", lines(step.detail, 2000));
    return h("div.rule", h("p", words, " ", h("code", nameOf(step))), note, more);
  };
  const stopping = (step) =>
    toneOf(step.status) === "fault"
      ? rule(step, "Refused by the failure of", link(href("plugins"), "See Plugins"))
      : rule(step, step.status === "ask" ? "Put to a person by" : "Refused by");
  const shadow = (step) =>
    rule(
      step,
      "A shadow rule would have stepped in:",
      link(href("decisions", { rule: nameOf(step) }), "All that it would have refused"),
    );
  return [stoppingSteps(record).map(stopping), shadowSteps(record).map(shadow)];
}

export function testCase(record) {
  if (!STOPS.includes(record.outcome) && !shadowSteps(record).length) return null;
  const { id, hook, event, ctx } = record;
  const text = JSON.stringify({ id, hook, event, ctx, expect: record.approval ? "ask" : record.outcome });
  const [line, said] = [h("pre.fields.case", verbatim(text, 2000)), set(h("span.muted"), { role: "status" })];
  async function onclick() {
    try {
      await navigator.clipboard.writeText(`${text}\n`);
      show(said, "Copied");
    } catch {
      // A page that came by plain HTTP from another machine has no clipboard.
      line.replaceChildren(text);
      getSelection().selectAllChildren(line);
      show(said, "Selected: copy it with your keyboard");
    }
  }
  const isPartial = ["masked", "cut", "withheld"].some((loss) =>
    record[loss]?.some((field) => /^(event|ctx)/.test(field)),
  );
  return part(
    "As a test case",
    line,
    h(
      "p.muted",
      prose(
        "Add it to `cases.jsonl`, set `expect` to what should happen, and run `busmw test cases.jsonl -c busmw.yaml`.",
      ),
    ),
    isPartial && h("p.muted", "The log does not hold all of this call, so the case may be decided differently."),
    h("div.actions", button("", "Copy test case", { onclick }), said),
  );
}
