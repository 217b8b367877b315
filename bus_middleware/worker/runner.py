"""Runs one plugin's calls: tier by tier, within their budgets, and up to a cap.

Handlers run in lanes. A lane is a task that takes one handler after another, so handlers that never wait cost no task
each. When one does wait, another lane takes over the rest; a task therefore belongs to one handler at a time, and
cancelling it cancels only that one. A lane that was cancelled, or in which a handler set a ContextVar, is not reused.
"""

import asyncio
import contextvars
import logging
from collections import deque
from collections.abc import Awaitable
from functools import partial
from time import monotonic, time_ns
from traceback import format_exception
from typing import Any

from bus_middleware.errors import BusError, LimitError, ProtocolError
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.masking import shorten
from bus_middleware.protocol import wire
from bus_middleware.protocol.codec import check, pack, unpack, unpack_checked
from bus_middleware.runtime.heavy import MAX_INLINE_BYTES, off_loop_if_large
from bus_middleware.telemetry.tracing import tracer
from bus_middleware.transport.link import Link, Message
from bus_middleware.worker.context import Context
from bus_middleware.worker.invoking import Invoker
from bus_middleware.worker.job import Job, Outbox
from bus_middleware.worker.plugin import Plugin
from bus_middleware.worker.requests import ServiceRequests

log = logging.getLogger(__name__)

MAX_QUEUED = 10_000
MAX_HELD_BYTES = 256 * 1024 * 1024
EARLY_ANSWERS = 32
"""This many leave at once, though more calls wait, so that host and worker work at the same time."""
REMEMBER_S = 2.0
"""How long a slow call's answer is kept, for a resend that crosses it on the way."""
_OBSERVED = frozenset(name for name, hook in HOOKS.items() if hook.kind == "observe")


