// Every hook, and how a verdict on it is put to OpenClaw.

const block = (blockReason) => ({ block: true, blockReason });

/** How each guarding hook says no. */
const REFUSALS = {
  before_tool_call: block,
  before_install: block,
  before_message_write: block,
  before_agent_run: (reason) => ({ outcome: "block", reason, message: reason }),
  message_sending: (cancelReason) => ({ cancel: true, cancelReason }),
  reply_payload_sending: (reason) => ({ cancel: true, reason }),
  // OpenClaw cannot refuse this one, so the reason takes the content's place.
  tool_result_persist(text, event) {
    const { role, toolCallId, toolName, timestamp } = event?.message ?? {};
    return { message: { role, toolCallId, toolName, timestamp, content: [{ type: "text", text }], isError: true } };
  },
};

export const GUARDING = Object.keys(REFUSALS);
export const SYNCHRONOUS = ["tool_result_persist", "before_message_write"];
export const OUTGOING = ["message_sending", "reply_payload_sending"];
/** OpenClaw 2026.9 warns of a handler on these. */
export const RETIRED = ["before_agent_start", "subagent_spawning"];
const ANSWERING = [
  "before_model_resolve",
  "agent_turn_prepare",
  "before_prompt_build",
  "before_agent_reply",
  "before_agent_finalize",
  "heartbeat_prompt_contribution",
  "resolve_exec_env",
  "inbound_claim",
  "before_dispatch",
  "reply_dispatch",
  "subagent_delivery_target",
  "skill_proposal_evaluate",
];
export const OBSERVING = [
  "agent_end",
  "model_call_started",
  "model_call_ended",
  "llm_input",
  "llm_output",
  "after_tool_call",
  "channel_pairing_requested",
  "message_received",
  "message_sent",
  "session_start",
  "session_end",
  "before_compaction",
  "after_compaction",
  "before_reset",
  "subagent_spawned",
  "subagent_progress",
  "subagent_ended",
  "gateway_start",
  "gateway_stop",
  "cron_reconciled",
  "cron_changed",
  "skill_proposal_changed",
  "skill_changed",
];
export const HOOKS = [...GUARDING, ...ANSWERING, ...RETIRED, ...OBSERVING];

/** What the hook's handler returns to OpenClaw. Undefined is no opinion. */
export function obey(hook, { outcome, reason, result = {} }, event) {
  if (outcome !== "allow" && hook in REFUSALS) {
    const refusal = REFUSALS[hook](reason || "refused by the bus", event);
    return hook === "tool_result_persist" ? refusal : { ...refusal, ...result };
  }
  if (hook === "skill_proposal_evaluate") return evaluation(outcome, reason, result.evaluations ?? []);
  if (hook === "subagent_spawning" && outcome === "block") return { status: "error", error: reason };
  if (hook === "reply_dispatch" && outcome === "handled") {
    return { queuedFinal: false, ...result, counts: { tool: 0, block: 0, final: 0, ...result.counts } };
  }
  return Object.keys(result).length ? result : undefined;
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
