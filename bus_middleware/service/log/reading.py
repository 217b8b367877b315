"""Fetches the log's batches, and notes those that should be there and are not."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from bus_middleware.errors import UnavailableError
from bus_middleware.protocol.log import Damage, DamageKind
from bus_middleware.storage.streams import Stream, StreamMessage

_RUN_BYTES = 8 * 1024 * 1024
_RUN_MESSAGES = 1000
_SMALL_BYTES = 128 * 1024
_AT_ONCE = 16


def merged(damage: Iterable[Damage]) -> list[Damage]:
    """In order, with neighbours of one kind as one."""
    ranges: list[Damage] = []
    for each in sorted(damage, key=lambda each: (each["kind"], each["first"])):
        if ranges and ranges[-1]["kind"] == each["kind"] and each["first"] <= ranges[-1]["last"] + 1:
            ranges[-1]["last"] = max(ranges[-1]["last"], each["last"])
        else:
            ranges.append(each.copy())
    return sorted(ranges, key=lambda each: each["first"])


def damage_at(kind: DamageKind, first: int, last: int | None = None) -> Damage:
    return Damage(kind=kind, first=first, last=first if last is None else last)


class BatchReader:
    def __init__(self, stream: Stream) -> None:
        self.missing: list[Damage] = []
        """Retention may have taken some of these meanwhile."""
        self._stream = stream

    async def forward(self, first: int, last: int, max_bytes: int | None) -> tuple[list[StreamMessage], int]:
        """The next batches, and the number up to which it has looked. With no `max_bytes`, their data may be empty."""
        if first > last:
            return [], last
        messages = await self._read(first, max_bytes)
        end = messages[-1].sequence if messages else first
        if not messages:  # a replica is behind, or a damaged block stops consumers: the leader is asked for each
            for end in range(first, min(last, first + _RUN_MESSAGES) + 1):
                if message := await self._stream.get(end):
                    messages = [message]
                    break
        for sequence in [*(message.sequence for message in messages), end + 1]:
            if sequence > first:
                self.missing.append(damage_at("missing", first, sequence - 1))
            first = sequence + 1
        return messages, end

    async def each(self, sequences: Iterable[int]) -> AsyncGenerator[StreamMessage, None]:
        """Small batches are fetched several at a time."""
        sequences, count = iter(sequences), 1
        while some := list(islice(sequences, count)):
            found = await asyncio.gather(*map(self._stream.get, some))
            self.missing += [damage_at("missing", n) for n, message in zip(some, found, strict=True) if not message]
            messages = [message for message in found if message]
            count = min(2 * count, _AT_ONCE) if sum(len(message.data) for message in messages) < _SMALL_BYTES else 1
            for message in messages:
                yield message

    async def backward(self, sized: Iterable[tuple[int, int]]) -> AsyncGenerator[StreamMessage, None]:
        """The batches with these numbers and sizes. A consumer brings neighbours several times as fast as `each`."""
        apart: list[int] = []
        for run, size in _runs(sized):
            if size < _SMALL_BYTES and len(run) < _AT_ONCE:
                apart += run
                if len(apart) < _AT_ONCE:
                    continue
                run = []
            async for message in self.each(apart):
                yield message
            apart = []
            read = {m.sequence: m for m in await self._read(run[-1], size + 512 * len(run))} if run else {}
            for sequence in run:
                if found := read.get(sequence) or await anext(self.each([sequence]), None):
                    yield found
        async for message in self.each(apart):
            yield message

    async def _read(self, first: int, max_bytes: int | None) -> list[StreamMessage]:
        with suppress(UnavailableError):  # in a true outage, the `get` that follows fails too
            return await self._stream.read(first, max_bytes=max_bytes)
        return []


def _runs(sized: Iterable[tuple[int, int]]) -> Iterator[tuple[list[int], int]]:
    """Falling numbers in runs of neighbours, each with its size. The first are short, since they may fill the page."""
    run: list[int] = []
    total, most = 0, 1
    for sequence, size in sized:
        if run and (sequence != run[-1] - 1 or total + size > _RUN_BYTES or len(run) == most):
            yield run, total
            run, total, most = [], 0, min(2 * most, _RUN_MESSAGES)
        run.append(sequence)
        total += size
    if run:
        yield run, total