class Runner:
    def __init__(self, plugin: Plugin, link: Link, replica: str, *, in_shadow: bool = False) -> None:
        self.plugin = plugin
        self._in_shadow = in_shadow
        self.jobs: dict[str, Job] = {}
        self._link = link
        self._loop = asyncio.get_running_loop()
        self._outbox = Outbox(link, plugin.name, replica)
        self._invoker = Invoker()
        self._ask = ServiceRequests(link, plugin.name)
        self._queue: deque[Job] = deque()
        self._ready: deque[tuple[Job, str]] = deque()
        self._answered: dict[str, Job] = {}
        self._started = 0
        self._held_bytes = 0
        self._usual_s = 0.0  # a moving average of a call's time
        self._idle_lane: asyncio.Future[None] | None = None
        self._wake_scheduled = False
        self._yielding = False
        self._timer: asyncio.TimerHandle | None = None

    def cancel(self, call_ids: list[str]) -> None:
        for job in filter(None, map(self.jobs.get, call_ids)):
            self._end(job)
        self._wake()

    def close(self) -> None:
        for job in list(self.jobs.values()):
            self._end(job)
        self._invoker.close()
        if self._timer:
            self._timer.cancel()

    def admit(self, message: wire.Calls) -> None:
        if not (message["tiers"] and all(message["tiers"])):
            raise ProtocolError("a call must name a handler in each tier")
        now = monotonic()
        names = [wanted["name"] for tier in message["tiers"] for wanted in tier]
        answer_bytes = 500 + 2 * sum(map(len, names)) + 16 * len(names)
        for call in message["calls"]:
            waits = len(self.jobs) >= self.plugin.concurrency
            if known := self.jobs.get(call["id"]) or self._answered.get(call["id"]):
                self._outbox.ready[call["id"]] = known
            elif self._full() or (waits and self._overloaded(message)):
                self._outbox.note(message, {"id": call["id"], "overloaded": True})
            else:
                job = self.jobs[call["id"]] = Job(call, message, names, answer_bytes, now, waits)
                self._held_bytes += job.size
                self._queue.append(job)
        if self._timer is None:
            self._timer = self._loop.call_later(wire.WORKING_S / 2, self._tick)
        self._wake()

    def _full(self) -> bool:
        return len(self._queue) >= MAX_QUEUED or self._held_bytes > MAX_HELD_BYTES

    def _overloaded(self, message: wire.Calls) -> bool:
        """Whether a new call would spend more than a third of its budget in the queue."""
        return len(self._queue) * self._usual_s / self.plugin.concurrency > _budget_s(message) / 3

    def _may_start(self) -> bool:
        return bool(self._queue) and self._started < self.plugin.concurrency and not self._yielding

    def _wake(self) -> None:
        """Sends what is ready, and puts a lane to any work that has none."""
        self._wake_scheduled = False
        self._outbox.send()
        if not (self._ready or self._may_start()):
            return
        lane, self._idle_lane = self._idle_lane, None
        if lane and not lane.done():
            lane.set_result(None)
        else:
            self._link.spawn(self._loop.create_task(self._lane(), context=contextvars.Context()))

    async def _lane(self) -> None:
        task = asyncio.current_task()
        assert task
        while True:
            while self._ready or self._may_start():
                if not self._ready:
                    self._start_next()
                    continue
                job, name = self._ready.popleft()
                if not self._wake_scheduled and (self._ready or self._queue or self._outbox.ready):
                    self._wake_scheduled = True
                    self._loop.call_soon(self._wake)  # happens only once this lane waits
                if not job.over and name not in job.ms:
                    await self._run(job, name, task)
                if task.cancelling() or contextvars.copy_context():
                    self._wake()
                    return
            if not self._started:
                self._outbox.send()
            elif not self._wake_scheduled:  # handlers that end their waits together share one message
                self._wake_scheduled = True
                self._loop.call_soon(self._wake)
            if self._idle_lane:
                return
            self._idle_lane = self._loop.create_future()
            await self._idle_lane

    def _start_next(self) -> None:
        if len(self._outbox.ready) >= EARLY_ANSWERS:
            self._outbox.send()
            self._yielding = True  # for the two turns of the loop that it takes to write them
            self._loop.call_soon(self._resume)
        elif not (job := self._queue.popleft()).over:
            self._started += 1
            job.started = monotonic()
            self._begin_tier(job)

    def _resume(self) -> None:
        self._yielding = False
        self._wake()

    def _begin_tier(self, job: Job) -> None:
        tier = job.message["tiers"][job.tier]
        job.left = len(tier)
        for wanted in tier:
            self._ready.append((job, wanted["name"]))

    async def _run(self, job: Job, name: str, task: asyncio.Task[Any]) -> None:
        call, hook = job.call, job.message["hook"]
        ctx = Context(call, name, self._ask, hook, self._in_shadow)
        job.running[name] = task, ctx
        result: Any = None
        error = None
        start = monotonic()
        try:
            handler = self.plugin.handlers[hook, name]
            if job.size > MAX_INLINE_BYTES:
                event = await off_loop_if_large(job.size, lambda: HOOKS[hook].parse(unpack(call["event"])))
            else:
                event = HOOKS[hook].parse(unpack_checked(call["event"]))  # each handler gets a copy
            running: Awaitable[Any]
            if "resolution" in call:
                running = self._invoker.resolve(handler, event, ctx, call["resolution"])
            elif handler.is_async:
                running = handler.function(event, ctx)
            else:
                running = self._invoker.call(handler, handler.function, event, ctx)
            if "traceparent" in call and (traces := tracer()):
                job.started_ns[name] = time_ns() - (monotonic() - start) * 1e9
                entered = traces.enter_handler(call["traceparent"], name)
                job.answer_bytes += len(name) + 16
                try:
                    result = await running
                finally:
                    traces.leave_handler(entered)
            else:
                result = await running
            if result is not None:
                result = self._invoker.to_wire(handler, ctx, result, job.size)
                result_bytes = await off_loop_if_large(job.size, partial(self._measure, result))
                job.answer_bytes += result_bytes
                if ctx.note:
                    job.notes[name] = shorten(ctx.mask(str(ctx.note)), wire.MAX_ERROR)
                    job.answer_bytes += 4 * wire.MAX_ERROR
        except (Exception, asyncio.CancelledError, SystemExit, KeyboardInterrupt, BaseExceptionGroup) as raised:
            error = None if ctx.cancelled else self._describe(raised, name, ctx, logged=not task.cancelling())
        if ctx.cancelled:
            return
        del job.running[name]
        now = monotonic()
        job.ms[name] = (now - start) * 1000
        if error is None:
            job.results[name] = result
        else:
            job.errors[name] = error
            job.answer_bytes += 4 * len(error)
        if result is not None or error:
            job.has_result = True
        self._outbox.ready[call["id"]] = job
        job.left -= 1
        if not job.left:
            self._end_tier(job, now)

    def _describe(self, raised: BaseException, name: str, ctx: Context, *, logged: bool) -> str:
        """An exception may quote the event, so neither the answer nor this worker's output gets its text unmasked."""
        trace = "" if isinstance(raised, BusError) or not logged else "\n" + "".join(format_exception(raised)).rstrip()
        error, trace = ctx.mask([f"{type(raised).__name__}: {raised}", trace])
        error = shorten(error, wire.MAX_ERROR)
        if logged:
            log.error("%s/%s failed: %r%s", self.plugin.name, name, error, trace)
        return error

    def _measure(self, result: object) -> int:
        check(result)
        size = len(pack(result))
        if size > self._link.max_event_bytes:
            raise LimitError(f"the result is {size:,} bytes, past the limit of {self._link.max_event_bytes:,}")
        return size

    def _end_tier(self, job: Job, now: float) -> None:
        """The call stops after the first tier that has anything to say."""
        if not job.has_result and job.tier + 1 < len(job.message["tiers"]):
            job.tier += 1
            job.tier_since = now
            self._begin_tier(job)
            return
        self._usual_s += (now - job.started - self._usual_s) / 8
        if now - job.received > wire.WORKING_S:
            job.tier_since = now
            self._answered[job.call["id"]] = job
        self._end(job, started=True)

    def _end(self, job: Job, *, started: bool = False) -> None:
        job.over = True
        del self.jobs[job.call["id"]]
        self._held_bytes -= job.size
        if started or job.left:
            self._started -= 1
        for name in list(job.running) if job.running else ():
            job.stop(name)

    def _tick(self) -> None:
        """Ends handlers whose budget has run out, and says "still working" for the rest."""
        now = monotonic()
        for job in list(self.jobs.values()):
            if not job.left and now - job.received > _budget_s(job.message) / 2:
                self._end(job)  # still queued: another replica can yet answer in time
                self._outbox.note(job.message, {"id": job.call["id"], "overloaded": True})
                continue
            spent_ms, tier = (now - job.tier_since) * 1000, job.message["tiers"][job.tier]
            overdue = [w["name"] for w in tier if w["budgetMs"] < spent_ms and w["name"] not in job.ms]
            for name in overdue if job.left else ():  # the coordinator keeps the same time, and needs no word of it
                job.stop(name)
                job.ms[name] = spent_ms
                job.has_result = True
                job.left -= 1
                if not job.left:
                    self._end_tier(job, now)
            if not job.over and now - job.received > wire.WORKING_S / 4:
                self._outbox.note(job.message, {"id": job.call["id"]})
        self._queue = deque(job for job in self._queue if not job.over)
        self._answered = {key: job for key, job in self._answered.items() if now - job.tier_since < REMEMBER_S}
        self._timer = self._loop.call_later(wire.WORKING_S, self._tick) if self.jobs or self._answered else None
        self._wake()


