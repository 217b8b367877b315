"""What hosts emit. A field is required only where a handler could not judge without it; the rest pass through."""

from typing import Any

from pydantic import Field

from bus_middleware.hooks.model import Json, Open

DERIVED_FIELDS = ("derivedPaths", "resolvedPaths", "linkedPaths")
"""What a host works out from a call's parameters."""


class HostContext(Open):
    agent_id: str | None = None
    session_key: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    job_id: str | None = None
    channel_id: str | int | None = None
    sender_id: str | int | None = None
    requester: Json | None = None
    workspace_dir: str | None = None
    """The project's root, which is fixed for the session."""
    cwd: str | None = None
    """Where the call runs, which the model may choose."""
    cwd_unknown: bool | None = None
    """The tool has a folder of its own that the host cannot see, so relative paths cannot be judged."""
    host: str | None = None
    verified_host: str | None = None
    """The name of the host's own token. The service sets it, and drops any that a host sends."""


class Event(Open):
    """Any hook's event."""


class ToolCall(Event):
    tool_name: str = Field(min_length=1, max_length=512)
    params: Json = Field(default_factory=dict)
    tool_call_id: str | None = None
    derived_paths: list[str] | None = None
    resolved_paths: dict[str, str] | None = None
    linked_paths: dict[str, list[str]] | None = None
    """Each text in the call that passes through a symlink, with every place that it can lead to."""


class ToolOutcome(ToolCall):
    result: Any = None
    error: str | None = None
    duration_ms: float | None = None
    failed: bool | None = None
    """The call failed, though `result` may not show it: the log has cut that, or `@guard` saw more than it can send."""


class MessageWrite(Event):
    message: Json


class ToolResult(MessageWrite):
    tool_name: str | None = Field(None, max_length=512)
    tool_call_id: str | None = None


class ExecEnv(Event):
    tool_name: str | None = Field(None, max_length=512)
    host: str | None = None


class Prompt(Event):
    prompt: str | None = None
    messages: list[Any] | None = None


class TurnPrepare(Prompt):
    queued_injections: list[Json] = Field(default_factory=list)


class AgentRun(Prompt):
    system_prompt: str | None = None
    sender_is_owner: bool | None = None
    current_user_message: str | None = None
    """The user's own words, from a host whose `prompt` holds more. Empty if there are none."""


class AgentReply(Event):
    cleaned_body: str | None = None


class AgentFinalize(Event):
    run_id: str | None = None
    last_assistant_message: str | None = None
    messages: list[Any] | None = None


class AgentEnd(Event):
    messages: list[Any] | None = None
    success: bool | None = None
    error: str | None = None
    duration_ms: float | None = None


class HeartbeatEvent(Event):
    heartbeat_name: str | None = None


class ModelCall(Event):
    provider: str | None = None
    model: str | None = None
    duration_ms: float | None = None
    outcome: str | None = None


class LlmInput(ModelCall):
    system_prompt: str | None = None
    prompt: str | None = None
    history_messages: list[Any] | None = None


class LlmOutput(ModelCall):
    assistant_texts: list[str] | None = None
    usage: Json | None = None


class InboundMessage(Event):
    content: str | None = None
    channel: str | None = None
    sender_id: str | int | None = None
    metadata: Json | None = None


class OutboundMessage(Event):
    content: str
    to: str | int | None = None
    metadata: Json | None = None


class MessageSent(Event):
    content: str | None = None
    to: str | int | None = None
    success: bool | None = None
    error: str | None = None


class ReplyPayload(Event):
    payload: Json
    kind: str | None = None
    channel: str | None = None


class ReplyDispatch(Event):
    ctx: Json | None = None
    send_policy: str | None = None


class Session(Event):
    session_id: str | None = None
    session_key: str | None = None
    reason: str | None = None
    message_count: int | None = None


class Transcript(Event):
    messages: list[Any] | None = None
    message_count: int | None = None
    token_count: float | None = None
    reason: str | None = None


class Subagent(Event):
    child_session_key: str | None = None
    run_id: str | None = None
    outcome: str | None = None


class Lifecycle(Event):
    reason: str | None = None
    port: int | None = None


class CronChange(Event):
    action: str | None = None
    job_id: str | None = None
    job: Json | None = None


class Install(Event):
    target_type: str | None = None
    target_name: str | None = None
    source_path: str | None = None
    builtin_scan: Json | None = None


class Skill(Event):
    action: str | None = None
    proposal: Json | None = None
