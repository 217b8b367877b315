"""Streams in JetStream, and their durable consumers. Only the service opens them."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import nats.errors
from nats.aio.msg import Msg
from nats.js import api
from nats.js import errors as js_errors

from bus_middleware.errors import UnavailableError
from bus_middleware.runtime.retrying import retry
from bus_middleware.storage.buckets import jetstream, replicated, store_errors, stored_name
from bus_middleware.transport.connection import NatsLink

MESSAGE_ID = "Nats-Msg-Id"
DEDUP_S = 120
"""How long the server itself knows a message's id."""
ACK_WAIT_S = 4
"""A message whose holder has said nothing for this long goes to another."""
MIN_BYTES = 4_000_000
MAX_MESSAGE_BYTES = 32 * 1024 * 1024 - 4096
"""JetStream acknowledges a record past 32 MiB with its own header, and then loses it and the next one."""
_ANSWER_S = 2


class Limits(NamedTuple):
    max_age_s: float
    max_bytes: int


class StreamState(NamedTuple):
    first: int
    last: int
    """Sequence numbers. In an empty stream, `first` is past `last`."""
    bytes: int
    limits: Limits
    created_ms: int
    """Tells this stream from one of the same name in a store that was lost."""


class Stored(NamedTuple):
    sequence: int
    is_new: bool
    """False if a message with its id was there already. `sequence` is then that one's."""


class Backlog(NamedTuple):
    messages: int
    after: int
    """All up to this sequence number are acknowledged; 0 until the first is."""
    created_ms: int


@dataclass(slots=True)
class StreamMessage:
    sequence: int
    at_ms: int
    headers: dict[str, str]
    data: bytes
    receipt: str = ""


def tightest(*limits: Limits) -> Limits:
    return Limits(min(each.max_age_s for each in limits), min(each.max_bytes for each in limits))


