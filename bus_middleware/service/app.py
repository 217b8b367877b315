"""`busmw serve`: makes each part of the service, gives it what it needs, and starts and stops them in order."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from bus_middleware.approvals.follow_up import TICK_S
from bus_middleware.approvals.grants import lapse_grants
from bus_middleware.approvals.notices import Notices
from bus_middleware.approvals.operations import ApprovalOperations
from bus_middleware.approvals.store import lapse_pending
from bus_middleware.coordinator.bus import open_bus
from bus_middleware.coordinator.recorder import Recorder
from bus_middleware.coordinator.view import View
from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.policy import Policy
from bus_middleware.policy.model import ApprovalSettings
from bus_middleware.protocol.log import LogRecord
from bus_middleware.protocol.operations import LIST_APPROVALS, UNCOUNT
from bus_middleware.protocol.state import KEEP_MS, RefusedEvents
from bus_middleware.protocol.trials import is_trial
from bus_middleware.protocol.wire import POLL_S
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.runtime.loops import Loop, running
from bus_middleware.runtime.retrying import retry
from bus_middleware.service.health.activity import SAVE_S, Activity
from bus_middleware.service.health.certificates import Certificates
from bus_middleware.service.health.cluster import report_cluster
from bus_middleware.service.health.metrics import read_metrics
from bus_middleware.service.health.policy_problems import report_empty_groups
from bus_middleware.service.health.stats import Statistics
from bus_middleware.service.health.status import StatusReporter
from bus_middleware.service.health.store import StoreHealth
from bus_middleware.service.health.unguarded import GRACE_S, UnguardedCalls
from bus_middleware.service.hosts import HostRequests
from bus_middleware.service.log.log import REFRESH_S, Log
from bus_middleware.service.log.store import LogStore
from bus_middleware.service.observers import supervisor
from bus_middleware.service.roster.held_policy import HeldPolicy
from bus_middleware.service.roster.keeper import CHECK_S, RosterKeeper
from bus_middleware.service.roster.loaded_plugins import LoadedPlugins
from bus_middleware.service.roster.operations import LOG_S, RosterOperations
from bus_middleware.service.side_bus import SideBus
from bus_middleware.service.state_bucket import MEASURE_S, StateBucket
from bus_middleware.service.tokens import Tokens
from bus_middleware.state.plugin_state import PluginState
from bus_middleware.storage import watchdog
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.marks import MarkedBucket
from bus_middleware.storage.snapshots import require_whole
from bus_middleware.telemetry.export import exporters
from bus_middleware.telemetry.metrics import Family, Metrics
from bus_middleware.telemetry.tracing import tracer
from bus_middleware.transport.answering import Answerer
from bus_middleware.transport.connection import NatsLink, store_apart

STORE_WAIT_S = 30
"""A cluster that has just started takes some seconds to elect its leaders."""


class Service(NamedTuple):
    """What the HTTP API needs of the service."""

    link: NatsLink
    answerer: Answerer
    hosts: HostRequests
    view: View
    status: StatusReporter
    store: StoreHealth
    tokens: Tokens
    notices: Notices
    read_metrics: Callable[[], Awaitable[list[Family]]]


@asynccontextmanager
async def serving(
    link: NatsLink, policy_file: Policy | None, loaded: LoadedPlugins | None = None
) -> AsyncIterator[Service]:
    service_id, answerer, metrics = secrets.token_hex(6), Answerer(link), Metrics(leaves_out=is_trial)
    async with store_apart(link), AsyncExitStack() as stack:

        async def start(part: object, *loops: Loop) -> None:
            await answerer.offer(part)
            await stack.enter_async_context(running(*loops))

        def uncount_refused(_: str, records: list[LogRecord]) -> None:
            """Again, since a coordinator's own word of a refusal is lost while it or a service is cut off."""
            if refused := [record["id"] for record in records if record["outcome"] in ("block", "cancel")]:
                link.announce(UNCOUNT, RefusedEvents(ids=refused))

        await retry(partial(require_whole, link), STORE_WAIT_S)
        roster = RosterKeeper(link)
        policy = HeldPolicy(policy_file, roster, loaded)
        await retry(lambda: roster.open(policy.apply), STORE_WAIT_S)
        await start(roster, Loop(roster.check, CHECK_S))

        # The log and the state outlast the coordinator, which sends its last records and resets on closing.
        log_store, state_bucket = LogStore(link, roster, policy), StateBucket(link, roster)
        with suppress(UnavailableError):  # hosts can be served meanwhile: their records wait
            await log_store.prepare()
            await state_bucket.check()
        log = Log(link, log_store, lambda approval_id: answerer.run(LIST_APPROVALS, {"id": approval_id}))
        stack.push_async_callback(log.close)
        await start(log, Loop(log.refresh, REFRESH_S))
        await link.respond(link.subjects.plugin("*", "complaint"), log.answer_complaint)
        state = PluginState(state_bucket, lambda: roster.stored.overrides)

        async def answer_state(subject: str, body: Json) -> Json:
            return await state.answer(subject, body) | {"service": service_id}

        for verb in ("state", f"state-{service_id}"):
            await link.respond(link.subjects.plugin("*", verb), answer_state)
        await start(state, Loop(state_bucket.check, MEASURE_S))
        await start(state.counts)
        log.listeners.append(uncount_refused)

        if traces := tracer():
            from bus_middleware.service import spans

            export = spans.SpanExport(traces)
            stack.push_async_callback(export.close)
            await start(export, Loop(export.export, spans.EXPORT_S))
            roster.sampling = spans.sampling(traces)

        recorder = Recorder(link)
        bus = await stack.enter_async_context(open_bus(link, recorder))
        coordinator = bus.coordinator
        coordinator.traces.leaves_all_to_service = bool(traces and traces.standard_sampling())

        grants = MarkedBucket(link, "grants", lapse_grants)
        bucket = MarkedBucket(link, "approvals", lapse_pending, max_age_s=KEEP_MS / 1000)
        tokens = Tokens(link, log.audit)
        await retry(tokens.load, STORE_WAIT_S)
        await start(tokens, Loop(tokens.load, POLL_S))
        notices = Notices(bucket, lambda: policy.current.approvals if policy.current else ApprovalSettings())
        approvals = ApprovalOperations(
            bucket, grants, coordinator, log.audit, tokens.approvers, notices, metrics.count_late_refusal
        )
        approvals.approvals.reachable = clock_ms(), clock_ms()
        stack.callback(approvals.close)
        await start(approvals, Loop(approvals.follow_up.check_open, TICK_S))
        marked = (Loop(each.check, POLL_S) for each in (grants, bucket, tokens.bucket))
        await stack.enter_async_context(running(*marked))
        await start(notices, Loop(partial(notices.post_due, approvals.approvals), TICK_S))

        observers = supervisor.Observers(log_store, roster, coordinator, metrics)
        stack.push_async_callback(observers.close)
        await start(observers, Loop(observers.refresh, supervisor.REFRESH_S), Loop(observers.sweep, supervisor.SWEEP_S))

        activity = Activity(Bucket(link, "activity"))
        unguarded = UnguardedCalls(service_id, link, log, coordinator.view, activity.flag)
        statistics = Statistics(service_id, link, metrics, coordinator.view, roster)
        log.listeners += [activity.note, unguarded.note, metrics.count]
        stack.push_async_callback(activity.close)
        await start(activity, Loop(activity.save_news, SAVE_S))
        await start(unguarded, Loop(unguarded.check, GRACE_S / 5))
        await start(statistics, Loop(statistics.share_on_the_second, 0))

        reports = [log.report, state_bucket.report, approvals.report, observers.report, activity.report]
        reports += [statistics.report_failing, notices.report, partial(report_empty_groups, policy, tokens)]
        reports += [Certificates(link).report, partial(report_cluster, link)]
        store = StoreHealth(watchdog.StoreProbe(link), roster, log)
        await start(store.probe, Loop(store.probe.check, watchdog.CHECK_S))
        status = StatusReporter(str(link.address), roster, policy, store, reports)
        readings = partial(read_metrics, link, metrics, roster, status)
        await start(status)
        switches = RosterOperations(roster, log.audit, has_policy=policy_file is not None)
        await start(switches, Loop(switches.log_changes, LOG_S))
        if policy_file:
            if loaded:
                stack.push_async_callback(loaded.keep_only, None)
                await loaded.start(policy_file)
            await start(policy, Loop(policy.follow, 1))
        if chosen := exporters("metrics"):
            from bus_middleware.telemetry.metric_export import exporting

            await stack.enter_async_context(exporting(readings, chosen))

        side_bus = SideBus(link.address, recorder)
        stack.push_async_callback(side_bus.close)
        hosts = HostRequests(bus, side_bus)
        subscription = await link.respond_with_size(link.subjects.hook("*"), hosts.answer)
        stack.push_async_callback(hosts.drain)
        stack.push_async_callback(subscription.drain)
        yield Service(link, answerer, hosts, coordinator.view, status, store, tokens, notices, readings)
