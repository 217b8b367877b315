"""JetStream's snapshots of a namespace's streams, which keep sequence numbers, times and consumers.

A bucket is a stream too. While a restore is unfinished, an empty stream says so, and no service starts.
"""

import json
import re
import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any

import nats.errors
from nats.js import api
from nats.js import errors as js_errors

from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.hooks.model import Json, Model
from bus_middleware.runtime.retrying import ELECTION_S, retry
from bus_middleware.storage.buckets import PART_NAME, jetstream, replicated, store_errors, stored_name
from bus_middleware.storage.s2 import S2Tail
from bus_middleware.storage.streams import MIN_BYTES, lacks_room
from bus_middleware.transport.connection import NatsLink

CHUNK_BYTES = 64 * 1024
"""The server waits only 10 ms for a reader that is behind, so this also sets the slowest pace: 6 MB a second."""
_SILENCE_S = 30
_UNPACKED_BYTES_PER_S = 2e6
_UNFINISHED = "restoring"
_TAR_BLOCK = 512
_ARCHIVE_END = bytes(5)
"""Of a tar archive, and of the format that nats-server 2.15 writes instead."""


class Snapshot(Model):
    """What the server said of a stream when it began to copy it."""

    config: Json
    state: Json

    @property
    def name(self) -> str:
        return str(self.config.get("name"))


def part_of(namespace: str, stream: str) -> str | None:
    """`roster` for `KV_busmw_roster`, and `log` for `busmw_log`. None if the stream is not this namespace's."""
    found = re.fullmatch(f"(?:KV_)?{re.escape(namespace)}_({PART_NAME})", stream)
    return found[1] if found else None


async def list_streams(link: NatsLink) -> list[str]:
    """The namespace's streams and buckets, without the sign of an unfinished restore."""
    names: list[str] = []
    while page := (await _ask(link, "STREAM.NAMES", {"offset": len(names)}, again=True))["streams"]:
        names += page
    return [name for name in names if part_of(link.subjects.namespace, name) not in (None, _UNFINISHED)]


async def require_whole(link: NatsLink) -> None:
    if await _restorer(link):
        raise BusError("a restore into this store has not finished; wait for it, or run `busmw restore FILE` again")


@asynccontextmanager
async def reading(link: NatsLink, stream: str) -> AsyncIterator[tuple[Snapshot, AsyncIterator[bytes]]]:
    """A snapshot and its bytes, which raise at their end unless all of it came. The stream takes writes meanwhile."""
    with store_errors():
        inbox = await link.client.subscribe(link.client.new_inbox())

    async def chunks() -> AsyncIterator[bytes]:
        tail, number = S2Tail(), 0
        with store_errors():
            while (message := await inbox.next_msg(_SILENCE_S)).data:
                number += 1
                if message.reply:
                    if not message.reply.endswith(f".{number}"):
                        raise BusError(f"part of {stream} was lost on its way from NATS; try again, on a faster disk")
                    link.send(message.reply, b"")
                tail.feed(message.data)
                yield message.data
        # An older server that cannot read a block still ends the tar archive properly, with a last file that says why.
        end = tail.last(4 * _TAR_BLOCK)
        if end.startswith(b"errors.txt\0"):
            why = end[_TAR_BLOCK:].rstrip(b"\0").decode(errors="replace")
            raise BusError(f"NATS cannot read all of {stream} ({why})")
        status = (message.headers or {}).get("Status", "204")
        if status != "204" or not end.endswith(_ARCHIVE_END):
            raise BusError(f"NATS broke off its copy of {stream}; try again")

    try:
        request = {"deliver_subject": inbox.subject, "chunk_size": CHUNK_BYTES}
        reply = await _ask(link, f"STREAM.SNAPSHOT.{stream}", request)
        yield Snapshot(config=reply["config"], state=reply["state"]), chunks()
    finally:
        with suppress(nats.errors.Error, OSError):
            await inbox.unsubscribe()


