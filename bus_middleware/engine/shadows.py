"""What shadow handlers are asked once an event has its ruling, and where their answers go among its steps.

Each is asked what it would have been asked if it enforced: nothing if the event ended above its tier, else the value
that reached its tier, and then the final value if that is another.
"""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from bus_middleware.engine.decision import Decision
from bus_middleware.engine.plan import Handler, Route
from bus_middleware.hooks.verdict import Step


class ShadowQuestion(NamedTuple):
    route: Route
    """One plugin's handlers, which run together: none can stop another."""
    event: bytes
    is_recheck: bool


def questions(decision: Decision) -> list[ShadowQuestion]:
    ended_early = _ended_early(decision)
    lowest = min(step.tier for step in decision.steps) if ended_early else -inf
    groups: dict[tuple[bool, str, bytes], list[Handler]] = {}
    for handler in decision.whole.shadows:
        if handler.tier >= lowest:
            event = decision.event_at(handler.tier)
            groups.setdefault((False, handler.plugin, event), []).append(handler)
            if event is not decision.event and not ended_early:
                groups.setdefault((True, handler.plugin, decision.event), []).append(handler)
    return [
        ShadowQuestion(decision.whole.together(tuple(handlers)), event, is_recheck)
        for (is_recheck, _, event), handlers in groups.items()
    ]


def merged_steps(decision: Decision, answered: Iterable[tuple[ShadowQuestion, list[Step]]]) -> list[Step]:
    """A shadow's step follows the others of its tier. The step that ended an event stays the last."""
    first: list[Step] = []
    rechecks: list[Step] = []
    for question, steps in answered:
        (rechecks if question.is_recheck else first).extend(steps)
    first.sort(key=lambda step: (-step.tier, step.plugin))
    first.reverse()
    merged: list[Step] = []
    for step in decision.steps:
        while first and first[-1].tier > step.tier:
            merged.append(first.pop())
        merged.append(step)
    ending = [merged.pop()] if _ended_early(decision) else []
    return [*merged, *reversed(first), *rechecks, *ending]


def _ended_early(decision: Decision) -> bool:
    assert decision.ruling
    return decision.ruling.outcome not in ("allow", "ask") and decision.hook.kind != "evaluate"
