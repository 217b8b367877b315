"""All 44 hooks in one table: OpenClaw 2026.9.6's, and the two that only earlier versions have."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal

from pydantic import ValidationError

from bus_middleware.errors import EventError, did_you_mean, explain
from bus_middleware.hooks import events as e
from bus_middleware.hooks import merge
from bus_middleware.hooks import refusals as no
from bus_middleware.hooks import results as r
from bus_middleware.hooks.merge import Merge, Rule, by_field, concatenate, first, join
from bus_middleware.hooks.model import Json, Model
from bus_middleware.masking import shorten

Kind = Literal["guard", "modify", "claim", "evaluate", "observe"]
Permission = Literal["allowConversationAccess", "allowPromptInjection"]
_NOTHING = by_field()


@dataclass(frozen=True, eq=False)
class Hook:
    name: str
    kind: Kind
    event: type[e.Event]
    result: type[Model] | None = None
    merge: Merge = _NOTHING
    _: KW_ONLY
    refusal: no.Refusal | None = None
    rewrites: str | None = None
    """The field of the event that a result may replace."""
    needs: tuple[Permission, ...] = ()
    conversation: tuple[str, ...] = ()
    """Fields with prompts, history, transcript messages or model output, which the log never holds."""
    overlays: bool = False
    """A rewrite is laid over that field, one level deep, and does not replace it."""
    secret_result: bool = False
    """Its result may hold credentials of any form, so the log keeps only the keys."""
    always_wanted: bool = False
    """Hosts send it even if it has no handler: the log keeps it for replay, or the bus itself acts on it."""
    ends_session: Callable[[Json], bool] | None = None
    """Whether this event removes its session's state."""
    drains_injections: bool = False
    caps_retries: bool = False
    in_openclaw: Literal["synchronous", "outgoing", "retired"] | None = None
    """Its handlers cannot wait; a channel limits its time; or OpenClaw 2026.9 warns of a handler on it."""

    def __post_init__(self) -> None:
        if self.kind == "guard" and not self.refusal:
            raise TypeError(f"the guarding hook {self.name} needs a `refusal`, or no handler could refuse it")

    @cached_property
    def uses_session(self) -> bool:
        return bool(self.ends_session or self.drains_injections or self.caps_retries)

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


def _is_final(event: Json) -> bool:
    """After a `session_end` for any other reason, such as a shutdown or a compaction, the session goes on."""
    return event.get("reason") in ("new", "reset", "idle", "daily", "deleted")


