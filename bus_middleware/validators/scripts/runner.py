"""Calls to one script, so that a call that hangs, spins or exits fails alone.

All calls go to one process. When it exits or stalls, those that had not begun move to a fresh one. If one call had
begun, it is the faulty one. If several had, they are run again in two halves, until the faulty call is alone.
"""

import asyncio
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any, Self

from pydantic_core import to_json

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.validators.scripts.process import Process

LOAD_SECONDS = 10
PATIENCE = 0.1  # seconds that a process may ignore a ping before new calls go to another
SILENCE = 1  # and before its own calls are taken from it
MAX_PROCESSES = 16  # for one script; with this many, calls wait behind a stalled one

_MANY_DIGITS = re.compile(rb"[:,\[]-?\d{16}")


class ScriptError(BusError):
    """A script gave no answer to a call."""


@dataclass(slots=True, eq=False)
class _ScriptCall:
    id: int
    line: bytes
    answer: asyncio.Future[Json]
    lane: "_Lane | None" = None
    sent: float = 0
    begun: bool = False


class Script:
    """A context manager: its processes end with it. Each restart runs `source`, whatever the file holds by then."""

    def __init__(self, path: Path, source: bytes) -> None:
        self.path = path
        self.greeting = json.dumps(source.decode("latin-1")).encode() + b"\n"
        self.lanes: set[_Lane] = set()
        self.current: _Lane | None = None
        """Where new calls go. Any other lane ends with its last call."""
        self._ids = count(1)
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        for lane in list(self.lanes):
            self.fail(lane.close(), "was stopped")

    async def start(self) -> str | None:
        """Waits until the script is loaded. Returns what is wrong with it, if anything."""
        try:
            self.current = _Lane(self)
            return await asyncio.wait_for(asyncio.shield(self.current.loaded), LOAD_SECONDS)
        except TimeoutError:
            return f"did not load within {LOAD_SECONDS} s"
        except OSError as error:
            return _cannot_start(error)

    async def call(self, arguments: list[Any]) -> Json:
        """`{valid, error, suggestion}`. Raises ScriptError. Cancel it to give up."""
        number, body = next(self._ids), to_json(arguments)
        big = to_json(list(_big_integers(arguments, ()))) if _MANY_DIGITS.search(body) else b"[]"
        call = _ScriptCall(number, b"[%d,%b,%b]\n" % (number, body, big), asyncio.get_running_loop().create_future())
        self.place([call])
        try:
            answer = await call.answer
        except asyncio.CancelledError:
            if call.lane:
                call.lane.review()
            raise
        if "failure" in answer:
            raise ScriptError(f"{self.path.name} {answer['failure']}")
        return answer

    def place(self, calls: list[_ScriptCall], *, apart: bool = False) -> None:
        """Sends calls to the current lane, which is started if need be, or `apart` to a lane of their own."""
        if self._closed:
            return self.fail(calls, "was stopped")
        try:
            lane = _Lane(self) if apart or self.current is None else self.current
        except OSError as error:
            return self.fail(calls, _cannot_start(error))
        if not apart:
            self.current = lane
        for call in calls:
            lane.send(call)
        return None

    def fail(self, calls: list[_ScriptCall], cause: str) -> None:
        for call in _wanted(calls):
            call.answer.set_result({"failure": cause})


