"""The bucket that holds plugin state."""

from collections.abc import Callable
from typing import Any

from bus_middleware.errors import RequestError
from bus_middleware.protocol.state import KEEP_MS, MAX_TOTAL_BYTES
from bus_middleware.protocol.status import PartReport, Problem, sentence
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.storage.copies import CopiedBucket
from bus_middleware.transport.connection import NatsLink

MEASURE_S = 1
"""A limit on the bucket itself would also stop resets and removals, which are what makes room."""

_LOST = Problem(
    kind="writes-lost",
    subject="state",
    text="the store has lost its last writes of plugin state, so a limit that was used up may have room again, "
    "and calls that need state are refused",
    remedy="run `busmw accept-loss`",
)


class StateBucket(CopiedBucket):
    """After a loss of writes, it cannot be read until the operator has accepted that."""

    def __init__(self, link: NatsLink, roster: RosterKeeper) -> None:
        super().__init__(
            link, "state", lambda _: roster.change(lambda stored: stored.lose("state")), max_age_s=KEEP_MS / 1000
        )
        self._roster = roster

    async def get(self, key: str) -> tuple[Any, int]:
        found = await super().get(key)
        self._require_no_loss()
        return found

    async def update(self, key: str, change: Callable[[Any], Any]) -> tuple[Any, int]:
        self._require_no_loss()  # a write over a copy reads nothing
        return await super().update(key, change)

    async def report(self) -> PartReport:
        problems = [_LOST] if "state" in self._roster.stored.lost else []
        if self.held_bytes > MAX_TOTAL_BYTES:
            text = f"plugin state is at its limit of {MAX_TOTAL_BYTES:,} bytes"
            problems.append(
                Problem(kind="state-full", subject="state", text=text, remedy="reset or delete old sessions")
            )
        return {"stateBytes": self.held_bytes}, problems

    def _require_no_loss(self) -> None:
        if "state" in self._roster.stored.lost:
            raise RequestError(sentence(_LOST))
