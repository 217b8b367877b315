"""One emitted event: what came in and, once it is decided, the record that the log and the traces read."""

import asyncio
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from bus_middleware.coordinator.flight import Flight
from bus_middleware.engine.decision import Decision
from bus_middleware.engine.plan import Plan
from bus_middleware.engine.ruling import Ruling
from bus_middleware.hooks.catalog import Hook
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import FAILURES, Verdict

if TYPE_CHECKING:
    from bus_middleware.telemetry.spans import Trace


class Emission:
    verdict: Verdict
    ruling: Ruling
    ms: float
    """From the start to the ruling."""
    done: asyncio.Future[None] | None = None
    decision: Decision | None = None
    plan: Plan | None = None
    tool: str | None = None
    trace: "Trace | None" = None
    deadline = inf
    unchecked = False
    """Finished by an outage or a limit, and not by its handlers."""
    extra: Json | None = None
    """More fields for each of its calls."""
    prefer: str | None = None
    """A replica to try first."""
    only: tuple[str, frozenset[str] | None] | None = None
    """Narrows it to one plugin and, if they are named, to some of its handlers."""

    def __init__(self, event_id: str, hook: Hook, event: bytes, ctx: bytes, now_ms: int) -> None:
        self.id = event_id
        self.hook = hook
        self.event = event
        """msgpack, as the host sent it; an empty map if it was past a limit. `decision.event` has the rewrites."""
        self.ctx = ctx
        self.now_ms = now_ms
        self.started = monotonic()
        self.flights: list[Flight] = []
        self.replicas: dict[str, str] = {}
        """By plugin: the replica that answered last."""

    @property
    def trace_id(self) -> str | None:
        return self.trace.id if self.trace else None

    def left_s(self) -> float | None:
        """Until the host's deadline; None if it set none."""
        return None if self.deadline == inf else self.deadline - monotonic()

    def finish(self, ruling: Ruling) -> None:
        decision = self.decision
        self.ruling = ruling
        self.ms = (monotonic() - self.started) * 1000
        warnings, steps = (list(decision.warnings.values()), decision.steps) if decision else ([], [])
        self.verdict = Verdict(self.id, self.hook.name, ruling.outcome, ruling.reason, ruling.result, warnings, steps)
        if self.trace:
            failures = (step.status for step in steps if step.status in FAILURES)
            self.trace.end(ruling.outcome, next(failures, "outage" if self.unchecked else None))
        if self.done and not self.done.done():
            self.done.set_result(None)