# fmt: off
_TABLE = (
    Hook("before_model_resolve", "modify", e.Prompt, r.ModelResult, by_field(**_MODEL), needs=_C, conversation=_PROMPT),
    Hook("agent_turn_prepare", "modify", e.TurnPrepare, r.ContextResult, by_field(**_CONTEXT),
         needs=_C + _P, conversation=_PROMPT, always_wanted=True, drains_injections=True),
    Hook("before_prompt_build", "modify", e.Prompt, r.PromptResult, by_field(**_BUILD),
         needs=_C + _P, conversation=_PROMPT),
    Hook("before_agent_start", "modify", e.Prompt, r.AgentStartResult, by_field(**_MODEL, **_BUILD),
         needs=_P, conversation=_PROMPT, in_openclaw="retired"),
    Hook("before_agent_run", "guard", e.AgentRun, r.AgentRunResult, by_field(outcome=first),
         refusal=no.BLOCK_RUN, needs=_C, conversation=_PROMPT),
    Hook("before_agent_reply", "claim", e.AgentReply, r.AgentReplyResult, needs=_C, conversation=("cleanedBody",)),
    Hook("before_agent_finalize", "modify", e.AgentFinalize, r.FinalizeResult, merge.finalize,
         needs=_C, conversation=("messages", "lastAssistantMessage"), caps_retries=True),
    Hook("agent_end", "observe", e.AgentEnd, needs=_C, conversation=("messages",)),
    Hook("heartbeat_prompt_contribution", "modify", e.HeartbeatEvent, r.ContextResult, by_field(**_CONTEXT), needs=_P),
    Hook("model_call_started", "observe", e.ModelCall),
    Hook("model_call_ended", "observe", e.ModelCall),
    Hook("llm_input", "observe", e.LlmInput,
         needs=_C, conversation=("systemPrompt", "prompt", "historyMessages", "tools")),
    Hook("llm_output", "observe", e.LlmOutput, needs=_C, conversation=("prompt", "assistantTexts", "lastAssistant")),

    Hook("before_tool_call", "guard", e.ToolCall, r.ToolCallResult, by_field(requireApproval=merge.approvals),
         refusal=no.BLOCK, rewrites="params", overlays=True, always_wanted=True),
    Hook("after_tool_call", "observe", e.ToolOutcome, always_wanted=True),
    Hook("resolve_exec_env", "modify", e.ExecEnv, r.ExecEnvResult, merge.last_per_key, secret_result=True),
    Hook("tool_result_persist", "guard", e.ToolResult, r.MessageWriteResult,
         refusal=no.WITHHOLD_RESULT, rewrites="message", conversation=("message",), in_openclaw="synchronous"),
    Hook("before_message_write", "guard", e.MessageWrite, r.MessageWriteResult,
         refusal=no.BLOCK, rewrites="message", conversation=("message",), in_openclaw="synchronous"),

    Hook("inbound_claim", "claim", e.InboundMessage, r.InboundClaimResult, conversation=_INBOUND),
    Hook("channel_pairing_requested", "observe", e.InboundMessage, conversation=("code",)),
    Hook("message_received", "observe", e.InboundMessage, conversation=_INBOUND),
    Hook("message_sending", "guard", e.OutboundMessage, r.MessageSendingResult,
         refusal=no.CANCEL_MESSAGE, rewrites="content", always_wanted=True, in_openclaw="outgoing"),
    Hook("reply_payload_sending", "guard", e.ReplyPayload, r.ReplyPayloadResult,
         refusal=no.CANCEL_PAYLOAD, rewrites="payload", always_wanted=True, in_openclaw="outgoing"),
    Hook("message_sent", "observe", e.MessageSent),
    Hook("before_dispatch", "claim", e.InboundMessage, r.DispatchResult, conversation=_INBOUND),
    Hook("reply_dispatch", "claim", e.ReplyDispatch, r.ReplyDispatchResult, conversation=("ctx", "images")),

    Hook("session_start", "observe", e.Session, always_wanted=True),
    Hook("session_end", "observe", e.Session, always_wanted=True, ends_session=_is_final),
    Hook("before_compaction", "observe", e.Transcript, conversation=("messages",)),
    Hook("after_compaction", "observe", e.Transcript, conversation=("messages",)),
    Hook("before_reset", "observe", e.Transcript,
         conversation=("messages",), always_wanted=True, ends_session=lambda _: True),

    Hook("subagent_spawning", "modify", e.Subagent, r.SpawningResult,
         by_field(status=first, threadBindingReady=any, deliveryOrigin=first),
         refusal=no.NO_SPAWN, in_openclaw="retired"),
    Hook("subagent_delivery_target", "modify", e.Subagent, r.DeliveryTargetResult, by_field(origin=first)),
    Hook("subagent_spawned", "observe", e.Subagent),
    Hook("subagent_progress", "observe", e.Subagent),
    Hook("subagent_ended", "observe", e.Subagent),

    Hook("gateway_start", "observe", e.Lifecycle),
    Hook("gateway_stop", "observe", e.Lifecycle),
    Hook("cron_reconciled", "observe", e.Lifecycle),
    Hook("cron_changed", "observe", e.CronChange),
    Hook("before_install", "guard", e.Install, r.InstallResult, by_field(findings=concatenate),
         refusal=no.BLOCK_INSTALL),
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