class Restorer:
    """Fills a namespace that is empty, or that holds only what an unfinished restore left."""

    def __init__(self, link: NatsLink) -> None:
        self._link = link
        self._id = secrets.token_hex(8)
        self._sign = stored_name(link, _UNFINISHED)
        self._replicas = 1

    async def begin(self) -> None:
        link, js = self._link, jetstream(self._link)
        held = await list_streams(link)
        resumes = await _restorer(link)
        if held and not resumes:
            raise BusError(
                "this store already holds a bus's data, and a restore overwrites nothing; "
                "set BUSMW_HOME to an empty folder, or BUSMW_URL to a NATS on which no service has run"
            )
        with store_errors():
            if resumes:
                info = await js.update_stream((await js.stream_info(self._sign)).config, description=self._id)
            else:
                info = await replicated(lambda n: js.add_stream(name=self._sign, description=self._id, num_replicas=n))
        self._replicas = info.config.num_replicas or 1
        for stream in held:
            await _ask(link, f"STREAM.DELETE.{stream}")

    async def add(self, snapshot: Snapshot, chunks: Iterable[bytes]) -> None:
        link, name = self._link, snapshot.name
        subject = await self._offer(snapshot)
        patience_s = _SILENCE_S + snapshot.state["bytes"] / _UNPACKED_BYTES_PER_S
        for chunk in chain(chunks, [b""]):  # the empty one has the server unpack them
            with store_errors():
                reply = (await link.client.request(subject, chunk, _SILENCE_S if chunk else patience_s)).data
            if error := reply and (json.loads(reply).get("error") if reply.startswith(b"{") else reply.decode()):
                why = error["description"] if isinstance(error, dict) else error
                raise BusError(f"NATS did not take {name} ({why}); mend that, and run this again")

        async def check() -> None:
            info = await _ask(link, f"STREAM.INFO.{name}")
            if info["state"]["last_seq"] < snapshot.state["last_seq"]:
                raise BusError(f"NATS restored only a part of {name}")
            if not all(replica["current"] for replica in info.get("cluster", {}).get("replicas", ())):
                raise UnavailableError(f"{name} has not reached all of its nodes")

        await retry(check, patience_s)

    async def finish(self) -> None:
        if await _restorer(self._link) != self._id:
            raise BusError("another `busmw restore` has taken over this store")
        await _ask(self._link, f"STREAM.DELETE.{self._sign}")

    async def _offer(self, snapshot: Snapshot) -> str:
        """Where to send its bytes. Its limit is lowered to fit a smaller server, but never below what it holds."""
        config = snapshot.config | {"num_replicas": self._replicas}
        while True:
            try:
                request = {"config": config, "state": snapshot.state}
                return str((await _ask(self._link, f"STREAM.RESTORE.{snapshot.name}", request))["deliver_subject"])
            except NoRoomError:
                config["max_bytes"] //= 2
                if config["max_bytes"] < max(snapshot.state["bytes"], MIN_BYTES // 4):
                    raise


class NoRoomError(BusError):
    """The server cannot set aside as much as a stream may grow to."""


async def _restorer(link: NatsLink) -> str | None:
    """The id of a restore that has begun and not finished."""
    with store_errors(), suppress(js_errors.NotFoundError):
        return (await jetstream(link).stream_info(stored_name(link, _UNFINISHED))).config.description
    return None


async def _ask(link: NatsLink, operation: str, request: Json | None = None, *, again: bool = False) -> Any:
    """nats-py has no calls for snapshots. With `again`, waits out an election."""
    if again:
        return await retry(partial(_ask, link, operation, request), ELECTION_S)
    try:
        with store_errors():
            data = json.dumps(request).encode() if request else b""
            reply = json.loads((await link.client.request(f"{api.DEFAULT_PREFIX}.{operation}", data, 5)).data)
    except UnavailableError:
        if link.denial:
            raise BusError("only the service's user may use JetStream; set BUSMW_CREDS to its file") from None
        raise
    if error := reply.get("error"):
        why = error.get("description", "")
        raise (NoRoomError if lacks_room(why) else UnavailableError)(f"NATS refused {operation} ({why})")
    return reply
