"""The hashes that tie the log's batches together.

Each batch has a hash of its data and headers, and names earlier batches, by number and hash, that nothing had named.
So no writer waits for another, none needs compare-and-swap, and every batch is soon named by a later one. The few that
are not named yet are the head, and their hashes depend on all that came before.
"""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple, Self

from bus_middleware.storage.streams import MESSAGE_ID, Limits, StreamMessage

HASH = "Busmw-Hash"
FOLLOWS = "Busmw-Follows"
WRITTEN = "Busmw-Written"
"""When, and the log's age and size limits then. A restore need not keep the server's own timestamp."""
MAX_LINKS = 8
HEADER_BYTES = 768
"""At most."""


class BatchLink(NamedTuple):
    sequence: int
    written_ms: int
    hash: str

    def __str__(self) -> str:
        return f"{self.sequence}-{self.written_ms}-{self.hash}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        sequence, written_ms, batch_hash = text.split("-")
        if len(bytes.fromhex(batch_hash)) != 16:
            raise ValueError(text)
        return cls(int(sequence), int(written_ms), batch_hash)


def parse_links(text: str) -> list[BatchLink]:
    """Raises ValueError."""
    return [BatchLink.parse(part) for part in text.split(",") if part]


def join_links(links: Iterable[BatchLink]) -> str:
    return ",".join(map(str, links))


def hash_of(data: bytes, headers: Mapping[str, str]) -> str:
    """Headers that a server or a restore may add are left out."""
    ours = sorted(name for name in headers if name == MESSAGE_ID or (name.startswith("Busmw-") and name != HASH))
    hasher = sha256("".join(f"{name}: {headers[name]}\n" for name in ours).encode(errors="replace") + b"\n")
    hasher.update(data)
    return hasher.hexdigest()[:32]


def is_changed(message: StreamMessage) -> bool:
    return HASH in message.headers and message.headers[HASH] != hash_of(message.data, message.headers)


def written(headers: Mapping[str, str]) -> tuple[int, Limits | None]:
    try:
        at_ms, max_age_s, max_bytes = map(int, headers[WRITTEN].split())
    except (KeyError, ValueError):
        return 0, None
    return at_ms, Limits(max_age_s, max_bytes)


def link_to(sequence: int, headers: Mapping[str, str]) -> BatchLink:
    """A batch from before the chain is known by its headers."""
    return BatchLink(sequence, written(headers)[0], headers.get(HASH) or hash_of(b"", headers))


def followed(headers: Mapping[str, str]) -> list[BatchLink]:
    try:
        return parse_links(headers.get(FOLLOWS, ""))
    except ValueError:
        return []  # the batch fails its own hash


def is_after_cut(message: StreamMessage) -> bool:
    """Whether it names a batch of its own number or later, so that the log had lost its end before it."""
    return any(link.sequence >= message.sequence for link in followed(message.headers))


class Head:
    """The batches that no other is known to name."""

    def __init__(self) -> None:
        self.links: set[BatchLink] = set()

    def add(self, link: BatchLink, follows: Iterable[BatchLink]) -> None:
        self.links.difference_update(follows)
        self.links.add(link)

    def note(self, sequence: int, headers: Mapping[str, str]) -> None:
        if HASH in headers:
            self.add(link_to(sequence, headers), followed(headers))

    def headers(self, now_ms: int, limits: Limits) -> dict[str, str]:
        """For the next batch, all but its hash."""
        headers = {WRITTEN: f"{now_ms} {int(limits.max_age_s)} {limits.max_bytes}"}
        return headers | {FOLLOWS: join_links(sorted(self.links)[:MAX_LINKS])} if self.links else headers
