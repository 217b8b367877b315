"""One call inside a worker, and the answers on their way back."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.wire import VERSION, Answer, Call, Calls
from bus_middleware.telemetry.tracing import tracer
from bus_middleware.transport.link import Link, batches
from bus_middleware.worker.context import Context


class Job:
    def __init__(
        self, call: Call, message: Calls, names: list[str], answer_bytes: int, now: float, waits: bool
    ) -> None:
        self.call = call
        self.waits = waits
        """Whether every place was taken when it came."""
        self.message = message
        self.names = names
        """Of the handlers of all its tiers."""
        self.size = len(call["event"]) + len(call["ctx"])
        self.received = self.started = self.tier_since = now
        self.tier = 0
        """An index into the call's tiers."""
        self.left = 0
        """Handlers of that tier which have not answered; 0 until the job starts."""
        self.has_result = self.over = False
        self.answer_bytes = answer_bytes
        self.running: dict[str, tuple[asyncio.Task[Any], Context]] = {}
        self.results: dict[str, Any] = {}
        self.errors: dict[str, str] = {}
        self.notes: dict[str, str] = {}
        self.ms: dict[str, float] = {}
        self.started_ns: dict[str, float] = {}
        """Of the handlers that may have made spans."""

    def answer(self) -> Answer:
        answer: Answer
        if not self.has_result and len(self.results) == len(self.names) and self.message.get("takesPassed"):
            answer = {"id": self.call["id"], "passed": list(map(self.ms.__getitem__, self.names))}
        else:
            answer = {"id": self.call["id"], "results": self.results, "ms": self.ms}
        if self.notes:
            answer["notes"] = self.notes
        if self.errors:
            answer["errors"] = self.errors
        if self.waits or "traceparent" in self.call:
            answer["queuedMs"] = (self.started - self.received) * 1000
        if self.started_ns and (traces := tracer()):
            answer["startedNs"], answer["service"] = self.started_ns, traces.service
        return answer

    def answer_in_parts(self) -> Iterator[Answer]:
        """For when each result fits in a message, but not all of them together."""
        yield {"id": self.call["id"], "errors": self.errors, "notes": self.notes, "ms": self.ms}
        for name, result in self.results.items():
            yield {"id": self.call["id"], "results": {name: result}, "ms": self.ms}

    def stop(self, name: str) -> None:
        if running := self.running.pop(name, None):
            task, ctx = running
            ctx.cancelled = True
            task.cancel()


class Outbox:
    """Sends each coordinator all that is ready for it in one message."""

    def __init__(self, link: Link, plugin: str, replica: str) -> None:
        self._link, self._plugin, self._replica = link, plugin, replica
        self.ready: dict[str, Job | tuple[str, Answer]] = {}
        """By call: the job, whose answer is made as it leaves, or a short answer and its coordinator."""

    def note(self, message: Calls, answer: Answer) -> None:
        self.ready.setdefault(answer["id"], (message["coordinator"], answer))

    def send(self) -> None:
        if not self.ready:
            return
        ready, self.ready = self.ready, {}
        sized: dict[str, list[tuple[Answer, int]]] = defaultdict(list)
        for news in ready.values():
            if isinstance(news, tuple):
                sized[news[0]].append((news[1], 100))
            elif news.answer_bytes <= self._link.max_event_bytes:
                sized[news.message["coordinator"]].append((news.answer(), news.answer_bytes))
            else:
                sized[news.message["coordinator"]] += [(part, news.answer_bytes) for part in news.answer_in_parts()]
        for coordinator, pairs in sized.items():
            subject = self._link.subjects.reply(coordinator, self._plugin)
            for batch in batches(pairs, itemgetter(1), most=1000):
                answers = [answer for answer, _ in batch]
                self._link.send(subject, pack({"v": VERSION, "replica": self._replica, "answers": answers}))
