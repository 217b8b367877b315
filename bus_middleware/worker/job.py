"""One call inside a worker, and the answers on their way back."""

import asyncio
from collections.abc import Iterator
from typing import Any

from bus_middleware.hooks.codec import pack
from bus_middleware.hooks.wire import VERSION, Answer, Call, Calls
from bus_middleware.telemetry.tracing import tracer
from bus_middleware.transport.link import Link, batches
from bus_middleware.worker.context import Context


class Job:
    tier = 0
    """An index into the call's tiers."""
    left = 0
    """Handlers of that tier which have not answered; 0 until the job starts."""
    spoke = False
    over = False
    answer_bytes = 100

    def __init__(self, call: Call, message: Calls, now: float, waits: bool) -> None:
        self.call = call
        self.waits = waits
        """Whether every place was taken when it came."""
        self.message = message
        self.size = len(call["event"]) + len(call["ctx"])
        self.received = self.started = self.tier_since = now
        self.running: dict[str, tuple[asyncio.Task[Any], Context]] = {}
        self.results: dict[str, Any] = {}
        self.errors: dict[str, str] = {}
        self.ms: dict[str, float] = {}

    def answer(self) -> Answer:
        answer: Answer = {"id": self.call["id"], "results": self.results, "ms": self.ms}
        if self.errors:
            answer["errors"] = self.errors
        if self.waits or "traceparent" in self.call:
            answer["queuedMs"] = (self.started - self.received) * 1000
        if "traceparent" in self.call:
            answer["traced"] = tracer() is not None
        return answer

    def stop(self, name: str) -> None:
        if running := self.running.pop(name, None):
            task, ctx = running
            ctx.cancelled = True
            task.cancel()


class Outbox:
    """Sends each coordinator all that is ready for it in one message."""

    def __init__(self, link: Link, plugin: str, replica: str) -> None:
        self._link, self._plugin, self._replica = link, plugin, replica
        self.ready: dict[str, dict[str, Job | Answer]] = {}

    def add(self, coordinator: str, call_id: str, news: Job | Answer) -> None:
        ready = self.ready.get(coordinator) or self.ready.setdefault(coordinator, {})
        if type(news) is Job or call_id not in ready:
            ready[call_id] = news

    def send(self) -> None:
        if not self.ready:
            return
        ready, self.ready = self.ready, {}
        for coordinator, news in ready.items():
            subject = self._link.subjects.reply(coordinator, self._plugin)
            for batch in batches(self._sized(news), lambda pair: pair[1], most=1000):
                answers = [answer for answer, _ in batch]
                self._link.send(subject, pack({"v": VERSION, "replica": self._replica, "answers": answers}))

    def _sized(self, news: dict[str, Job | Answer]) -> Iterator[tuple[Answer, int]]:
        for call_id, item in news.items():
            if not isinstance(item, Job):
                yield item, 100
            elif item.answer_bytes <= self._link.max_event_bytes:
                yield item.answer(), item.answer_bytes
            else:  # each result fits in a message, but not all of them together
                yield {"id": call_id, "errors": item.errors, "ms": item.ms}, item.answer_bytes
                for name, result in item.results.items():
                    yield {"id": call_id, "results": {name: result}, "ms": item.ms}, item.answer_bytes