class Runners:
    """Observers and shadow handlers have runners of their own, and so take no place of a call that a host waits for."""

    def __init__(self, plugin: Plugin, link: Link, replica: str) -> None:
        self._deciding, self._observing = Runner(plugin, link, replica), Runner(plugin, link, replica)
        self._shadowing = Runner(plugin, link, replica, in_shadow=True)
        self._all = self._deciding, self._observing, self._shadowing
        self._shadows = {key for key, handler in plugin.handlers.items() if handler.spec.is_shadow}

    @property
    def busy(self) -> bool:
        return any(runner.jobs for runner in self._all)

    def receive(self, message: Message) -> None:
        body = unpack(message.data)
        if isinstance(body, dict) and "cancel" in body:
            call_ids = wire.validate(wire.Cancels, body)["cancel"]
            for runner in self._all:
                runner.cancel(call_ids)
        else:
            calls = wire.validate(wire.Calls, body)
            self._runner_for(calls).admit(calls)

    def close(self) -> None:
        for runner in self._all:
            runner.close()

    def _runner_for(self, calls: wire.Calls) -> Runner:
        hook = calls["hook"]
        if self._shadows and all((hook, wanted["name"]) in self._shadows for tier in calls["tiers"] for wanted in tier):
            return self._shadowing
        return self._observing if hook in _OBSERVED else self._deciding


def _budget_s(message: wire.Calls) -> float:
    """The longest in the first tier: a handler with a shorter one times out alone."""
    return max(wanted["budgetMs"] for wanted in message["tiers"][0]) / 1000
