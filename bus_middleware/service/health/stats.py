"""The `stats` verb: the last minutes of the whole bus. Each second, every service tells the others what it counted."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Annotated, NotRequired, cast

from pydantic import Field
from typing_extensions import TypedDict

from bus_middleware.engine.plan import Plan
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import FAILURES
from bus_middleware.protocol import wire
from bus_middleware.runtime.retrying import repeat
from bus_middleware.service.health.metrics import read_metrics
from bus_middleware.telemetry.export import exporter
from bus_middleware.telemetry.metrics import UNCHECKED, Series, Tallies, Tally

if TYPE_CHECKING:
    from bus_middleware.service.app import Service

STEP_S = 5
HISTORY_S = 300
MAX_PLOTS = 100
_TOTAL = Series("")


class StatsQuery(TypedDict, total=False):
    windowS: Annotated[int, Field(ge=STEP_S, le=HISTORY_S, description="The seconds to sum over; 60 by default.")]
    history: Annotated[bool, Field(description="Whether to include the history; true by default.")]


class Plot(TypedDict):
    """One value for each step, oldest first; the last step ends at `historyEnd`."""

    rate: list[float]
    p50: list[float | None]
    p99: list[float | None]
    refusals: list[int]
    failures: list[int]


class Row(TypedDict):
    """`rate` is per second, over the last few seconds. The rest covers the window; times are in milliseconds."""

    hook: NotRequired[str]
    plugin: NotRequired[str]
    handler: NotRequired[str]
    rate: float
    count: int
    p50: float | None
    p99: float | None
    refusals: int
    failures: int
    statuses: dict[str, int]
    history: NotRequired[Plot]


class Stats(TypedDict):
    windowS: int
    stepS: int
    historyEnd: int
    inFlight: int
    total: Row
    hooks: list[Row]
    handlers: list[Row]


def _refusals(tally: Tally) -> int:
    return tally.statuses["block"] + tally.statuses["cancel"]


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
            step[series].add(tally)
            if series.plugin:
                tally = Tally(statuses=Counter({s: n for s, n in tally.statuses.items() if s in FAILURES}))
                step[Series(series.hook)].add(tally)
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
            if query.get("history", True) and (series == _TOTAL or len(rows) <= MAX_PLOTS):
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


def _handlers(plan: Plan | None) -> list[Series]:
    return [Series(hook, h.plugin, h.name) for hook, all_ in plan.handlers.items() for h in all_] if plan else []


@asynccontextmanager
async def run(service: "Service") -> AsyncIterator[None]:
    link, history = service.link, History(time.time())
    subject = link.subjects.service("counted")

    def share() -> None:
        recent = service.metrics.take_recent()
        history.add(recent.items(), time.time())
        if recent:
            tallies = [[series, t.buckets, t.sum_ms, t.statuses, t.max_ms] for series, t in recent.items()]
            link.notify(subject, {"service": service.id, "tallies": tallies})

    async def share_on_the_second() -> None:
        await asyncio.sleep(1.01 - time.time() % 1)
        share()

    async def hear(_: str, body: Json) -> None:
        if body["service"] != service.id:
            tallies = [
                (Series(*s), Tally(buckets, ms, Counter(counts), most))
                for s, buckets, ms, counts, most in body["tallies"]
            ]
            history.add(tallies, time.time())

    async def stats(body: Json) -> Json:
        query = wire.validate(StatsQuery, body)
        share()
        idle = _handlers(service.bus.coordinator.view.plan)
        return dict(history.report(query, idle, service.roster.in_flight, time.time()))

    service.listeners.append(service.metrics.count)
    await link.respond(subject, hear, queue="")
    await service.offer("stats", stats)
    async with AsyncExitStack() as stack:
        stack.callback(link.spawn(repeat(share_on_the_second, 0)).cancel)
        if chosen := exporter("metrics"):
            from bus_middleware.telemetry.metric_export import exporting

            await stack.enter_async_context(exporting(lambda: read_metrics(service), chosen))
        yield
