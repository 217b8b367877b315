// Generated from hooks/catalog.py by `make generated`. Do not edit.

export const HOOKS = [
  "before_model_resolve",
  "agent_turn_prepare",
  "before_prompt_build",
  "before_agent_start",
  "before_agent_run",
  "before_agent_reply",
  "before_agent_finalize",
  "agent_end",
  "heartbeat_prompt_contribution",
  "model_call_started",
  "model_call_ended",
  "llm_input",
  "llm_output",
  "before_tool_call",
  "after_tool_call",
  "resolve_exec_env",
  "tool_result_persist",
  "before_message_write",
  "inbound_claim",
  "channel_pairing_requested",
  "message_received",
  "message_sending",
  "reply_payload_sending",
  "message_sent",
  "before_dispatch",
  "reply_dispatch",
  "session_start",
  "session_end",
  "before_compaction",
  "after_compaction",
  "before_reset",
  "subagent_spawning",
  "subagent_delivery_target",
  "subagent_spawned",
  "subagent_progress",
  "subagent_ended",
  "gateway_start",
  "gateway_stop",
  "cron_reconciled",
  "cron_changed",
  "before_install",
  "skill_proposal_evaluate",
  "skill_proposal_changed",
  "skill_changed"
];
export const GUARDING = [
  "before_agent_run",
  "before_tool_call",
  "tool_result_persist",
  "before_message_write",
  "message_sending",
  "reply_payload_sending",
  "before_install"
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
  "skill_changed"
];
export const SYNCHRONOUS = [
  "tool_result_persist",
  "before_message_write"
];
export const OUTGOING = [
  "message_sending",
  "reply_payload_sending"
];
export const RETIRED = [
  "before_agent_start",
  "subagent_spawning"
];
export const REFUSALS = {
  "before_agent_run": {
    "field": "outcome",
    "value": "block",
    "reason": "message"
  },
  "before_tool_call": {
    "field": "block",
    "value": true,
    "reason": "blockReason"
  },
  "tool_result_persist": {
    "field": "block",
    "value": true,
    "reason": "blockReason"
  },
  "before_message_write": {
    "field": "block",
    "value": true,
    "reason": "blockReason"
  },
  "message_sending": {
    "field": "cancel",
    "value": true,
    "reason": "cancelReason"
  },
  "reply_payload_sending": {
    "field": "cancel",
    "value": true,
    "reason": "reason"
  },
  "subagent_spawning": {
    "field": "status",
    "value": "error",
    "reason": "error"
  },
  "before_install": {
    "field": "block",
    "value": true,
    "reason": "blockReason"
  }
};
export const UNSTABLE_REWRITE = "A plugin rewrote this call to a path through a symlink, and to another when asked again, so the path cannot be checked. Tell the operator.";
export const outageReason = (why) => `Validator outage, not a policy decision: ${why}. Try again later. The operator can run \`busmw doctor\`.`;
