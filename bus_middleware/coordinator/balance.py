"""Steers calls to replicas with room, once others of their revision have begun to queue.

A queue group picks at random, so near capacity some replicas idle while others queue. An answer that did not wait
shows that its replica has a free place, and the next call takes it.
"""

from collections import deque

_CROWDED_S = 0.5
"""For how long after a call has queued its revision is steered."""


class Balance:
    def __init__(self) -> None:
        self.crowded: dict[str, tuple[float, deque[str]]] = {}
        """By revision: until when, and a replica for each free place."""

    def note(self, revision: str, replica: str, *, queued: bool, now: float) -> None:
        """Takes one answered call into account."""
        until, places = self.crowded.get(revision) or (0.0, deque(maxlen=64))
        if queued:
            self.crowded[revision] = now + _CROWDED_S, places
        elif now < until:
            places.append(replica)

    def pick(self, revision: str, now: float) -> str | None:
        """A replica, or None for the queue group."""
        until, places = self.crowded.get(revision, (0.0, None))
        if now > until:
            self.crowded.pop(revision, None)
            return None
        return places.pop() if places else None
