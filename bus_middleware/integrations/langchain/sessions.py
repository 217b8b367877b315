"""Which session a step of a LangGraph run belongs to."""

import secrets
import sys
import threading
from contextvars import ContextVar

from langchain_core.runnables import RunnableConfig

CALLER_SESSION: ContextVar[str | None] = ContextVar("busmw_caller_session", default=None)
"""Set while a guarded tool runs, for any agent that it starts."""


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
    """The thread or, without one, a key for this run and the agents inside it."""
    settings = config.get("configurable", {})
    if (thread := settings.get("thread_id")) is not None:
        return str(thread)
    return CALLER_SESSION.get() or _runs.key(getattr(settings.get("__pregel_runtime"), "control", None) or object())


def is_inside_tool(config: RunnableConfig) -> bool:
    return CALLER_SESSION.get() is not None or "lc_tool_call_id" in config.get("metadata", {})
