"""The interface by which the bus's parts send messages, over NATS or in memory."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeVar, cast

from bus_middleware import errors
from bus_middleware.hooks.model import Json
from bus_middleware.masking import process_masker
from bus_middleware.protocol.codec import MAX_EVENT_BYTES, pack, unpack
from bus_middleware.protocol.operations import Operation, Reply, Request
from bus_middleware.protocol.wire import VERSION
from bus_middleware.transport.subjects import INBOX, Subjects

log = logging.getLogger(__name__)
Item = TypeVar("Item")

ENVELOPE_BYTES = 16 * 1024
"""Kept free in a message for all that surrounds an event."""
BATCH_BYTES = 128 * 1024
MAX_REQUESTS = 20_000
"""Being answered at once on one subject."""


class Message(Protocol):
    subject: str
    reply: str
    data: bytes


class Subscription(Protocol):
    async def drain(self) -> None:
        """Stops the subscription, after delivering all that was sent to it."""


class NoRespondersError(errors.UnavailableError):
    """Nobody listens on the subject."""


Responder = Callable[[str, Json], Awaitable[Mapping[str, Any] | None]]
"""Takes a request's subject and body. Returns the reply's body, or None to stay silent."""
SizedResponder = Callable[[str, Json, int], Awaitable[Mapping[str, Any] | None]]

_ERRORS: dict[str, type[errors.BusError]] = {
    "event": errors.EventError,
    "limit": errors.LimitError,
    "plugin": errors.PluginError,
    "unavailable": errors.UnavailableError,
}


class Link(ABC):
    def __init__(self, subjects: Subjects, max_payload: int) -> None:
        self.subjects = subjects
        self.max_payload = max_payload
        self.down_since: float | None = None
        """By `time.monotonic`; None while connected."""
        self.on_down: list[Callable[[], None]] = []
        """Each is called when the connection is lost."""
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def max_event_bytes(self) -> int:
        return min(MAX_EVENT_BYTES, self.max_payload - ENVELOPE_BYTES)

    @abstractmethod
    def send(self, subject: str, data: bytes, reply: str = "") -> None:
        """Never waits and never raises: what cannot be sent now is lost, as it might be on the way.

        If nobody listens on `subject`, an empty message comes to `reply`.
        """

    @abstractmethod
    async def subscribe(self, subject: str, receive: Callable[[Message], None], queue: str = "") -> Subscription:
        """Returns once the server knows. `receive` must be quick, and must not run users' code."""

    @abstractmethod
    async def exchange(self, subject: str, data: bytes, timeout: float) -> bytes:
        """One request and its reply. Raises UnavailableError."""

    def notify(self, subject: str, body: Mapping[str, Any]) -> None:
        self.send(subject, pack({"v": VERSION, **body}))

    async def request(self, subject: str, body: Mapping[str, Any], timeout: float = 5) -> Json:
        """Asks the service, and raises here any error that it replies with."""
        reply = unpack(await self.exchange(subject, pack({"v": VERSION, **body}), timeout))
        if not isinstance(reply, dict) or reply.pop("v", None) != VERSION:
            raise errors.ProtocolError(f"the reply on {subject} is not of protocol version {VERSION}")
        if "error" in reply:
            raise _ERRORS.get(reply.get("errorKind", ""), errors.RequestError)(reply["error"])
        return reply

    async def call(self, operation: Operation[Request, Reply], request: Request, timeout: float = 5) -> Reply:
        return cast(Reply, await self.request(self.subjects.service(operation.name), request, timeout))

    def announce(self, operation: Operation[Request, Any], request: Request) -> None:
        """As `call`, with no reply."""
        self.notify(self.subjects.service(operation.name), request)

    async def respond(self, subject: str, responder: Responder, queue: str = "service") -> Subscription:
        """Answers requests, each in a task of its own. With `queue=""`, every service hears each one."""
        return await self.respond_with_size(subject, lambda asked_on, body, _: responder(asked_on, body), queue)

    async def respond_with_size(self, subject: str, responder: SizedResponder, queue: str = "service") -> Subscription:
        """As `respond`. The responder is also given the request's size in bytes."""
        running: set[asyncio.Task[None]] = set()

        def receive(message: Message) -> None:
            # The requester picks the reply subject, and could aim our reply at a stream or a bucket.
            if message.reply and not message.reply.startswith(f"{INBOX}."):
                return
            if len(running) >= MAX_REQUESTS:
                self._reply(message, _fault(errors.UnavailableError("the service is overloaded")))
                return
            task = self.spawn(self._answer(message, responder))
            running.add(task)
            task.add_done_callback(running.discard)

        return await self.subscribe(subject, receive, queue)

    def spawn(self, work: Awaitable[Item]) -> asyncio.Task[Item]:
        """Runs `work` in the background until it ends or the link closes."""
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a background task failed", exc_info=task.exception())

    async def _answer(self, message: Message, responder: SizedResponder) -> None:
        try:
            body = unpack(message.data)
            if not isinstance(body, dict):
                raise errors.ProtocolError("a request must be a map")
            reply = await responder(message.subject, body, len(message.data))
        except errors.BusError as error:
            reply = _fault(error)
        except Exception as error:
            log.exception("answering on %s failed", message.subject)
            reply = _fault(errors.RequestError(f"the service failed with {type(error).__name__}; see its log"))
        if reply is not None:
            self._reply(message, reply)

    def _reply(self, message: Message, body: Mapping[str, Any]) -> None:
        data = pack({"v": VERSION, **body})
        if len(data) > self.max_payload:
            self._reply(
                message, _fault(errors.LimitError(f"the reply is past the limit of {self.max_payload:,} bytes"))
            )
        elif message.reply:
            self.send(message.reply, data)


def _fault(error: errors.BusError) -> Json:
    kind = next((name for name, known in _ERRORS.items() if isinstance(error, known)), "request")
    return {"error": process_masker().text(str(error)), "errorKind": kind}


def batches(
    items: Iterable[Item], size: Callable[[Item], int], most: int, max_bytes: int = BATCH_BYTES
) -> Iterator[list[Item]]:
    """Groups items for messages. One that is large by itself travels alone."""
    batch: list[Item] = []
    total = 0
    for item in items:
        item_size = size(item)
        total += item_size
        if batch and (total > max_bytes or len(batch) == most):
            yield batch
            batch, total = [], item_size
        batch.append(item)
    if batch:
        yield batch
