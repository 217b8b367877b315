"""Asks shadow handlers about events that have their verdicts, with a dispatcher that no verdict waits on."""

import asyncio
from collections import Counter
from functools import partial

from bus_middleware.coordinator.dispatch import Dispatcher
from bus_middleware.coordinator.emission import Emission
from bus_middleware.coordinator.view import View
from bus_middleware.engine.answers import Failure
from bus_middleware.engine.decision import Decision
from bus_middleware.engine.shadows import ShadowQuestion, merged_steps, questions
from bus_middleware.hooks.verdict import Step
from bus_middleware.runtime.clock import Clock
from bus_middleware.transport.link import Link

MAX_UNANSWERED_BYTES = 32 * 1024 * 1024
"""Of one plugin's shadow calls, so that one which is behind costs no other its answers."""
MIN_CALL_BYTES = 32 * 1024
"""A smaller call counts as this much, which allows 1,024 of them."""
_REST_S = 1e-4
"""Their budgets are kept loosely, so that many unanswered calls take little of the host's time."""
_BEHIND = Failure("overloaded", "was given up on, since too many shadow calls were unanswered")
_REPLACED = Failure("unavailable", "was replaced or removed before it answered")


class ShadowCalls:
    """Those about one event."""

    def __init__(self, emission: Emission, done: asyncio.Future[None]) -> None:
        self.emission = emission
        self.done = done
        """Comes within the handlers' budgets, whatever they do."""
        self.asked: list[tuple[ShadowQuestion, Emission]] | None = None
        """None until they are sent."""

    def steps(self) -> list[Step]:
        """All of the event's, once every call has ended."""
        assert self.emission.decision
        return merged_steps(self.emission.decision, ((q, call.verdict.steps) for q, call in self.asked or ()))


class Shadows:
    def __init__(self, link: Link, view: View, coordinator: str, clock: Clock) -> None:
        self._link, self._id = link, f"{coordinator}-shadow"
        self._loop = asyncio.get_running_loop()
        self._dispatcher = Dispatcher(
            link, view, self._id, clock, restart=self._on_replaced, abort=self._on_outage, rest_s=_REST_S
        )
        self._unanswered = Counter[str]()  # bytes, by plugin

    async def open(self) -> None:
        await self._link.subscribe(self._link.subjects.reply(self._id, "*"), self._dispatcher.receive)

    def ask(self, emission: Emission) -> ShadowCalls:
        """Takes a decided event. Nothing is sent until the host has its verdict."""
        calls = ShadowCalls(emission, self._loop.create_future())
        self._loop.call_soon(self._send, calls)
        return calls

    def give_up(self, calls: ShadowCalls) -> None:
        """Ends them now. The answers that have come stand."""
        self._send(calls)
        for _, call in calls.asked or ():
            self._dispatcher.fail_calls(call, _BEHIND)

    def _send(self, calls: ShadowCalls) -> None:
        if calls.asked is not None:
            return
        assert calls.emission.decision
        calls.asked = [(q, self._call(calls, q)) for q in questions(calls.emission.decision)]
        if not calls.asked:
            calls.done.set_result(None)

    def _call(self, calls: ShadowCalls, question: ShadowQuestion) -> Emission:
        of, plugin = calls.emission, question.route.tiers[0][0].plugin
        call = Emission(of.id, of.hook, of.tool, question.event, of.ctx, of.now_ms, of.started)
        call.stage, call.trace = "deciding", of.trace and of.trace.shadow()
        call.decision = decision = Decision(question.route, question.event)
        pending = decision.start()
        if pending and self._unanswered[plugin] >= MAX_UNANSWERED_BYTES:
            pending = decision.take(pending[0], {h.name: _BEHIND for h in question.route.tiers[0]}, {}, of.ms)
        size = max(len(call.event) + len(call.ctx), MIN_CALL_BYTES) if pending else 0
        self._unanswered[plugin] += size
        call.done = self._loop.create_future()
        call.done.add_done_callback(partial(self._on_end, calls, plugin, size))
        self._dispatcher.advance(call, pending)
        return call

    def _on_end(self, calls: ShadowCalls, plugin: str, size: int, _: object) -> None:
        self._unanswered[plugin] -= size
        if not self._unanswered[plugin]:
            del self._unanswered[plugin]
        if not calls.done.done() and all(call.finished for _, call in calls.asked or ()):
            calls.done.set_result(None)

    def _on_replaced(self, call: Emission) -> None:
        self._dispatcher.fail_calls(call, _REPLACED)

    def _on_outage(self, call: Emission, why: str) -> None:
        self._dispatcher.fail_calls(call, Failure("unavailable", f"could not be asked ({why})"))
