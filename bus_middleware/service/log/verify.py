"""Checks the chain. A service hashes the batches, a page at a time, and whoever asked compares the links."""

from collections.abc import Awaitable, Callable
from functools import partial

from bus_middleware.protocol.log import Damage, HashedBatch, HashPage, HashQuery, Verification
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.runtime.heavy import off_loop_if_large
from bus_middleware.service.log import chain, content
from bus_middleware.service.log.chain import BatchLink
from bus_middleware.service.log.index import count_of
from bus_middleware.service.log.reading import BatchReader, damage_at, merged
from bus_middleware.service.log.store import LogStore
from bus_middleware.storage.streams import MAX_MESSAGE_BYTES, Limits, StreamMessage

_PAGE_BYTES = 8 * 1024 * 1024
_CLOCK_SKEW_MS = 60_000
"""Between the service that wrote a batch and the server that expired it."""


async def hash_page(store: LogStore, after: int, max_payload: int) -> HashPage:
    head = chain.join_links(store.head.links)  # before the state, so that the log reaches as far
    state = await store.events.state()
    messages, end = await BatchReader(store.events).forward(max(after + 1, state.first), state.last, _PAGE_BYTES)
    if len(messages) > (most := max_payload // chain.HEADER_BYTES):
        messages, end = messages[:most], messages[most - 1].sequence
    batches = [await _hashed(store, message) for message in messages]
    now = await store.events.state()
    return HashPage(
        batches=batches,
        cursor=end,
        head=head,
        first=now.first,
        last=state.last,
        bytes=now.bytes,
        maxAgeS=now.limits.max_age_s,
        maxBytes=now.limits.max_bytes,
        now=clock_ms(),
    )


async def _hashed(store: LogStore, message: StreamMessage) -> HashedBatch:
    headers = message.headers
    changed = await off_loop_if_large(len(message.data), partial(chain.is_changed, message))
    return HashedBatch(
        sequence=message.sequence,
        records=count_of(message),
        headers={name: headers[name] for name in (chain.HASH, chain.FOLLOWS, chain.WRITTEN) if name in headers},
        changed=changed or await content.is_damaged(store.content, message),
    )


async def verify(read: Callable[[HashQuery], Awaitable[HashPage]], kept: list[BatchLink]) -> Verification:
    """Checks the log as it stands at the start, and that it still holds all that led up to the head `kept`."""
    page = start = await read({"after": 0})
    checker = _Checker(start)
    while True:
        checker.add(page)
        if page["cursor"] >= min(start["last"], page["last"]):
            return checker.finish(page, chain.parse_links(start["head"]), kept)
        page = await read({"after": page["cursor"]})


class _Checker:
    def __init__(self, start: HashPage) -> None:
        self._hashes: dict[int, str | None] = {}
        self._head = chain.Head()
        self._damage: list[Damage] = []
        self._absent: list[BatchLink] = []
        self._limits = {Limits(start["maxAgeS"], start["maxBytes"])}
        self._last = self._records = self._unchained = 0

    def add(self, page: HashPage) -> None:
        for batch in page["batches"]:
            sequence, headers = batch["sequence"], batch["headers"]
            self._pass_to(sequence - 1, page["first"])
            if batch["changed"]:
                self._damage.append(damage_at("changed", sequence))
            else:
                for link in chain.followed(headers):
                    self._compare(link, sequence)
            if chain.HASH not in headers:
                self._unchained += batch["records"]
                if self._head.links:
                    self._damage.append(damage_at("unchained", sequence))
            if limits := chain.written(headers)[1]:
                self._limits.add(limits)
            self._head.note(sequence, headers)
            self._hashes[sequence], self._last = headers.get(chain.HASH), sequence
            self._records += batch["records"]
        self._pass_to(page["cursor"], page["first"])

    def finish(self, page: HashPage, saved: list[BatchLink], kept: list[BatchLink]) -> Verification:
        for link in [*saved, *kept]:
            self._compare(link, self._last + 1)
        first = page["first"]
        if early := [link for link in self._absent if link.sequence < first and not self._could_expire(link, page)]:
            self._damage.append(damage_at("removed", min(early).sequence, first - 1))
        found = Verification(
            records=self._records,
            unchained=self._unchained,
            expired=0 if early else max(first - 1, 0),
            damage=merged(self._damage),
            head=chain.join_links(sorted(self._head.links)),
        )
        if held := [link for link in kept if link.sequence >= first]:
            found["keptHead"] = "holds" if all(self._hashes.get(x.sequence) == x.hash for x in held) else "broken"
        elif kept:
            found["keptHead"] = "broken" if set(kept) & set(early) else "expired"
        return found

    def _pass_to(self, sequence: int, first: int) -> None:
        """No batch after the last one was found, up to this."""
        if (start := max(self._last + 1, first)) <= sequence:
            self._damage.append(damage_at("missing", start, sequence))
        self._last = max(self._last, sequence)

    def _compare(self, link: BatchLink, named_by: int) -> None:
        if link.sequence >= named_by:
            self._damage.append(damage_at("cut", named_by, link.sequence))
        elif link.sequence not in self._hashes:
            self._absent.append(link)
        elif self._hashes[link.sequence] != link.hash:
            self._damage.append(damage_at("changed", link.sequence))

    def _could_expire(self, link: BatchLink, page: HashPage) -> bool:
        """Under any limits that the log has had. A full log is within one batch of its size."""
        return any(
            page["now"] - link.written_ms > max_age_s * 1000 - _CLOCK_SKEW_MS
            or page["bytes"] > max_bytes - min(MAX_MESSAGE_BYTES, max_bytes // 2) - chain.HEADER_BYTES
            for max_age_s, max_bytes in self._limits
        )
