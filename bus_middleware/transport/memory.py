"""A link with no broker, for parts that share one event loop."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import count

from bus_middleware.errors import UnavailableError
from bus_middleware.protocol.codec import MAX_EVENT_BYTES
from bus_middleware.transport.link import ENVELOPE_BYTES, Link, Message, NoRespondersError, Subscription
from bus_middleware.transport.subjects import INBOX, Subjects


@dataclass(slots=True)
class _Message:
    subject: str
    reply: str
    data: bytes


@dataclass
class _MemorySubscription:
    receivers: dict[str, Callable[[Message], None]]
    subject: str

    async def drain(self) -> None:
        del self.receivers[self.subject]


class MemoryLink(Link):
    """Holds one subscriber for each subject."""

    def __init__(self) -> None:
        super().__init__(Subjects(), MAX_EVENT_BYTES + ENVELOPE_BYTES)
        self._loop = asyncio.get_running_loop()
        self._receivers: dict[str, Callable[[Message], None]] = {}
        self._inboxes = count()

    def send(self, subject: str, data: bytes, reply: str = "") -> None:
        receive = self._receivers.get(subject)
        receive = receive or next((r for pattern, r in self._receivers.items() if fnmatchcase(subject, pattern)), None)
        if receive:
            self._loop.call_soon(receive, _Message(subject, reply, data))
        elif reply:
            self.send(reply, b"")

    async def subscribe(self, subject: str, receive: Callable[[Message], None], queue: str = "") -> Subscription:
        self._receivers[subject] = receive
        return _MemorySubscription(self._receivers, subject)

    async def exchange(self, subject: str, data: bytes, timeout: float) -> bytes:
        inbox = f"{INBOX}.{next(self._inboxes)}"
        replies: asyncio.Queue[Message] = asyncio.Queue()
        self._receivers[inbox] = replies.put_nowait
        try:
            self.send(subject, data, inbox)
            async with asyncio.timeout(timeout):
                reply = await replies.get()
        except TimeoutError:
            raise UnavailableError(f"no reply on {subject} within {timeout:g} s") from None
        finally:
            del self._receivers[inbox]
        if not reply.data:
            raise NoRespondersError(f"nothing answers on {subject} without a service")
        return reply.data
