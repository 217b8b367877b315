"""One emitted event: what came in and, once it is decided, what the log and the traces read."""

import asyncio
from collections.abc import Sequence
from math import inf
from typing import Literal, NamedTuple

from bus_middleware.coordinator.traces import Trace
from bus_middleware.engine.decision import Decision
from bus_middleware.engine.plan import Handler, Plan
from bus_middleware.engine.ruling import Ruling
from bus_middleware.hooks.catalog import Hook
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import Resolution
from bus_middleware.hooks.verdict import FAILURES, Verdict

Stage = Literal["accepted", "deciding", "decided", "unchecked"]
"""`accepted` leads to any other, and `deciding` to one of the last two, which are final.

An `unchecked` event was ended by an outage or a limit, and not by its handlers.
"""

_NO_VERDICT_YET = Verdict("", "", "block", "This event has not been decided.", {}, [], [])


class Delivery(NamedTuple):
    """Narrows an emission to one plugin, for an observed event or an approval's resolution."""

    plugin: str
    handlers: frozenset[str] | None = None
    """None for all of them."""
    replica: str | None = None
    """The one to try first."""
    resolution: Resolution | None = None


class Emission:
    def __init__(
        self,
        event_id: str,
        hook: Hook,
        tool: str | None,
        event: bytes,
        ctx: bytes,
        now_ms: int,
        started: float,
        delivery: Delivery | None = None,
    ) -> None:
        self.id, self.hook, self.tool, self.delivery = event_id, hook, tool, delivery
        self.event, self.ctx = event, ctx
        """msgpack, as the host sent them; an empty map if past a limit. `decision.event` has the rewrites."""
        self.is_whole = True
        """False for an event that was malformed or past a limit, and so was never taken in."""
        self.now_ms = now_ms
        """The event's own time, since 1970."""
        self.started, self.deadline = started, inf
        """By the coordinator's clock."""
        self.stage: Stage = "accepted"

        # From `deciding` on.
        self.plan: Plan | None = None
        self.decision: Decision | None = None
        self.done: asyncio.Future[None] | None = None
        self.trace: Trace | None = None
        self.call_ids: Sequence[str] = ()
        """Of its calls that are under way."""
        self.replicas: dict[str, str] = {}
        """By plugin: the replica that answered last."""

        # Once it is finished.
        self.verdict = _NO_VERDICT_YET
        self.askers: Sequence[tuple[Handler, Json]] = ()
        self.ms = 0.0

    @property
    def finished(self) -> bool:
        return self.stage in ("decided", "unchecked")

    def finish(self, stage: Literal["decided", "unchecked"], ruling: Ruling, now: float) -> None:
        decision = self.decision
        self.stage, self.askers, self.ms = stage, ruling.askers, (now - self.started) * 1000
        warnings, steps = (list(decision.warnings.values()), decision.steps) if decision else ([], [])
        self.verdict = Verdict(self.id, self.hook.name, ruling.outcome, ruling.reason, ruling.result, warnings, steps)
        if self.done and not self.done.done():
            self.done.set_result(None)
        if self.trace:
            failures = (step.status for step in steps if step.status in FAILURES)
            if not self.trace.end(ruling.outcome, next(failures, "outage" if stage == "unchecked" else None), self.ms):
                self.trace = None
