"""A sliding window over events, each counted once. No I/O, no clock."""

from itertools import takewhile
from typing import Any, NamedTuple

Hits = list[list[Any]]
"""[event id, time in ms, streak label], in order of arrival."""

_SPARE = 32
"""Kept beyond a streak, so that it is whole again when the calls that broke it are taken back."""


class Window(NamedTuple):
    most: int
    span_ms: int
    streak: str | None = None

    def add(self, stored: Hits | None, event_id: str, now: int, clock: int) -> tuple[Hits | None, int]:
        """The new hits and 0; or, if the window is full, the milliseconds until it has room.

        Hits expire by the earlier of `now` and `clock`, so that an event dated in the future erases none.
        """
        hit, hits = [event_id, now, self.streak], stored or []
        if hit in hits:
            return stored, 0
        others = [each for each in hits if each[1] > min(now, clock) - self.span_ms and each[0] != event_id]
        alike = takewhile(lambda each: each[2] == self.streak, reversed(others))
        times = [at for _, at, _ in alike if abs(at - now) < self.span_ms]
        if len(times) >= self.most:
            return without(stored, event_id), sorted(times)[-self.most] + self.span_ms - now
        return [*others, hit][-self.most - _SPARE :], 0


def without(hits: Hits | None, event_id: str) -> Hits | None:
    kept = [hit for hit in hits or () if hit[0] != event_id]
    return hits if len(kept) == len(hits or ()) else kept
