"""Turns one event into one verdict."""

import asyncio
import secrets
import time
from contextlib import suppress
from datetime import datetime
from itertools import count

from pydantic import ValidationError

from bus_middleware.coordinator.dispatch import RECONNECT_S, Dispatcher
from bus_middleware.coordinator.emission import Delivery, Emission
from bus_middleware.coordinator.shadows import Shadows
from bus_middleware.coordinator.traces import Traces
from bus_middleware.coordinator.view import LiveView, View
from bus_middleware.engine import ruling
from bus_middleware.engine.decision import Decision
from bus_middleware.engine.ruling import Ruling
from bus_middleware.errors import EventError, LimitError, explain
from bus_middleware.hooks.catalog import HOOKS, Hook, find_hook
from bus_middleware.hooks.events import HostContext
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.outage import outage_reason
from bus_middleware.masking import shorten
from bus_middleware.protocol.codec import check, pack
from bus_middleware.protocol.roster import Roster
from bus_middleware.runtime.clock import Clock, clock_ms, loop_clock
from bus_middleware.transport.link import Link

_EMPTY = pack({})


def _names(fields: object, *keys: str) -> Json:
    given = fields if isinstance(fields, dict) else {}
    return {key: shorten(given[key], 200) for key in keys if isinstance(given.get(key), str)}


