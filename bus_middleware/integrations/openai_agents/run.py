"""What the guard knows of the run that is under way."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import RunState, UserError

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import CheckedCall, Refused
from bus_middleware.integrations.openai_agents.saved import Saved


@dataclass
class Run:
    session: str
    prompt: str
    """The user's words, until they have been checked."""
    is_nested: bool
    """Started inside another run, so that a model wrote its input and reads its answer."""
    decided: dict[str, CheckedCall | Refused] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    """For the model's next request: what a tool's result has no room for."""
    tools: list[Any] = field(default_factory=list)
    """The guarded copies that this turn uses."""
    has_called_tool: bool = False
    """Since the model last spoke."""
    computer_is_refused: bool = False
    """Since the model last spoke. The rest of its actions counted on the refused one."""


_current: ContextVar[Run | None] = ContextVar("bus_middleware_run", default=None)


def find_run() -> Run | None:
    return _current.get()


def current_run() -> Run:
    if (run := _current.get()) is None:
        raise UserError("Run a guarded agent with Runner, and call guard_agent after set_default_agent_runner.")
    return run


@contextmanager
def new_run(given: object, options: Json) -> Iterator[Run]:
    """`given` and `options` are the input and the keyword arguments of `Runner.run`."""
    outer, saved = _current.get(), None
    if isinstance(given, RunState):
        saved, given = given._context and Saved(given._context).session, given.pending_input
    session = saved or (outer.session if outer else _session_in(options))
    run = Run(session, "" if outer else _user_words(given), is_nested=outer is not None)
    token = _current.set(run)
    try:
        yield run
    finally:
        _current.reset(token)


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
