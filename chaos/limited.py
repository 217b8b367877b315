"""A host that calls the tools which the policy limits, faster than it allows, all through a run."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from threading import Thread
from time import monotonic

from pydantic import TypeAdapter

from bus_middleware import connect
from bus_middleware.cli.common import run
from bus_middleware.coordinator.bus import Bus
from bus_middleware.validators.documents import read_document
from bus_middleware.validators.units import Duration
from chaos.host import HOOK
from chaos.windows import Call, Limit
from tests.support import until

PAUSE_S = 0.15
"""Between two calls of one tool."""
CALLS_AN_AGENT = 40


def read_limits(policy: Path) -> list[Limit]:
    """Each must have one tool, and count by agent."""
    entries = [entry for entry in read_document(policy)["validators"].values() if entry["use"] == "limit"]
    duration = TypeAdapter(Duration).validate_python
    return [Limit(*e["tools"], e["with"]["calls"], duration(e["with"]["per"]).total_seconds()) for e in entries]


class LimitedHost(Thread):
    def __init__(self, policy: Path, seed: int) -> None:
        super().__init__(daemon=True)
        self.calls: list[Call] = []
        """As they ended."""
        self.losses: list[float] = []
        """When the operator accepted that counts were lost."""
        self.stopping = False
        self._limits, self._rng = read_limits(policy), Random(seed)
        self._is_paused = False
        self._begun = 0

    def is_served(self, since: float) -> bool:
        """Whether a call that began since then was counted, and the last few were decided."""
        last = [call for call in self.calls[-4:] if call.start > since and call.outcome != "failed"]
        is_counting = any(call.outcome == "allowed" and call.start > since for call in self.calls[-100:])
        return is_counting and len(last) == 4

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No call is under way in the block."""
        self._is_paused = True
        until(lambda: self._begun == len(self.calls), "the calls under a limit to end")
        yield
        self._is_paused = False

    def run(self) -> None:
        run(self._run())

    async def _run(self) -> None:
        async with connect() as bus, asyncio.TaskGroup() as tasks:
            while not self.stopping:
                for limit in () if self._is_paused else self._limits:
                    self._begun += 1
                    tasks.create_task(self._call(bus, limit, self._pick_agent()))
                await asyncio.sleep(PAUSE_S)

    def _pick_agent(self) -> str:
        """Mostly the newest. The earlier ones come back, to find their counts as they left them."""
        newest = len(self.calls) // (CALLS_AN_AGENT * len(self._limits))
        return f"agent-{self._rng.choice([newest, newest, newest, max(newest - 1, 0), self._rng.randint(0, newest)])}"

    async def _call(self, bus: Bus, limit: Limit, agent: str) -> None:
        start = monotonic()
        verdict = await bus.emit(HOOK, {"toolName": limit.tool, "params": {"target": "staging"}}, {"agentId": agent})
        reason = verdict.reason or ""
        outcome = "allowed" if verdict.outcome == "allow" else "at limit" if "is reached" in reason else "failed"
        self.calls.append(Call(limit, agent, start, monotonic(), outcome, reason))
