"""All 44 hooks in one table: OpenClaw 2026.9.6's, and the two that only earlier versions have."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal

from pydantic import ValidationError

from bus_middleware.errors import EventError, did_you_mean, explain
from bus_middleware.hooks import events as e
from bus_middleware.hooks import merge
from bus_middleware.hooks import results as r
from bus_middleware.hooks.merge import Merge, Rule, by_field, concatenate, first, join
from bus_middleware.hooks.model import Json, Model
from bus_middleware.masking import shorten

Kind = Literal["guard", "modify", "claim", "evaluate", "observe"]
Permission = Literal["allowConversationAccess", "allowPromptInjection"]
_NOTHING = by_field()


@dataclass(frozen=True)
class Refusal:
    """How a result says no: `field` equals `value`, and `reason` holds the text to show."""

    outcome: Literal["block", "cancel"]
    field: str
    value: object
    reason: str
    label: str = ""
    """What the verdict's reason starts with."""

    def result(self, reason: str) -> Json:
        return {self.field: self.value, self.reason: reason}


@dataclass(frozen=True, eq=False)
class Hook:
    name: str
    kind: Kind
    event: type[e.Event]
    result: type[Model] | None = None
    merge: Merge = _NOTHING
    _: KW_ONLY
    refusal: Refusal | None = None
    rewrites: str | None = None
    """The field of the event that a result may replace."""
    needs: tuple[Permission, ...] = ()
    conversation: tuple[str, ...] = ()
    """Fields with prompts, history, transcript messages or model output, which the log never holds."""

    @cached_property
    def guarding(self) -> bool:
        return self.kind == "guard"

    @cached_property
    def on_failure(self) -> Literal["block", "skip"]:
        return "block" if self.guarding else "skip"

    @cached_property
    def budget_ms(self) -> int:
        return 30_000 if self.kind == "observe" else 15_000

    @cached_property
    def has_tool(self) -> bool:
        return "tool_name" in self.event.model_fields

    def parse(self, event: object) -> e.Event:
        try:
            return self.event.__pydantic_validator__.validate_python(event)  # type: ignore[no-any-return]
        except ValidationError as error:
            raise EventError(f"{self.name}: {explain(error, 'event')}") from None


BLOCK = Refusal("block", "block", True, "blockReason")
GATE = Refusal("block", "outcome", "block", "message")
NO_SPAWN = Refusal("block", "status", "error", "error")
CANCEL_MESSAGE = Refusal("cancel", "cancel", True, "cancelReason", "cancelled_by_message_sending_hook")
CANCEL_PAYLOAD = Refusal("cancel", "cancel", True, "reason")

_C: tuple[Permission] = ("allowConversationAccess",)
_P: tuple[Permission] = ("allowPromptInjection",)
_PROMPT = ("prompt", "messages", "systemPrompt", "currentUserMessage", "attachments", "queuedInjections")
_INBOUND = ("content", "body", "bodyForAgent", "transcript", "replyToBody", "media", "originalMedia", "location")
_MODEL = {"modelOverride": first, "providerOverride": first}
_CONTEXT: dict[str, Rule] = {"prependContext": join, "appendContext": join}
_BUILD: dict[str, Rule] = _CONTEXT | {
    "systemPrompt": first,
    "prependSystemContext": join,
    "appendSystemContext": join,
    "toolsAllow": merge.intersect_tools,
}

