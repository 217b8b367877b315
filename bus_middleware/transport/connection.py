"""The link over NATS. It reconnects for ever, and no nats-py error leaves it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription as NatsSubscription

from bus_middleware.errors import BusError, LimitError, ProtocolError, UnavailableError
from bus_middleware.transport.address import Address
from bus_middleware.transport.client import PatchedClient
from bus_middleware.transport.link import Link, Message, NoRespondersError, Subscription
from bus_middleware.transport.subjects import INBOX, Subjects

log = logging.getLogger(__name__)

CONNECT_S = 2.0
MAX_UNSENT_BYTES = 256 * 1024 * 1024
"""Held for a server that has stopped reading."""
_FAULTS = (nats.errors.Error, OSError, TimeoutError)


class _Subscription:
    def __init__(self, link: "NatsLink", subject: str, receive: Callable[[Message], None], queue: str) -> None:
        self._link, self._subject, self._receive, self._queue = link, subject, receive, queue
        self._current: NatsSubscription | None = None

    async def open(self) -> None:
        self._current = await self._link.client.subscribe(self._subject, self._queue, self._deliver)

    async def drain(self) -> None:
        assert self._current
        self._link.subscriptions.discard(self)
        with suppress(*_FAULTS):
            async with asyncio.timeout(2):
                # nats-py's own drain lets its PING overtake the UNSUB, and so loses what arrives in between.
                await self._link.client._send_unsubscribe(self._current._id)
                await self._link.sync()
                await self._current.drain()

    async def _deliver(self, message: Msg) -> None:
        try:
            self._receive(message)
        except ProtocolError as error:
            self._link.complain(f"dropped a message on {self._subject}: {error}")
        except Exception:
            log.exception("receiving on %s failed", self._subject)


class NatsLink(Link):
    def __init__(self, address: Address) -> None:
        super().__init__(Subjects(address.namespace), max_payload=0)  # the server tells, on connecting
        self.client: Client = PatchedClient()
        """For `storage` alone. Connecting anew replaces it."""
        self.for_store = self
        """The link that `storage` uses. See `store_apart`."""
        self.address = address
        self.subscriptions: set[_Subscription] = set()
        self.denial: str | None = None
        """The last thing that the server forbade us."""
        self._up = asyncio.Event()
        self._last_error: BaseException | None = None
        self._quiet_until = 0.0
        self._closing = False

    @property
    def uses_tls(self) -> bool:
        is_asked_for = "tls" in self.address.options or str(self.address).startswith("tls:")
        return is_asked_for or bool(self.client._server_info.get("tls_required"))

    @property
    def cluster_version(self) -> str:
        """Of the node that it is connected to; empty if that is in no cluster."""
        info = self.client._server_info
        return str(info["version"]) if "cluster" in info else ""

    async def close(self) -> None:
        self._closing = True
        with suppress(*_FAULTS):
            async with asyncio.timeout(1):
                await self.sync()
        await super().close()
        with suppress(*_FAULTS):
            async with asyncio.timeout(1):
                await self.client.close()

    async def sync(self) -> None:
        """Returns once the server has all that was sent. One flush is not enough: it overtakes buffered commands."""
        await asyncio.sleep(0)  # for what was about to be sent
        if self.down_since is None:
            await self.client.flush()
            await self.client.flush()

    def send(self, subject: str, data: bytes, reply: str = "") -> None:
        # `publish` only appends to a buffer, and with pending_size=0 it never waits: no task is needed to run it.
        if self.client.pending_data_size < MAX_UNSENT_BYTES:
            try:  # noqa: SIM105
                self.client.publish(subject, data, reply).send(None)
            except (StopIteration, nats.errors.Error):
                pass  # sent, or lost; whoever needs an answer sends again

    async def subscribe(self, subject: str, receive: Callable[[Message], None], queue: str = "") -> Subscription:
        subscription = _Subscription(self, subject, receive, queue)
        self.denial = None
        try:
            await subscription.open()
            self.subscriptions.add(subscription)
            await self.sync()
        except _FAULTS as error:
            raise UnavailableError(f"lost NATS at {self.address} ({type(error).__name__})") from None
        if self.denial:
            raise BusError(f"these credentials are for another role: {self.denial}")
        return subscription

    async def exchange(self, subject: str, data: bytes, timeout: float) -> bytes:
        if len(data) > self.max_payload:
            raise LimitError(f"the request is {len(data):,} bytes, past the server's limit of {self.max_payload:,}")
        try:
            async with asyncio.timeout(timeout):
                await self._up.wait()
                return (await self.client.request(subject, data, timeout + 1)).data
        except nats.errors.NoRespondersError:
            raise NoRespondersError("no service is running: start one with `busmw up` or `busmw serve`") from None
        except _FAULTS:
            if self.down_since is not None:
                raise UnavailableError(f"cannot reach NATS at {self.address}: {self.address.remedy}") from None
            if self.denial and subject.lower() in self.denial.lower():
                raise BusError(f"these credentials are for another role: {self.denial}") from None
            raise UnavailableError(f"the service did not answer within {timeout:g} s") from None

    def complain(self, text: str) -> None:
        """Logs at most one line a second, whatever a peer sends."""
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + 1
            log.warning("%s", text)

    async def open(self) -> None:
        self.client = client = PatchedClient()
        try:
            async with asyncio.timeout(CONNECT_S):  # left alone, nats-py tries for minutes
                await client.connect(
                    self.address.servers,
                    name=f"busmw {self.address.identity}",
                    inbox_prefix=f"{INBOX}.{self.address.identity}",
                    error_cb=self._on_error,
                    disconnected_cb=self._on_down,
                    reconnected_cb=self._on_up,
                    closed_cb=self._on_closed,
                    connect_timeout=1,
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=0.05,  # type: ignore[arg-type]
                    ping_interval=1,
                    pending_size=0,  # or a call that has been given up is delivered after reconnecting
                    skip_subject_validation=True,
                    **self.address.options,
                )
        except (*_FAULTS, ValueError) as error:
            cause = self._last_error or error
            why = getattr(cause, "strerror", None) or str(cause) or "no answer"
            raise UnavailableError(f"cannot reach NATS at {self.address} ({why}): {self.address.remedy}") from None
        for subscription in list(self.subscriptions):
            await subscription.open()
        await self._on_up()

    async def _on_error(self, error: Exception) -> None:
        # A cancellation that meets a failing connection is swallowed, and nats-py would then go on trying for ever.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        self._last_error = error
        if "permissions violation" in str(error).lower():
            self.denial = str(error).removeprefix("nats: ")
            self.complain(self.denial)

    async def _on_down(self) -> None:
        if self.down_since is None:
            self.down_since = time.monotonic()
        self._up.clear()
        for notice in self.on_down:
            notice()

    async def _on_up(self) -> None:
        self.max_payload = self.client.max_payload
        self.down_since = None
        self._up.set()

    async def _on_closed(self) -> None:
        """nats-py gives up for good on most errors from the server."""
        await self._on_down()
        if not self._closing:
            self.spawn(self._start_over())

    async def _start_over(self) -> None:
        while not self._closing:
            try:
                await self.open()
                return
            except UnavailableError as error:
                self.complain(str(error))
                await asyncio.sleep(0.2)


@asynccontextmanager
async def open_link(address: Address) -> AsyncIterator[NatsLink]:
    link = NatsLink(address)
    await link.open()
    try:
        yield link
    finally:
        await link.close()


@asynccontextmanager
async def store_apart(link: NatsLink) -> AsyncIterator[None]:
    """Gives `storage` a connection of its own. A server reads no more from one on which its store has hung."""
    async with open_link(link.address) as link.for_store:
        yield
