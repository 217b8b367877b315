"""Key-value buckets in JetStream. Only the service opens them."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

import nats.errors
from nats.js import JetStreamContext
from nats.js import errors as js_errors
from nats.js.api import Header, StreamInfo
from nats.js.kv import KV_DEL, KV_OP, KeyValue, _is_key_valid

from bus_middleware.errors import LimitError, UnavailableError
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.storage.store import Store
from bus_middleware.transport.connection import NatsLink

Created = TypeVar("Created")
Answer = TypeVar("Answer")
Packed = tuple[bytes, int]
"""A value as it is stored, and its revision."""

ABSENT: Packed = pack(None), 0

PART_NAME = "[A-Za-z0-9-]+"
"""With no underscore, which a namespace may have: a backup tells by a name alone whose stream it is."""

_EXPECTED_REVISION = Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value
_NOT_CLUSTERED = 10074
_NO_LEADER = 10008
_WRONG_REVISION = 10071
_WRITE_IN_FLIGHT = 10164  # from a cluster of NATS 2.11 or later, while another write to the key is being replicated
_IN_FLIGHT_WAITS_S = (0.01, 0.05, 0.2, 0.5, 1)
_ANSWER_S = 2
_CUT_OFF = (nats.errors.OutboundBufferLimitError, nats.errors.ConnectionClosedError, ConnectionError)
_HEADER_BYTES = 1024  # the server counts headers, and closes a connection that sends too much


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except _CUT_OFF:
        raise UnavailableError("NATS is unreachable, so nothing can be stored or read") from None
    except TimeoutError:
        raise UnavailableError("JetStream is not available (it does not answer)") from None
    except (nats.errors.Error, OSError) as error:
        why = getattr(error, "description", None) or type(error).__name__
        if getattr(error, "err_code", None) == _NO_LEADER:
            raise UnavailableError("JetStream has no leader; can most nodes of the cluster reach each other?") from None
        raise UnavailableError(f"JetStream is not available ({why}); is it enabled on this NATS?") from None


def jetstream(link: NatsLink) -> JetStreamContext:
    return link.for_store.client.jetstream(timeout=_ANSWER_S)


def stored_name(link: NatsLink, part: str) -> str:
    assert re.fullmatch(PART_NAME, part), f"{part} must match {PART_NAME}"
    return f"{link.subjects.namespace}_{part}"


async def replicated(create: Callable[[int], Awaitable[Created]]) -> Created:
    """Creates something with three replicas, or with one on a server that is in no cluster."""
    try:
        return await create(3)
    except js_errors.APIError as error:
        if error.err_code != _NOT_CLUSTERED:
            raise
    return await create(1)


class Bucket(Store):
    """Is made when it is found missing. A key that has not been written for `max_age_s` goes."""

    def __init__(self, link: NatsLink, name: str, *, max_age_s: float | None = None) -> None:
        super().__init__()
        self._link = link
        self._name = stored_name(link, name)
        self._max_age_s = max_age_s
        self._opened: KeyValue | None = None
        self._context = jetstream(link)

    async def get(self, key: str) -> tuple[Any, int]:
        data, revision = await self._read(key)
        return unpack(data), revision

    async def swap(self, key: str, value: Any, revision: int) -> int | None:
        data, limit = pack(value), self._link.max_payload - _HEADER_BYTES
        if len(data) > limit:
            raise LimitError(f"{len(data):,} bytes cannot be stored; the server's limit is {limit:,}")
        with self._errors():
            try:
                written = await self._publish(key, data, revision)
                if not (written or revision) and (marker := await self._removal_revision(key)):
                    written = await self._publish(key, data, marker)
            except js_errors.APIError as error:
                if error.err_code != _WRITE_IN_FLIGHT:
                    raise
                return None
        return written

    async def keys(self, group: str) -> list[str]:
        prefix = f"$KV.{self._name}."
        with self._errors():
            await self._open()
            info = await self._jetstream().stream_info(f"KV_{self._name}", subjects_filter=f"{prefix}{group}.>")
        return [subject.removeprefix(prefix) for subject in info.state.subjects or ()]

    async def remove(self, key: str, revision: int | None = None) -> None:
        # Never purge by subject: a clustered 2.9 server that restarts replays that as a purge of the whole bucket.
        with self._errors():
            if not revision:
                await self._publish(key, b"", None, removal=True)
                return
            for wait_s in _IN_FLIGHT_WAITS_S:
                try:
                    await self._publish(key, b"", revision, removal=True)
                    return
                except js_errors.APIError as error:
                    if error.err_code != _WRITE_IN_FLIGHT:
                        raise
                await asyncio.sleep(wait_s)  # no revision was compared, and the other write may yet fail
        raise UnavailableError("JetStream is not available (an earlier write to the key has not finished)")

    async def _info(self) -> StreamInfo:
        with self._errors():
            await self._open()
            return await self._jetstream().stream_info(f"KV_{self._name}")

    async def _read(self, key: str) -> Packed:
        async def read() -> KeyValue.Entry:
            return await (await self._open()).get(key)

        with self._errors():
            try:
                entry = await self._once_led(read)
            except js_errors.KeyNotFoundError:
                return ABSENT
        return entry.value or ABSENT[0], entry.revision or 0

    async def _publish(self, key: str, data: bytes, revision: int | None, *, removal: bool = False) -> int | None:
        """The new revision, or None if the key is not at `revision`. nats-py's `update` cannot send a message id."""
        if self._opened is None:
            await self._once_led(self._open)
        if not _is_key_valid(key):
            raise js_errors.InvalidKeyError(key)
        headers = {KV_OP: KV_DEL} if removal else {}
        if revision is not None:
            headers[_EXPECTED_REVISION] = str(revision)
        if revision and self._link.for_store.cluster_version.startswith("2.9."):
            # Before 2.9.21, a cluster compares revisions only before it replicates, so writes that are in flight
            # together would all win. It does drop a message whose id it has seen.
            headers[Header.MSG_ID.value] = f"{key}@{revision}"
        subject = f"$KV.{self._name}.{key}"
        while True:
            try:
                ack = await self._once_led(lambda: self._jetstream().publish(subject, data, headers=headers))
            except js_errors.APIError as error:
                if error.err_code != _WRONG_REVISION:
                    raise
                return None
            if not ack.duplicate:
                return ack.seq
            if not 0 < ack.seq <= (revision or 0):
                return None
            # No rival has the id, but an earlier write, made under a leader that numbered the revisions differently.
            headers[Header.MSG_ID.value] += f"@{ack.seq}"

    async def _once_led(self, request: Callable[[], Awaitable[Answer]]) -> Answer:
        """A cluster that is electing a leader may turn a request down at once, having done nothing.

        That is waited on as silence is, so that the caller can tell it from an outage that will last.
        """
        end = monotonic() + _ANSWER_S
        while True:
            try:
                return await request()
            except (js_errors.ServiceUnavailableError, js_errors.NoStreamResponseError) as error:
                code = getattr(error, "err_code", None)
                is_electing = self._link.for_store.cluster_version and code in (_NO_LEADER, None)
                if not is_electing or monotonic() > end:
                    raise
            await asyncio.sleep(0.1)

    def _jetstream(self) -> JetStreamContext:
        if self._context._nc is not self._link.for_store.client:  # connecting anew replaces the client
            self._context = jetstream(self._link)
        return self._context

    async def _removal_revision(self, key: str) -> int | None:
        """A removed key keeps a marker, which the next write must replace."""
        try:
            await (await self._open()).get(key)
        except js_errors.KeyNotFoundError as error:
            return error.entry.revision if error.entry else None
        return None

    async def _open(self) -> KeyValue:
        if self._opened is None:
            js = self._jetstream()
            try:
                self._opened = await js.key_value(self._name)
            except js_errors.BucketNotFoundError:
                self._opened = await replicated(
                    lambda n: js.create_key_value(bucket=self._name, replicas=n, ttl=self._max_age_s)
                )
        return self._opened

    def _close(self) -> None:
        self._opened = None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with store_errors():
                yield
        except UnavailableError:
            self._close()
            raise