# fmt: off
_TABLE = (
    Hook("before_model_resolve", "modify", e.Prompt, r.ModelResult, by_field(**_MODEL), needs=_C, conversation=_PROMPT),
    Hook("agent_turn_prepare", "modify", e.TurnPrepare, r.ContextResult, by_field(**_CONTEXT),
         needs=_C + _P, conversation=_PROMPT),
    Hook("before_prompt_build", "modify", e.Prompt, r.PromptResult, by_field(**_BUILD),
         needs=_C + _P, conversation=_PROMPT),
    Hook("before_agent_start", "modify", e.Prompt, r.AgentStartResult, by_field(**_MODEL, **_BUILD),
         needs=_P, conversation=_PROMPT),
    Hook("before_agent_run", "guard", e.AgentRun, r.AgentRunResult, by_field(outcome=first),
         refusal=GATE, needs=_C, conversation=_PROMPT),
    Hook("before_agent_reply", "claim", e.AgentReply, r.AgentReplyResult, needs=_C, conversation=("cleanedBody",)),
    Hook("before_agent_finalize", "modify", e.AgentFinalize, r.FinalizeResult, merge.finalize,
         needs=_C, conversation=("messages", "lastAssistantMessage")),
    Hook("agent_end", "observe", e.AgentEnd, needs=_C, conversation=("messages",)),
    Hook("heartbeat_prompt_contribution", "modify", e.HeartbeatEvent, r.ContextResult, by_field(**_CONTEXT), needs=_P),
    Hook("model_call_started", "observe", e.ModelCall),
    Hook("model_call_ended", "observe", e.ModelCall),
    Hook("llm_input", "observe", e.LlmInput,
         needs=_C, conversation=("systemPrompt", "prompt", "historyMessages", "tools")),
    Hook("llm_output", "observe", e.LlmOutput, needs=_C, conversation=("prompt", "assistantTexts", "lastAssistant")),

    Hook("before_tool_call", "guard", e.ToolCall, r.ToolCallResult, by_field(requireApproval=merge.approvals),
         refusal=BLOCK, rewrites="params"),
    Hook("after_tool_call", "observe", e.ToolOutcome),
    Hook("resolve_exec_env", "modify", e.ExecEnv, r.ExecEnvResult, merge.last_per_key),
    Hook("tool_result_persist", "guard", e.ToolResult, r.MessageWriteResult,
         refusal=BLOCK, rewrites="message", conversation=("message",)),
    Hook("before_message_write", "guard", e.MessageWrite, r.MessageWriteResult,
         refusal=BLOCK, rewrites="message", conversation=("message",)),

    Hook("inbound_claim", "claim", e.InboundMessage, r.InboundClaimResult, conversation=_INBOUND),
    Hook("channel_pairing_requested", "observe", e.InboundMessage, conversation=("code",)),
    Hook("message_received", "observe", e.InboundMessage, conversation=_INBOUND),
    Hook("message_sending", "guard", e.OutboundMessage, r.MessageSendingResult,
         refusal=CANCEL_MESSAGE, rewrites="content"),
    Hook("reply_payload_sending", "guard", e.ReplyPayload, r.ReplyPayloadResult,
         refusal=CANCEL_PAYLOAD, rewrites="payload"),
    Hook("message_sent", "observe", e.MessageSent),
    Hook("before_dispatch", "claim", e.InboundMessage, r.DispatchResult, conversation=_INBOUND),
    Hook("reply_dispatch", "claim", e.ReplyDispatch, r.ReplyDispatchResult, conversation=("ctx", "images")),

    Hook("session_start", "observe", e.Session),
    Hook("session_end", "observe", e.Session),
    Hook("before_compaction", "observe", e.Transcript, conversation=("messages",)),
    Hook("after_compaction", "observe", e.Transcript, conversation=("messages",)),
    Hook("before_reset", "observe", e.Transcript, conversation=("messages",)),

    Hook("subagent_spawning", "modify", e.Subagent, r.SpawningResult,
         by_field(status=first, threadBindingReady=any, deliveryOrigin=first), refusal=NO_SPAWN),
    Hook("subagent_delivery_target", "modify", e.Subagent, r.DeliveryTargetResult, by_field(origin=first)),
    Hook("subagent_spawned", "observe", e.Subagent),
    Hook("subagent_progress", "observe", e.Subagent),
    Hook("subagent_ended", "observe", e.Subagent),

    Hook("gateway_start", "observe", e.Lifecycle),
    Hook("gateway_stop", "observe", e.Lifecycle),
    Hook("cron_reconciled", "observe", e.Lifecycle),
    Hook("cron_changed", "observe", e.CronChange),
    Hook("before_install", "guard", e.Install, r.InstallResult, by_field(findings=concatenate), refusal=BLOCK),
    Hook("skill_proposal_evaluate", "evaluate", e.Skill, r.EvaluationResult),
    Hook("skill_proposal_changed", "observe", e.Skill),
    Hook("skill_changed", "observe", e.Skill),
)
# fmt: on

HOOKS = {hook.name: hook for hook in _TABLE}


def find_hook(name: str) -> Hook:
    try:
        return HOOKS[name]
    except (KeyError, TypeError):
        raise EventError(f"unknown hook {shorten(repr(name), 100)}{did_you_mean(str(name), HOOKS)}") from None
