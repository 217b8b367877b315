// How a verdict on each hook is put to OpenClaw.

import { REFUSALS } from "./catalog.js";

/** What the hook's handler returns to OpenClaw. Undefined is no opinion. */
export function obey(hook, { outcome, reason, result = {} }, event) {
  if (outcome !== "allow" && hook in REFUSALS) return refusal(hook, reason || "refused by the bus", result, event);
  if (hook === "skill_proposal_evaluate") return evaluation(outcome, reason, result.evaluations ?? []);
  if (hook === "reply_dispatch" && outcome === "handled") {
    return { queuedFinal: false, ...result, counts: { tool: 0, block: 0, final: 0, ...result.counts } };
  }
  return Object.keys(result).length ? result : undefined;
}

function refusal(hook, text, result, event) {
  if (hook === "tool_result_persist") {
    // OpenClaw cannot refuse this one, so the reason takes the content's place.
    const { role, toolCallId, toolName, timestamp } = event?.message ?? {};
    return { message: { role, toolCallId, toolName, timestamp, content: [{ type: "text", text }], isError: true } };
  }
  const { field, value, reason } = REFUSALS[hook];
  return { [field]: value, [reason]: text, ...(hook === "before_agent_run" && { reason: text }), ...result };
}

/** OpenClaw takes one evaluation from each handler, and the bus may have made several. */
function evaluation(outcome, reason, evaluations) {
  const results = evaluations.flatMap(({ result }) => result ?? []);
  const objection = results.find(({ decision = "pass" }) => decision !== "pass");
  if (!results.length && outcome === "allow") return undefined;
  return {
    ...Object.assign({}, ...results),
    ...(objection && { decision: "revise", decisionReason: objection.decisionReason }),
    ...(outcome === "block" && { decision: "block", decisionReason: reason }),
    findings: results.flatMap(({ findings = [] }) => findings),
  };
}