class _Lane:
    """A process, and the calls that it has not answered, in the order sent."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._loop = asyncio.get_running_loop()
        self._calls: dict[int, _ScriptCall] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._pinged_at: float | None = None
        self.loaded: asyncio.Future[str | None] = self._loop.create_future()
        self._process = Process(script.path, self._on_message, self._on_exit)
        self._process.send(script.greeting)
        script.lanes.add(self)

    def send(self, call: _ScriptCall) -> None:
        call.lane, call.sent, call.begun = self, monotonic(), False
        self._calls[call.id] = call
        self._process.send(call.line)
        if len(self._calls) > 1:  # a call alone holds nobody up, and its budget will end it
            self._watch()

    def review(self) -> None:
        """Replaces a process that keeps a call that was given up on, and ends one that nobody needs."""
        if self not in self._script.lanes:
            return
        overdue = monotonic() - PATIENCE
        given_up = [call for call in self._calls.values() if call.answer.done()]
        # A process that is still loading has not stalled, and one that replaced it would be no quicker.
        patience = 0 if self.loaded.done() else LOAD_SECONDS
        if any(call.sent < overdue - patience for call in given_up):
            self._retire()
        if self is not self._script.current and len(given_up) == len(self._calls):
            self.close()
        elif given_up or len(self._calls) > 1:
            self._watch()

    def close(self) -> list[_ScriptCall]:
        """Returns the calls left without an answer."""
        self._process.kill()
        if self._timer:
            self._timer.cancel()
        self._script.lanes.discard(self)
        if self is self._script.current:
            self._script.current = None
        return list(self._calls.values())

    def _retire(self) -> None:
        if self is self._script.current:
            self._script.current = None
            self._script.place([])

    def _watch(self) -> None:
        if self._timer is None:
            self._timer = self._loop.call_later(PATIENCE, self._tick)

    def _tick(self) -> None:
        self._timer = None
        if self.loaded.done() and len(self._calls) > 1:
            if self._pinged_at is None:
                self._pinged_at = monotonic()
                self._process.send(b"[]\n")
            elif len(self._script.lanes) < MAX_PROCESSES:
                self._on_stall(monotonic() - self._pinged_at)
        self.review()

    def _on_message(self, message: list[Any]) -> None:
        self._pinged_at = None
        match message:
            case [0, {"failure": cause}]:
                self._on_exit(cause)
            case [0, _]:
                self.loaded.set_result(None)
            case [number, answer] if call := self._calls.pop(number, None):
                if not call.answer.done():
                    call.answer.set_result(answer)
                if self is not self._script.current:
                    self.review()
            case [number] if number in self._calls:
                self._calls[number].begun = True

    def _on_stall(self, silent_s: float) -> None:
        self._retire()
        if silent_s < SILENCE:  # a busy process would still run the calls that were taken from it
            return
        started = self._move_unstarted()
        if len(started) > 1:  # one alone keeps its process: it may only be slow
            self.close()
            self._run_apart(started)

    def _on_exit(self, cause: str) -> None:
        calls = self.close()
        if not self.loaded.done():
            self.loaded.set_result(cause)
            self._script.fail(calls, cause)
        elif calls:  # with none, the next call restarts it: a script that exits by itself must not loop
            started = self._move_unstarted()
            if len(started) > 1:
                self._run_apart(started)
            else:
                self._script.fail(started, cause)

    def _move_unstarted(self) -> list[_ScriptCall]:
        """Returns the rest: the calls that have begun, and the first that has not said so, which may be running."""
        unstarted = [call for call in self._calls.values() if not call.begun][1:]
        for call in unstarted:
            del self._calls[call.id]
        self._script.place(_wanted(unstarted))
        return list(self._calls.values())

    def _run_apart(self, started: list[_ScriptCall]) -> None:
        wanted = _wanted(started)
        for half in filter(None, (wanted[::2], wanted[1::2])):
            self._script.place(half, apart=True)


def _wanted(calls: list[_ScriptCall]) -> list[_ScriptCall]:
    return [call for call in calls if not call.answer.done()]


def _cannot_start(error: OSError) -> str:
    missing_node = isinstance(error, FileNotFoundError) and error.filename == "node"
    return "needs Node.js: install it, so that `node` is on PATH" if missing_node else f"cannot start: {error.strerror}"


def _big_integers(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """The place and digits of each integer that a JavaScript number would round."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _big_integers(item, (*path, key))
    elif isinstance(value, int) and abs(value) >= 2**53:
        yield path, str(value)
