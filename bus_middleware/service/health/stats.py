"""The last minutes of the whole bus. Each second, every service tells the others what it counted."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from bus_middleware.coordinator.view import View
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.verdict import FAILURES
from bus_middleware.protocol.operations import SHARE_COUNTS, STATS
from bus_middleware.protocol.stats import HISTORY_S, STEP_S, Counted, Plot, Row, Stats, StatsQuery
from bus_middleware.protocol.status import PartReport
from bus_middleware.protocol.wire import Empty
from bus_middleware.service.health.failing import FailingHandlers
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.telemetry.metrics import UNCHECKED, Metrics, Series, Tallies, Tally
from bus_middleware.transport.answering import answers
from bus_middleware.transport.link import Link

MAX_PLOTS = 100
_TOTAL = Series("")


def _refusals(tally: Tally) -> int:
    return tally.statuses["block"] + tally.statuses["cancel"] + tally.other_refusals


def _is_observed(hook: str) -> bool:
    return hook in HOOKS and HOOKS[hook].kind == "observe"


def _failures(tally: Tally) -> int:
    """For a hook, its handlers' failures and the events that reached no handler."""
    return sum(tally.statuses[kind] for kind in (*FAILURES, UNCHECKED))


class History:
    def __init__(self, now: float) -> None:
        self._started = now
        self._steps: defaultdict[int, Tallies] = defaultdict(Tallies)

    def add(self, tallies: Iterable[tuple[Series, Tally]], now: float) -> None:
        number = self._step(now)
        step = self._steps[number]
        for series, tally in tallies:
            if _is_observed(series.hook) and not series.plugin:
                tally = replace(tally, bins=Counter())  # nothing was decided, so nothing took any time
            step[series].add(tally)
            if series.plugin:
                tally = Tally(statuses=Counter({s: n for s, n in tally.statuses.items() if s in FAILURES}))
                step[Series(series.hook)].add(tally)
            if not _is_observed(series.hook):
                step[_TOTAL].add(tally)
        for old in [n for n in self._steps if not 0 <= number - n <= HISTORY_S // STEP_S]:
            del self._steps[old]

    def report(self, query: StatsQuery, idle: Iterable[Series], in_flight: int, now: float) -> Stats:
        """`idle` are listed even if they have done nothing."""
        window_s, last = query.get("windowS", 60), self._step(now)
        window, latest = self._sum(last - window_s // STEP_S, last), self._sum(last - 1, last)
        latest_s = max(1, now - max(self._started, (last - 1) * STEP_S))
        known = {_TOTAL, *idle, *(series for step in self._steps.values() for series in step)}
        rows: dict[Series, Row] = {}
        for series in sorted(known, key=lambda series: (-window[series].count, series)):
            tally = window[series]
            names = cast(Row, {key: name for key, name in series._asdict().items() if name})
            rows[series] = names | Row(
                rate=round(latest[series].count / latest_s, 2),
                count=tally.count,
                p50=tally.quantile(0.5),
                p99=tally.quantile(0.99),
                refusals=_refusals(tally),
                failures=_failures(tally),
                statuses=dict(+tally.statuses),
            )
            if query.get("history", True) and (not series.plugin or len(rows) <= MAX_PLOTS):
                rows[series]["history"] = self._plot(series, last)
        return Stats(
            windowS=window_s,
            stepS=STEP_S,
            historyEnd=last * STEP_S * 1000,
            inFlight=in_flight,
            total=rows.pop(_TOTAL),
            hooks=[row for series, row in rows.items() if not series.plugin],
            handlers=[row for series, row in rows.items() if series.plugin],
        )

    def _step(self, now: float) -> int:
        """Counts come just after the second that they cover."""
        return int((now - 0.5) // STEP_S)

    def _sum(self, first: int, last: int) -> Tallies:
        tallies = Tallies()
        for number, step in self._steps.items():
            if first <= number <= last:
                tallies.add(step.items())
        return tallies

    def _plot(self, series: Series, end: int) -> Plot:
        nothing = Tally()
        steps = [self._steps.get(number) for number in range(end - HISTORY_S // STEP_S, end)]
        tallies = [step.get(series, nothing) if step else nothing for step in steps]
        return Plot(
            rate=[tally.count / STEP_S for tally in tallies],
            p50=[tally.quantile(0.5) for tally in tallies],
            p99=[tally.quantile(0.99) for tally in tallies],
            refusals=[_refusals(tally) for tally in tallies],
            failures=[_failures(tally) for tally in tallies],
        )


class Statistics:
    def __init__(self, service_id: str, link: Link, metrics: Metrics, view: View, roster: RosterKeeper) -> None:
        self._service_id, self._link, self._metrics, self._view, self._roster = service_id, link, metrics, view, roster
        self._history = History(time.time())
        self._failing = FailingHandlers(view)

    async def share_on_the_second(self) -> None:
        await asyncio.sleep(1.01 - time.time() % 1)
        self._share()

    @answers(STATS)
    async def report(self, query: StatsQuery) -> Stats:
        self._share()
        by_hook = self._view.plan.handlers if self._view.plan else {}
        idle = [Series(hook, h.plugin, h.name) for hook, handlers in by_hook.items() for h in handlers]
        return self._history.report(query, idle, self._roster.in_flight, time.time())

    async def report_failing(self) -> PartReport:
        self._share()
        return {}, list(self._failing.problems())

    @answers(SHARE_COUNTS)
    async def add_others(self, counted: Counted) -> Empty:
        if counted["service"] != self._service_id:
            tallies = [
                (Series(*series), Tally(buckets, ms, Counter(counts), most))
                for series, buckets, ms, counts, most in counted["tallies"]
            ]
            for (_, tally), (bins, other_refusals) in zip(tallies, counted.get("details", ()), strict=False):
                tally.bins, tally.other_refusals = Counter(dict(bins)), other_refusals
            self._history.add(tallies, time.time())
            self._failing.add(tallies)
        return {}

    def _share(self) -> None:
        recent = self._metrics.take_recent()
        self._history.add(recent.items(), time.time())
        self._failing.add(recent.items())
        if recent:
            tallies = [[series, t.buckets, t.sum_ms, t.statuses, t.max_ms] for series, t in recent.items()]
            details = [[list(t.bins.items()), t.other_refusals] for t in recent.values()]
            self._link.announce(SHARE_COUNTS, Counted(service=self._service_id, tallies=tallies, details=details))
