"""Every metric of the service: the counts from its records, and gauges from its status."""

import asyncio
from contextlib import suppress
from typing import get_args

from bus_middleware.hooks.verdict import FAILURES, Outcome
from bus_middleware.protocol.status import BusStatus, Figures, ProblemKind
from bus_middleware.service.health.status import StatusReporter
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.telemetry.metrics import UNCHECKED, Family, Metrics, Series, Tallies
from bus_middleware.transport.link import Link

STATUS_S = 2
"""With the store away a status is slow, and that is when the other metrics matter most."""


async def read_metrics(link: Link, metrics: Metrics, roster: RosterKeeper, reporter: StatusReporter) -> list[Family]:
    status = None
    with suppress(TimeoutError):
        status = await asyncio.wait_for(reporter.status({}), STATUS_S)
    return [*_counted(metrics.totals()), *_observed(status, int(link.down_since is None), roster.in_flight)]


def _counted(totals: Tallies) -> list[Family]:
    """Outcomes and failures are there from zero, since a counter's first value is no increase to an alert."""
    hooks = {(series.hook,): tally for series, tally in totals.items() if not series.plugin}
    handlers = {series: tally for series, tally in totals.items() if series.plugin}
    labels = Series._fields
    outcomes = {(*hook, o): tally.statuses[o] for hook, tally in hooks.items() for o in get_args(Outcome)}
    unchecked = {hook: tally.statuses[UNCHECKED] for hook, tally in hooks.items()}
    failures = {(*h, kind): tally.statuses[kind] for h, tally in handlers.items() for kind in sorted(FAILURES)}
    answers = {(*h, s): n for h, tally in handlers.items() for s, n in tally.statuses.items() if s not in FAILURES}
    return [
        Family("busmw.hook.duration", "histogram", "Time from an event to its verdict.", ("hook",), hooks),
        Family("busmw.handler.duration", "histogram", "Time in a handler.", labels, handlers),
        Family("busmw.decisions", "counter", "Verdicts, by outcome.", ("hook", "outcome"), outcomes),
        Family("busmw.unchecked", "counter", "Events that an outage or a limit left unchecked.", ("hook",), unchecked),
        Family("busmw.handler.answers", "counter", "Handlers' answers, by status.", (*labels, "status"), answers),
        Family("busmw.handler.failures", "counter", "Handlers' failures, by kind.", (*labels, "kind"), failures),
    ]


def _observed(whole: BusStatus | None, connected: int, in_flight: int) -> list[Family]:
    """These describe the whole bus, so every service reports the same. What is not known is left out."""

    def one(value: int | None) -> dict[tuple[()], int]:
        return {} if value is None else {(): value}

    status: Figures = whole or {}
    in_use = [p for p in (whole["plugins"] if whole else ()) if p["state"] not in ("disabled", "trial")]
    replicas = {(p["name"],): p["replicas"] for p in in_use}
    lag = {(plugin,): count for plugin, count in status.get("observerLag", {}).items()}
    unguarded = sum(len(host["unguarded"]) for host in status["hosts"]) if "hosts" in status else None
    kinds = [problem["kind"] for problem in whole["problemDetails"]] if whole else []
    problems = {(kind,): kinds.count(kind) for kind in get_args(ProblemKind)} if whole else {}
    return [
        Family("busmw.problems", "gauge", "The problems that `busmw status` lists.", ("kind",), problems),
        Family("busmw.connected", "gauge", "1 while this service is connected to NATS.", (), one(connected)),
        Family("busmw.in_flight", "gauge", "Events being decided.", (), one(in_flight)),
        Family("busmw.plugin.live_replicas", "gauge", "Live replicas of each enabled plugin.", ("plugin",), replicas),
        Family(
            "busmw.pending_approvals", "gauge", "Calls that wait for a person.", (), one(status.get("pendingApprovals"))
        ),
        Family("busmw.observer.lag", "gauge", "Records that an observer has yet to see.", ("plugin",), lag),
        Family("busmw.dropped_records", "counter", "Records that were lost.", (), one(status.get("droppedRecords"))),
        Family("busmw.unguarded_tools", "gauge", "Tools that ran unchecked or refused lately.", (), one(unguarded)),
    ]