class Stream:
    def __init__(self, link: NatsLink, name: str, subjects: str, *, until_consumed: bool = False) -> None:
        """With `until_consumed`, a message is kept only while a consumer still needs it."""
        self.former_limits: set[Limits] = set()
        """Those that `ensure` has replaced."""
        self._link = link
        self._name = stored_name(link, name)
        self._subjects = subjects
        self._retention = api.RetentionPolicy.INTEREST if until_consumed else api.RetentionPolicy.LIMITS

    async def ensure(self, limits: Limits, *, update: bool) -> Limits:
        """Makes the stream if it is missing. Returns its limits, which are lower where the server lacks the room."""
        js = jetstream(self._link)
        limits = Limits(limits.max_age_s, max(limits.max_bytes, MIN_BYTES))
        with store_errors():
            try:
                config = (await js.stream_info(self._name)).config
            except js_errors.NotFoundError:
                config = await self._create(limits)
                limits = Limits(limits.max_age_s, config.max_bytes or 0)
            if update and _limits(config) != limits:
                self.former_limits.add(_limits(config))
                config = config.evolve(**_settings(limits))
                try:
                    config = (await js.update_stream(config)).config
                except js_errors.APIError as error:
                    if not lacks_room(error.description):
                        raise
                    had = (await js.stream_info(self._name)).config.max_bytes
                    config = (await js.update_stream(config, max_bytes=had)).config
        return _limits(config)

    async def _create(self, limits: Limits) -> api.StreamConfig:
        js = jetstream(self._link)
        config = api.StreamConfig(self._name, subjects=[self._subjects], retention=self._retention, **_settings(limits))
        size = limits.max_bytes
        while True:
            config.max_bytes = size
            try:
                made = (await replicated(lambda n: js.add_stream(config, num_replicas=n))).config
                break
            except js_errors.APIError as error:
                if not lacks_room(error.description) or size <= MIN_BYTES // 4:
                    raise
                size //= 2
        if size < limits.max_bytes:  # that may be all of the server's room, and approvals need some too
            made = (await js.update_stream(made, max_bytes=size // 2)).config
        return made

    async def state(self) -> StreamState:
        with store_errors():
            info = await jetstream(self._link).stream_info(self._name)
        held = info.state
        first = held.first_seq if held.messages else held.last_seq + 1
        assert info.created
        created_ms = int(info.created.timestamp() * 1000)
        return StreamState(first, held.last_seq, held.bytes, _limits(info.config), created_ms)

    async def publish(self, subject: str, data: bytes, headers: dict[str, str]) -> Stored:
        """Returns once it is stored. The headers must fit in `max_payload` too."""
        with store_errors():
            ack = await jetstream(self._link).publish(subject, data, _ANSWER_S + len(data) / 5e6, headers=headers)
        return Stored(ack.seq, is_new=not ack.duplicate)

    async def get(self, sequence: int) -> StreamMessage | None:
        with store_errors():
            try:
                message = await jetstream(self._link).get_msg(self._name, sequence)
            except js_errors.NotFoundError:
                return None
        assert message.time
        return StreamMessage(sequence, int(message.time.timestamp() * 1000), message.headers or {}, message.data or b"")

    async def read(
        self, first: int, *, since_ms: int | None = None, subject: str | None = None, max_bytes: int | None = None
    ) -> list[StreamMessage]:
        """The next messages from a sequence number, or else from a time. With no `max_bytes`, their headers alone.

        In a cluster, a new consumer may be confirmed before the other nodes can reach it, so a read is tried twice.
        """
        return await retry(partial(self._read, first, since_ms, subject, max_bytes), 0)

    async def _read(
        self, first: int, since_ms: int | None, subject: str | None, max_bytes: int | None
    ) -> list[StreamMessage]:
        js = jetstream(self._link)
        config = api.ConsumerConfig(
            ack_policy=api.AckPolicy.NONE,
            filter_subject=subject,
            headers_only=max_bytes is None,
            inactive_threshold=10,
            mem_storage=True,
            num_replicas=None if self._retention == api.RetentionPolicy.INTEREST else 1,
        )
        if since_ms is None:
            config.deliver_policy, config.opt_start_seq = api.DeliverPolicy.BY_START_SEQUENCE, max(first, 1)
        else:
            config.deliver_policy = api.DeliverPolicy.BY_START_TIME
            config.opt_start_time = datetime.fromtimestamp(since_ms / 1000, UTC)
        with store_errors():
            reader = await js.add_consumer(self._name, config)
            try:
                async with self.pulling(reader.name) as puller:
                    messages = await puller.fetch(batch=2000, no_wait=True, max_bytes=max_bytes or 0)
                    messages = messages or await puller.fetch(batch=1, no_wait=True)  # one may be past `max_bytes`
            finally:
                with suppress(UnavailableError):
                    await self.remove_consumer(reader.name)
        if reader.num_pending and not messages:
            raise UnavailableError("JetStream broke off a read of the log; try again")
        return messages

    async def add_consumer(self, name: str, subject: str) -> None:
        """A new one starts with the next message; one that exists keeps its place."""
        js = jetstream(self._link)
        with store_errors():
            try:
                await js.consumer_info(self._name, name)
            except js_errors.NotFoundError:
                await js.add_consumer(
                    self._name,
                    durable_name=name,
                    filter_subject=subject,
                    deliver_policy=api.DeliverPolicy.NEW,
                    ack_wait=ACK_WAIT_S,
                    max_ack_pending=10_000,
                )

    async def remove_consumer(self, name: str) -> None:
        with store_errors(), suppress(js_errors.NotFoundError):
            await jetstream(self._link).delete_consumer(self._name, name)

    async def consumer_names(self) -> list[str]:
        """Not nats-py's listing, which in a cluster waits for each consumer, even a reader that a cut has lost."""
        subject = f"{api.DEFAULT_PREFIX}.CONSUMER.NAMES.{self._name}"
        names: list[str] = []
        with store_errors():
            while True:
                request = json.dumps({"offset": len(names)}).encode()
                page = await jetstream(self._link)._api_request(subject, request, _ANSWER_S)
                names += page["consumers"] or ()
                if not page["consumers"] or len(names) >= page["total"]:
                    return names

    async def backlog(self, consumer: str) -> Backlog | None:
        with store_errors():
            try:
                info = await jetstream(self._link).consumer_info(self._name, consumer)
            except js_errors.NotFoundError:
                return None
        assert info.ack_floor and info.delivered and info.created
        done = info.ack_floor if info.num_ack_pending else info.delivered
        waiting = (info.num_pending or 0) + (info.num_ack_pending or 0)
        return Backlog(waiting, done.stream_seq, int(info.created.timestamp() * 1000))

    @asynccontextmanager
    async def pulling(self, consumer: str) -> AsyncIterator["Puller"]:
        client = self._link.for_store.client
        puller = Puller(self._link.for_store, f"{api.DEFAULT_PREFIX}.CONSUMER.MSG.NEXT.{self._name}.{consumer}")
        with store_errors():
            subscription = await client.subscribe(puller.inbox, cb=puller.arrived.put)
        try:
            yield puller
        finally:
            with suppress(nats.errors.Error, OSError):
                await subscription.unsubscribe()


class Puller:
    """nats-py's own `fetch` cannot bound a batch by its bytes, and takes a deleted consumer for an idle one."""

    def __init__(self, link: NatsLink, subject: str) -> None:
        self._link, self._subject = link, subject
        self.inbox = link.client.new_inbox()
        self.arrived: asyncio.Queue[Msg] = asyncio.Queue()

    async def next(self) -> StreamMessage | None:
        """Waits a moment for one message. Raises UnavailableError if the consumer does not answer."""
        return next(iter(await self.fetch(batch=1, expires=int(_ANSWER_S / 2 * 1e9))), None)

    async def fetch(self, **request: int) -> list[StreamMessage]:
        messages: list[StreamMessage] = []
        with store_errors():
            await self._link.client.publish(self._subject, json.dumps(request).encode(), self.inbox)
            while len(messages) < request["batch"]:
                if self.arrived.empty():
                    try:
                        message = await asyncio.wait_for(self.arrived.get(), _ANSWER_S)
                    except TimeoutError:
                        if messages:
                            break
                        raise
                else:
                    message = self.arrived.get_nowait()
                if not message.reply:  # a status, which ends the request
                    status = message.headers or {}
                    if status.get("Status") == "503" or "Deleted" in status.get("Description", ""):
                        raise js_errors.NotFoundError(description="a consumer is gone")
                    break
                tokens = message.reply.split(".")
                sequence, _, at_ns, pending = map(int, tokens[5:9] if len(tokens) == 9 else tokens[7:11])
                messages.append(
                    StreamMessage(sequence, at_ns // 10**6, message.headers or {}, message.data, message.reply)
                )
                if not pending:
                    break
        return messages

    def acknowledge(self, message: StreamMessage) -> None:
        self._link.send(message.receipt, b"+ACK")

    def hold(self, message: StreamMessage) -> None:
        """Keeps it ours for ACK_WAIT_S more."""
        self._link.send(message.receipt, b"+WPI")

    def release(self, message: StreamMessage) -> None:
        self._link.send(message.receipt, b"-NAK")


def _settings(limits: Limits) -> dict[str, Any]:
    age = limits.max_age_s
    return {"max_age": age, "max_bytes": limits.max_bytes, "duplicate_window": min(age, DEDUP_S)}


def _limits(config: api.StreamConfig) -> Limits:
    return Limits(config.max_age or 0, config.max_bytes or 0)


def lacks_room(description: str | None) -> bool:
    return any(words in (description or "") for words in ("insufficient storage", "resource limits exceeded"))