class Coordinator:
    def __init__(self, link: Link, roster: Roster | None = None, clock: Clock | None = None) -> None:
        """Follows the service's roster, unless it is given one."""
        self.id = secrets.token_hex(6)
        self.link = link
        self.clock = clock or loop_clock()
        self.view = View(roster) if roster else LiveView(link, self.id, lambda: len(self._underway()))
        self.dispatcher = Dispatcher(link, self.view, self.id, self.clock, restart=self.start, abort=self._abort)
        self.shadows = Shadows(link, self.view, self.id, self.clock)
        self.traces = Traces(link, self.view)
        self._loop = asyncio.get_running_loop()
        self._numbers = count(1)
        self._closed = False

    async def open(self) -> None:
        await self.link.subscribe(self.link.subjects.reply(self.id, "*"), self.dispatcher.receive)
        await self.shadows.open()
        await self.view.open()

    def close(self) -> None:
        self._closed = True
        for emission in self._underway():
            self._abort(emission, "the coordinator is shutting down")
        self.dispatcher.close()
        self.view.close()

    def accept(self, hook_name: str, event: Json, ctx: Json | None, now: datetime | None = None) -> Emission:
        """Checks an event and takes a copy of it. Raises EventError; one past a limit comes back `unchecked`."""
        hook = find_hook(hook_name)
        if not isinstance(event, dict):
            raise EventError(f"{hook.name}: the event must be an object, not {type(event).__name__}")
        hook.parse(event)
        now_ms = int((now.timestamp() if now else time.time()) * 1000)
        tool = event.get("toolName") if hook.has_tool else None
        emission = Emission(f"{self.id}{next(self._numbers):x}", hook, tool, _EMPTY, _EMPTY, now_ms, self.clock.now())
        try:
            if ctx is not None:
                HostContext.__pydantic_validator__.validate_python(ctx)
                check(ctx)
                emission.ctx = pack(ctx)
            check(event)
            packed = pack(event)
            size, limit = len(packed) + len(emission.ctx), self.link.max_event_bytes
            if size > limit:
                raise LimitError(f"{size:,} bytes, past the limit of {limit:,} bytes")
            emission.event = packed
        except ValidationError as error:
            raise EventError(f"{hook.name}: {explain(error, 'ctx')}") from None
        except LimitError as error:
            emission.is_whole = False
            emission.ctx = emission.ctx if len(emission.ctx) < 65536 else _EMPTY
            self._unchecked(emission, f"This event cannot be checked: {error}. Send less at a time.")
        return emission

    def refuse_malformed(self, hook_name: str, event: object, ctx: object, error: EventError) -> Emission | None:
        """For the log, if the hook guards an action. It has only the names that say whose call it was."""
        hook = HOOKS.get(hook_name) if isinstance(hook_name, str) else None
        if not (hook and hook.guarding):
            return None
        names = [_names(event, "toolName", "toolCallId"), _names(ctx, "host", "agentId", "sessionKey", "sessionId")]
        event_id, now = f"{self.id}{next(self._numbers):x}", self.clock.now()
        emission = Emission(event_id, hook, names[0].get("toolName"), pack(names[0]), pack(names[1]), clock_ms(), now)
        emission.is_whole = False
        self._unchecked(emission, f"This event is malformed: {error}")
        return emission

    async def decide_stored(
        self, event_id: str, hook: Hook, event: Json, ctx: Json, now_ms: int, delivery: Delivery | None = None
    ) -> Emission:
        """Sends an event that the service has kept to its handlers, under its own id and time. Nothing is recorded."""
        tool = event.get("toolName") if hook.has_tool else None
        emission = Emission(event_id, hook, tool, pack(event), pack(ctx), now_ms, self.clock.now(), delivery)
        await self.decide(emission)
        return emission

    async def decide(self, emission: Emission) -> None:
        """Finishes the emission, whatever breaks. Cancelling this cancels its running handlers."""
        emission.trace = self.traces.begin(emission.hook.name, emission.id, emission.tool, emission.ctx)
        emission.done = done = self._loop.create_future()
        try:
            if self.link.down_since is not None or self.view.fresh_until < emission.started:
                await self._catch_up(emission)
            self.start(emission)
            await done
        except BaseException:
            self.dispatcher.cancel_calls(emission)
            if not emission.finished:
                self._unchecked(emission, "The host gave up before there was a verdict.")
            raise

    def _underway(self) -> set[Emission]:
        return {flight.emission for flight in self.dispatcher.flights.values()}

    async def _catch_up(self, emission: Emission) -> None:
        link = self.link
        with suppress(TimeoutError):
            async with asyncio.timeout(min(emission.deadline - time.monotonic(), 5)):
                while link.down_since is not None and time.monotonic() - link.down_since < RECONNECT_S:
                    await asyncio.sleep(0.01)
                while link.down_since is None and not self._closed and self.view.fresh_until < time.monotonic():
                    await self.view.refresh()

    def start(self, emission: Emission) -> None:
        """Begins, or begins again when a revision that it was using has been replaced."""
        hook, plan = emission.hook, self.view.plan
        if self._closed:
            self._abort(emission, "the coordinator is shutting down")
        elif plan is None:
            self._abort(emission, f"there is no roster ({self.view.problem})")
        elif plan.roster.missing and hook.guarding and not emission.delivery:
            absent = f"the required plugin {plan.roster.missing[0]} has not registered; start its worker"
            self._abort(emission, plan.roster.outage or absent)
        elif emission.deadline <= self.clock.now():
            self._abort(emission, "the host's deadline passed")
        elif self.link.down_since is not None and hook.name in plan.enforced:
            self._abort(emission, "cut off from the bus")
        else:
            route = plan.route(hook, emission.tool)
            if emission.delivery:
                plugin, names = emission.delivery.plugin, emission.delivery.handlers
                wanted = (h for tier in route.tiers for h in tier if h.plugin == plugin)
                route = plan.arrange(hook, tuple(h for h in wanted if names is None or h.name in names))
            emission.stage, emission.plan = "deciding", plan
            emission.replicas.clear()  # they may be of a replaced revision
            emission.decision = Decision(route, emission.event, self.link.max_event_bytes - len(emission.ctx))
            self.dispatcher.advance(emission, emission.decision.start())

    def _abort(self, emission: Emission, why: str) -> None:
        self.dispatcher.cancel_calls(emission)
        self._unchecked(emission, outage_reason(why))

    def _unchecked(self, emission: Emission, reason: str) -> None:
        """Finishes an event that its handlers could not all be asked about."""
        hook, plan = emission.hook, self.view.plan
        if hook.guarding or (plan and any(h.failure_blocks for h in plan.handlers.get(hook.name, ()))):
            emission.finish("unchecked", ruling.failed(hook, reason, emission.event), self.clock.now())
        else:
            emission.finish("unchecked", Ruling("allow", None, {}), self.clock.now())
            emission.verdict.warnings.append(reason)
