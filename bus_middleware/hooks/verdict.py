"""What a host is told."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

from bus_middleware.hooks.model import Json

Outcome = Literal["allow", "block", "cancel", "ask", "handled"]
FailureKind = Literal["timeout", "error", "malformed", "overloaded", "unavailable", "denied", "limit"]
Status = Literal[
    "pass", "result", "rewrite", "superseded", "block", "cancel", "ask", "handled", "warn", "log", FailureKind
]
FAILURES = frozenset(get_args(FailureKind))


class Step(NamedTuple):
    """One answer of one handler. A handler that was asked again has several."""

    plugin: str
    handler: str
    tier: int
    status: Status
    ms: float
    """Time in the handler as its worker measured it or, with no answer, how long it was waited for."""
    end_ms: float
    """When the answer reached the coordinator, counted from the start of the event."""
    detail: str | None = None

    def to_json(self) -> Json:
        plugin, handler, tier, status, ms, end_ms, detail = self
        ms, end_ms = round(ms * 1000) / 1000, round(end_ms * 1000) / 1000  # `round(ms, 3)` takes five times as long
        step = {"plugin": plugin, "handler": handler, "tier": tier, "status": status, "ms": ms, "endMs": end_ms}
        return step if detail is None else step | {"detail": detail}

    @classmethod
    def from_json(cls, step: Json) -> Self:
        fields: list[Any] = [step[key] for key in ("plugin", "handler", "tier", "status", "ms", "endMs")]
        return cls._make([*fields, step.get("detail")])


@dataclass(slots=True)
class Verdict:
    id: str
    hook: str
    outcome: Outcome
    reason: str | None
    result: Json
    """The merged result in OpenClaw's shape. It has the whole final `params` only if they changed."""
    warnings: list[str]
    steps: list[Step]
    approval: Json | None = None

    @property
    def allowed(self) -> bool:
        return self.outcome == "allow"

    def __bool__(self) -> bool:
        """So that `if verdict:` cannot let a refused call through."""
        return self.allowed

    def to_json(self) -> Json:
        verdict = {
            "id": self.id,
            "hook": self.hook,
            "outcome": self.outcome,
            "reason": self.reason,
            "result": self.result,
            "warnings": self.warnings,
            "steps": [step.to_json() for step in self.steps],
        }
        return verdict if self.approval is None else verdict | {"approval": self.approval}

    @classmethod
    def from_json(cls, verdict: Json) -> Self:
        steps = [Step.from_json(step) for step in verdict["steps"]]
        return cls(**{key: verdict.get(key) for key in cls.__match_args__} | {"steps": steps})  # type: ignore[arg-type]
