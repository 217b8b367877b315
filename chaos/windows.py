"""What `limit` promises, checked from the verdicts alone. A call is counted at some time between its start and end."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from bus_middleware.runtime.retrying import SILENCE_S

ROUNDING_S = 0.01
"""The bus counts in whole milliseconds, and by another clock."""


class Limit(NamedTuple):
    tool: str
    most: int
    per_s: float


@dataclass(frozen=True)
class Call:
    limit: Limit
    agent: str
    start: float
    end: float
    outcome: Literal["allowed", "at limit", "failed"]
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.limit.tool} by {self.agent}, after {self.end - self.start:.1f} s: {self.reason or self.outcome}"

    @property
    def may_hold_a_place(self) -> bool:
        """A refused call does, until it is taken back, if its count's reply was lost or its request was repeated."""
        return self.outcome != "at limit" or self.end - self.start > SILENCE_S


def over_limit(calls: list[Call], losses: list[float]) -> Iterator[Call]:
    """The allowed calls that surely share a window with too many earlier ones. Counts start over at `losses`."""
    for group in _by_count([call for call in calls if call.outcome == "allowed"]):
        for number, call in enumerate(group):
            opens = max([call.end - call.limit.per_s + ROUNDING_S, *losses[: bisect(losses, call.end)]])
            if sum(other.start > opens for other in group[: number + 1]) > call.limit.most:
                yield call


def refused_with_room(calls: list[Call]) -> Iterator[Call]:
    """The calls that were told of a limit which too few others can have used up."""
    for group in _by_count(calls):
        holders = [call for call in group if call.may_hold_a_place]
        for call in (call for call in group if call.outcome == "at limit"):
            opens = call.start - call.limit.per_s - ROUNDING_S
            others = sum(other is not call and other.end > opens and other.start < call.end for other in holders)
            if others < call.limit.most:
                yield call


def _by_count(calls: list[Call]) -> list[list[Call]]:
    """Each group is in the order in which its calls ended."""
    groups = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.end):
        groups[call.limit, call.agent].append(call)
    return list(groups.values())
