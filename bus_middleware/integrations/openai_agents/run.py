"""What the guard knows of the run that is under way."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import Agent, RunState, UserError
from agents.tool_context import ToolContext

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import CheckedCall, Refused
from bus_middleware.integrations.openai_agents.saved import Saved
from bus_middleware.integrations.openai_agents.stream import HeldEvents


@dataclass
class Caller:
    """A guarded tool call, as the runs that it starts see it. A task that outlives the call is no part of it."""

    run: "SdkRun"
    passes_pauses_on: bool
    is_running: bool = True


@dataclass
class SdkRun:
    session: str
    prompt: str
    """The user's words, until they have been checked."""
    caller: Caller | None
    guard_agent: Callable[[Agent[Any]], None] | None = None
    """Of the agent whose turn it is, for the agents that its tools run."""
    stream: HeldEvents | None = None
    decided: dict[str, CheckedCall | Refused] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    """For the model's next request: what a tool's result has no room for."""
    tools: list[Any] = field(default_factory=list)
    """The guarded copies that this turn uses."""
    has_called_tool: bool = False
    """Since the model last spoke."""
    computer_is_refused: bool = False
    """Since the model last spoke. The rest of its actions counted on the refused one."""

    @property
    def is_nested(self) -> bool:
        """Whether its answer goes to a guarded tool, whose result is screened."""
        return self.caller is not None and self.caller.is_running

    @property
    def can_pause(self) -> bool:
        return self.caller is None or (self.caller.passes_pauses_on and self.caller.run.can_pause)


_current: ContextVar[SdkRun | None] = ContextVar("bus_middleware_run", default=None)
_caller: ContextVar[Caller | None] = ContextVar("bus_middleware_caller", default=None)


def find_run() -> SdkRun | None:
    return _current.get()


def current_run() -> SdkRun:
    if (run := _current.get()) is None:
        raise UserError("Run a guarded agent with Runner, and call guard_agent after set_default_agent_runner.")
    return run


@contextmanager
def running_tool(*, passes_pauses_on: bool) -> Iterator[None]:
    caller = Caller(current_run(), passes_pauses_on)
    token = _caller.set(caller)
    try:
        yield
    finally:
        caller.is_running = False
        _caller.reset(token)


@contextmanager
def new_run(agent: Agent[Any], given: object, options: Json) -> Iterator[SdkRun]:
    """Takes the arguments of `Runner.run`. An agent that a guarded tool runs is guarded from here on."""
    caller, saved = _caller.get(), None
    if caller and caller.run.guard_agent:
        caller.run.guard_agent(agent)
    if caller and not caller.is_running:
        caller = None
    is_agent_tool = isinstance(options.get("context"), ToolContext)  # also of an agent that has no guard
    outer = caller.run if caller else _current.get() if is_agent_tool else None
    if isinstance(given, RunState):
        saved, given = given._context and Saved(given._context).session, given.pending_input
    session = saved or (outer.session if outer else _session_in(options))
    run = SdkRun(session, "" if outer else _user_words(given), caller)
    run_token, caller_token = _current.set(run), _caller.set(None)
    try:
        yield run
    finally:
        _current.reset(run_token)
        _caller.reset(caller_token)


def _session_in(options: Json) -> str:
    config = options.get("run_config")
    group = config.get("group_id") if isinstance(config, dict) else getattr(config, "group_id", None)
    named = _session_id(options.get("session")) or options.get("conversation_id") or group
    return named or f"run-{secrets.token_hex(8)}"


def _session_id(session: Any) -> str | None:
    try:
        return str(session.session_id)
    except (AttributeError, ValueError):  # OpenAIConversationsSession has none until it has been used
        return None


def _user_words(given: Any) -> str:
    if isinstance(given, str):
        return given
    contents = [item.get("content", "") for item in given if isinstance(item, dict) and item.get("role") == "user"]
    parts = [part for content in contents for part in ([{"text": content}] if isinstance(content, str) else content)]
    return "\n".join(part["text"] for part in parts if part.get("text"))
