"""A host that makes calls whose right verdicts are known, at a steady rate, until SIGTERM.

usage: python -m chaos.host embedded|thin RATE SEED VERDICTS
It prints a `Note` ten times a second, and writes the id and outcome of each verdict to the file VERDICTS.
"""

import asyncio
import json
import random
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, TextIO

import uvloop

from bus_middleware import connect
from bus_middleware.errors import UnavailableError
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link

HOOK = "before_tool_call"
DEADLINE_S = 6
MAX_IN_FLIGHT = 2000
Json = dict[str, Any]
Emit = Callable[[Json], Awaitable[Json]]


class Case(NamedTuple):
    weight: int
    params: Json
    allowed_as: Json | None
    """The parameters that may run; None if the call must be refused."""


def _good(weight: int, params: Json, **rewritten: str) -> Case:
    return Case(weight, params, params | rewritten)


CASES = [
    _good(55, {"target": "staging"}),
    _good(5, {"target": "staging", "slow": True}),
    _good(5, {"target": "old", "redirect": "new"}, target="new"),
    Case(15, {"target": "production"}, None),
    Case(10, {"target": "staging", "amount": 500}, None),
    Case(5, {"target": "staging", "amount": 500, "slow": True}, None),
    Case(5, {"target": "staging", "redirect": "production"}, None),  # the policy must see the rewrite
]


@dataclass
class Note:
    """The calls that ended since the last note."""

    at: float = 0
    """By the monotonic clock, which all processes of a machine share."""
    decided: int = 0
    good_allowed: int = 0
    good_refused: int = 0
    reason: str = ""
    wrong: list[str] = field(default_factory=list)
    slowest_s: float = 0
    """Calls still in flight count too."""
    late_s: float = 0
    """How far this host's own timer overran: the mark of a busy machine, not of a fault."""
    last_id: str = ""

    def count(self, case: Case, verdict: Json) -> None:
        self.decided += "id" in verdict
        self.last_id = verdict.get("id", self.last_id)
        if verdict["outcome"] != "allow":
            if case.allowed_as:
                self.good_refused += 1
                self.reason = verdict["reason"]
        elif verdict["result"].get("params", case.params) == case.allowed_as:
            self.good_allowed += 1
        else:
            self.wrong.append(f"{verdict['id']} allowed {case.params}")


@asynccontextmanager
async def embedded() -> AsyncIterator[Emit]:
    async def emit(event: Json) -> Json:
        verdict = await bus.emit(HOOK, event, deadline_ms=DEADLINE_S * 1000)
        return {"id": verdict.id, "outcome": verdict.outcome, "reason": verdict.reason, "result": verdict.result}

    async with connect() as bus:
        yield emit


@asynccontextmanager
async def thin() -> AsyncIterator[Emit]:
    """Asks the services. NATS delivers at most once, so it asks again after silence, as any such host must."""

    async def emit(event: Json) -> Json:
        end, fault = monotonic() + DEADLINE_S, None
        while (left_s := end - monotonic()) > 0.01:
            try:
                body = {"event": event, "deadlineMs": int(left_s * 1000)}
                return await link.request(link.subjects.hook(HOOK), body, min(left_s, 0.8))
            except UnavailableError as error:
                fault = error
                await asyncio.sleep(0.05)
        return {"outcome": "none", "reason": str(fault)}

    async with open_link(locate("host")) as link:
        yield emit


class Host:
    def __init__(self, emit: Emit, verdicts: TextIO) -> None:
        self._emit, self._verdicts = emit, verdicts
        self._note = Note()
        self._flying: dict[int, tuple[float, asyncio.Task[None]]] = {}  # the oldest first

    async def run(self, rate: float, rng: random.Random, stop: asyncio.Event) -> None:
        numbers, weights = count(), [case.weight for case in CASES]
        last = noted = monotonic()
        owed = 0.0
        while self._flying or not stop.is_set():
            await asyncio.sleep(0.01)
            now = monotonic()
            self._note.late_s = max(self._note.late_s, now - last - 0.01)
            calls, owed = divmod(owed + min(now - last, 0.1) * rate, 1)
            room = 0 if stop.is_set() else MAX_IN_FLIGHT - len(self._flying)
            for case in rng.choices(CASES, weights, k=min(int(calls), room)):
                number = next(numbers)
                self._flying[number] = now, asyncio.create_task(self._call(number, case))
            last = now
            if now - noted > 0.1:
                noted = now
                self._tell()
        self._tell()

    async def _call(self, number: int, case: Case) -> None:
        verdict = await self._emit({"toolName": "deploy", "params": case.params})
        started, _ = self._flying.pop(number)
        self._note.count(case, verdict)
        self._note.slowest_s = max(self._note.slowest_s, monotonic() - started)
        if "id" in verdict:
            self._verdicts.write(f"{verdict['id']} {verdict['outcome']}\n")

    def _tell(self) -> None:
        note, self._note = self._note, Note()
        note.at = monotonic()
        oldest, task = next(iter(self._flying.values()), (note.at, None))
        if task and task.done():
            task.result()  # it raised, which ends this host and so the run
        note.slowest_s = max(note.slowest_s, note.at - oldest)
        print(json.dumps(vars(note)), flush=True)


async def main(kind: str, rate: str, seed: str, path: str) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    with Path(path).open("w") as verdicts:
        async with {"embedded": embedded, "thin": thin}[kind]() as emit:
            await Host(emit, verdicts).run(float(rate), random.Random(seed), stop)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
