"""What handlers answer. An unknown field is an error, so that `blok` cannot pass for no opinion."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import ConfigDict, Field

from bus_middleware.hooks.model import Closed, Json, Model, Token

Severity = Literal["info", "warning", "critical"]
Choice = Literal["allow-once", "allow-always", "deny"]
Resolution = Literal[Choice, "timeout", "cancelled"]


class ApprovalRequest(Closed):
    title: str = Field(min_length=1)
    description: str = ""
    severity: Severity = "warning"
    timeout_ms: int = Field(120_000, gt=0, le=86_400_000)
    timeout_behavior: Literal["allow", "deny"] = "deny"
    timeout_reason: str | None = None
    allowed_decisions: list[Choice] | None = None
    approvers: list[Token] | None = Field(None, min_length=1, max_length=100)
    """Groups. Only a member of one of them may answer, with a token of their own."""
    scope: Any = None
    plugin_id: str | None = None
    on_resolution: bool | Callable[[Resolution], object] | None = None
    """A function in a handler's own result; on the wire, `true` in its place."""


class BlockResult(Closed):
    block: bool | None = None
    block_reason: str | None = None


class ToolCallResult(BlockResult):
    params: Json | None = None
    require_approval: ApprovalRequest | None = None


class MessageWriteResult(BlockResult):
    message: Json | None = None


class Finding(Closed):
    rule_id: str
    severity: Literal["info", "warn", "critical"]
    message: str
    file: str | None = None
    line: int | None = None


class InstallResult(BlockResult):
    findings: list[Finding] | None = None


class MessageSendingResult(Closed):
    content: str | None = None
    cancel: bool | None = None
    cancel_reason: str | None = None
    metadata: Json | None = None


class ReplyPayloadResult(Closed):
    payload: Json | None = None
    cancel: bool | None = None
    reason: str | None = None


class AgentRunResult(Closed):
    outcome: Literal["pass", "block"]
    reason: str | None = None
    """For the host alone: it reaches neither the user nor the log."""
    message: str | None = None
    category: str | None = None
    metadata: Json | None = None


class ModelResult(Closed):
    model_override: str | None = None
    provider_override: str | None = None


class ContextResult(Closed):
    prepend_context: str | None = None
    append_context: str | None = None


class PromptResult(ContextResult):
    system_prompt: str | None = None
    prepend_system_context: str | None = None
    append_system_context: str | None = None
    tools_allow: list[str] | None = None


class AgentStartResult(ModelResult, PromptResult):
    pass


class Retry(Closed):
    instruction: str
    idempotency_key: str | None = None
    max_attempts: int | None = Field(None, gt=0)


class FinalizeResult(Closed):
    action: Literal["continue", "revise", "finalize"] | None = None
    reason: str | None = None
    retry: Retry | None = None


class ClaimResult(Closed):
    handled: bool | None = None


class InboundClaimResult(ClaimResult):
    reply: Json | None = None


class AgentReplyResult(InboundClaimResult):
    reason: str | None = None


class DispatchResult(ClaimResult):
    text: str | None = None


class ReplyDispatchResult(ClaimResult):
    queued_final: bool | None = None
    counts: dict[str, int] | None = None


class DeliveryTargetResult(Closed):
    origin: Json | None = None


class SpawningResult(Closed):
    status: Literal["ok", "error"]
    error: str | None = None
    thread_binding_ready: bool | None = None
    delivery_origin: Json | None = None


class ExecEnvResult(Model):
    """A flat map of variables."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str]


class EvaluationResult(Closed):
    decision: Literal["pass", "revise", "block"] | None = None
    decision_reason: str | None = None
    summary: str | None = None
    findings: list[Finding] | None = None
    metrics: dict[str, str | float | bool] | None = None
    evaluator_version: str | None = None
    mode: str | None = None


_FIXED_WORDS = {
    "action",
    "allowedDecisions",
    "approvers",
    "decision",
    "outcome",
    "severity",
    "status",
    "timeoutBehavior",
}


def map_free_text(result: Json, change: Callable[[Any], Any]) -> Json:
    """Changes a result's values, but not its field names or the words that the bus acts on: a secret may hold those."""

    def changed(key: str, value: Any) -> Any:
        if key == "requireApproval" and isinstance(value, dict):
            return map_free_text(value, change)
        return value if key in _FIXED_WORDS else change(value)

    return {key: changed(key, value) for key, value in result.items()}
