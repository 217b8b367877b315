"""Which session a step of a LangGraph run belongs to."""

import secrets
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig


@dataclass
class _Caller:
    session: str | None
    """None once the call has ended: a task that outlives it is no part of it."""


_caller: ContextVar[_Caller | None] = ContextVar("busmw_caller", default=None)


@contextmanager
def running_tool(session: str) -> Iterator[None]:
    """Any agent that the tool starts is in its session."""
    caller = _Caller(session)
    token = _caller.set(caller)
    try:
        yield
    finally:
        caller.session = None
        _caller.reset(token)


class RunKeys:
    """A key for each run, by its `RunControl`: the one object that all its steps and subgraphs share.

    That takes no weak reference, so a run is known to have ended when nothing else refers to it.
    """

    def __init__(self) -> None:
        self._keys: dict[object, str] = {}
        self._sweep_at = 64
        self._lock = threading.Lock()

    def key(self, control: object) -> str:
        with self._lock:
            if len(self._keys) >= self._sweep_at:
                self._keys[object()] = ""  # the last count is then that of an object which only this table holds
                counts = [sys.getrefcount(each) for each in self._keys]
                entries = zip(self._keys.items(), counts, strict=True)
                self._keys = dict(entry for entry, count in entries if count > counts[-1])
                self._sweep_at = 2 * len(self._keys) + 64
            return self._keys.setdefault(control, f"run-{secrets.token_hex(8)}")


_runs = RunKeys()


def session_of(config: RunnableConfig) -> str:
    """That of the tool which runs this agent, or else the thread, or else a key for this run."""
    if (caller := _caller.get()) and caller.session:
        return caller.session
    settings = config.get("configurable", {})
    if (thread := settings.get("thread_id")) is not None:
        return str(thread)
    return _runs.key(getattr(settings.get("__pregel_runtime"), "control", None) or object())


def is_inside_tool(config: RunnableConfig) -> bool:
    if caller := _caller.get():
        return caller.session is not None
    return "lc_tool_call_id" in config.get("metadata", {})
