"""Handlers that have failed on most of their last calls, however long ago those were."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bus_middleware.coordinator.view import View
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.verdict import FAILURES
from bus_middleware.protocol.status import Problem
from bus_middleware.telemetry.metrics import Series, Tally

LAST_CALLS = 8
"""Older calls weigh less, so that about this many count."""
_OWN_FAILURES = FAILURES - {"unavailable", "denied"}  # those are problems of the whole plugin


class _Recent(NamedTuple):
    revision: str | None
    failed: float = 0
    calls: float = 0


class FailingHandlers:
    def __init__(self, view: View) -> None:
        self._view = view
        self._recent: dict[Series, _Recent] = {}

    def add(self, tallies: Iterable[tuple[Series, Tally]]) -> None:
        for series, tally in tallies:
            failed = sum(tally.statuses[kind] for kind in _OWN_FAILURES)
            calls = sum(count for status, count in tally.statuses.items() if status not in FAILURES) + failed
            if series.plugin and calls:
                old = self._of(series)
                weight = min(1, max(0, LAST_CALLS - calls) / old.calls) if old.calls else 0
                self._recent[series] = _Recent(old.revision, old.failed * weight + failed, old.calls * weight + calls)

    def _of(self, series: Series) -> _Recent:
        """A new revision starts afresh."""
        revision = self._view.plan.revisions.get(series.plugin) if self._view.plan else None
        recent = self._recent.get(series)
        return recent if recent and recent.revision == revision else _Recent(revision)

    def problems(self) -> Iterator[Problem]:
        for hook, handlers in self._view.plan.handlers.items() if self._view.plan else ():
            for handler in handlers if HOOKS[hook].kind != "observe" else ():
                recent = self._of(Series(hook, handler.plugin, handler.name))
                if recent.failed >= 2 and recent.failed > recent.calls / 2:
                    name = f"{handler.plugin}/{handler.name}"
                    meaning = "those are refused" if handler.failure_blocks else "those go on without its check"
                    text = f"{name} has failed on most of its last {hook} calls, so {meaning}"
                    remedy = f"find the error with `busmw log --hook {hook}` and `busmw log ID`, and mend it"
                    yield Problem(kind="handler-failing", subject=handler.plugin, text=text, remedy=remedy)
