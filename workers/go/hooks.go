// Generated from the Python models by `make generated`. Do not edit.

package busmw

// No host waits for these hooks.
var observed = map[string]bool{
	"agent_end":                 true,
	"model_call_started":        true,
	"model_call_ended":          true,
	"llm_input":                 true,
	"llm_output":                true,
	"after_tool_call":           true,
	"channel_pairing_requested": true,
	"message_received":          true,
	"message_sent":              true,
	"session_start":             true,
	"session_end":               true,
	"before_compaction":         true,
	"after_compaction":          true,
	"before_reset":              true,
	"subagent_spawned":          true,
	"subagent_progress":         true,
	"subagent_ended":            true,
	"gateway_start":             true,
	"gateway_stop":              true,
	"cron_reconciled":           true,
	"cron_changed":              true,
	"skill_proposal_changed":    true,
	"skill_changed":             true,
}
