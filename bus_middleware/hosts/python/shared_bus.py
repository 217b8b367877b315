"""The one connection that all of a process's guards share, and the `ctx` that they send."""

import asyncio
import functools
import os
import threading
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.hosts.python.blocking import LoopThread
from bus_middleware.hosts.reconnecting import ReconnectingBus

Value = TypeVar("Value")

Asking = Coroutine[Any, Any, Verdict]
Steps = Generator[Asking, Verdict, Value]
"""Yields each question for the bus, and is sent its verdict."""


class Connection(NamedTuple):
    thread: LoopThread
    bus: ReconnectingBus


_connections: dict[object, Connection] = {}
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def connection() -> Connection:
    """A forked child makes its own."""
    key = os.getpid(), os.environ.get("BUSMW_HOME"), os.environ.get("BUSMW_URL")
    with _lock:
        if key not in _connections:
            bus = ReconnectingBus()
            _connections[key] = Connection(LoopThread(bus.close), bus)
        return _connections[key]


class Check(Generic[Value]):
    """Work that asks the bus. Nothing happens until it is awaited or, with no event loop, until `get` is called."""

    def __init__(
        self,
        thread: LoopThread,
        steps: Steps[Value],
        around: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self._thread, self._steps, self._around = thread, steps, around

    def get(self) -> Value:
        with self._around():
            try:
                asking = next(self._steps)
                while True:
                    asking = self._steps.send(self._thread.run(asking))
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]

    def __await__(self) -> Generator[Any, None, Value]:
        with self._around():
            try:
                asking = next(self._steps)
                while True:
                    asking = self._steps.send((yield from asyncio.wrap_future(self._thread.submit(asking))))
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]


@functools.cache
def _first_folder() -> str:
    """Where the process was before any guarded tool had run, so that no tool can move the workspace."""
    return os.getcwd()


@functools.lru_cache(256)
def _absolute(base: str, path: str | Path) -> str:
    return str(Path(base, path))


def context(option: Json | Callable[[], Json], known: Json) -> Json:
    """The user's `ctx` option over what the adapter knows, with absolute folders."""
    first, given = _first_folder(), option() if callable(option) else option
    cwd, workspace = given.get("cwd"), given.get("workspaceDir") or given.get("cwd")
    folders = {"cwd": _absolute(os.getcwd(), cwd or "."), "workspaceDir": _absolute(first, workspace or ".")}
    return known | given | folders
