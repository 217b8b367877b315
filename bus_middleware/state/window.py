"""A sliding window over events, each counted once. No I/O, no clock.

A count is a list of entries, in order of arrival. Older hits are sealed into chunks, which are stored apart and never
change, and one summary stands in the list for each. So the list stays short, and a chunk is read only when its summary
cannot give an exact answer.
"""

from collections.abc import Callable, Container, Iterator
from decimal import Context, Decimal, localcontext
from itertools import groupby, takewhile
from operator import itemgetter
from typing import Any, NamedTuple

from bus_middleware.errors import LimitError
from bus_middleware.protocol.state import MAX_SUMMED

Entry = list[Any]
"""A hit is [event id, time in ms, streak label], then its amount if it has one.

A summary is [chunk id, latest time, streak label, total amount, earliest time, number of hits].
"""
_ID, _LAST, _LABEL, _AMOUNT, _FIRST, _HITS = range(6)
_SUMMARY_SIZE = 6

Unseal = Callable[[Entry], list[Entry]]
"""The hits of a summary's chunk."""

CHUNK = 128
_SPARE = 32
"""The latest hits stay unsealed, and the latest streaks are kept, since these are the ones that get taken back."""
_EXACT = Context(prec=100)


class Room(NamedTuple):
    retry_ms: int
    """0 if the event fits."""
    left: Decimal
    """If it does not fit: what the window still takes."""


_FITS = Room(0, Decimal(0))


class Window(NamedTuple):
    most: Decimal | int
    span_ms: int
    streak: str | None = None
    amount: str | None = None
    """What the event adds, if that is not 1."""

    def add(
        self, entries: list[Entry], event_id: str, now: int, clock: int, unseal: Unseal
    ) -> tuple[list[Entry], Room]:
        """Hits expire by the earlier of `now` and `clock`, so that an event dated in the future erases none."""
        hit = [event_id, now, self.streak] + ([] if self.amount is None else [self.amount])
        oldest = min(now, clock) - self.span_ms
        rest = without(entries, {event_id}, now, unseal)
        if rest is not entries and hit in _around(entries, now, unseal):
            return entries, _FITS
        others = [entry for entry in rest if entry[_LAST] > oldest]
        room = _FITS if self._fits_with_all(others) else self.room(others, now, unseal)
        if room.retry_ms:
            return rest, room
        return _latest_streaks([*others, hit]) if self.streak else [*others, hit], room

    def room(self, others: list[Entry], now: int, unseal: Unseal) -> Room:
        alike = list(takewhile(lambda entry: entry[_LABEL] == self.streak, reversed(others)))
        inside = list(self._inside(alike, now, unseal))
        with localcontext(_EXACT):
            left = self.most - _total(inside)
            lacking = Decimal(1 if self.amount is None else self.amount) - left
            if lacking <= 0:
                if self.amount is not None and _hits(inside) >= MAX_SUMMED:
                    raise LimitError(f"a sum takes up to {MAX_SUMMED:,} events in one window")
                return _FITS
            inside.sort(key=itemgetter(_LAST))
            if inside and _is_summary(inside[0]):
                inside = sorted([*unseal(inside[0]), *inside[1:]], key=itemgetter(_LAST))
            for entry in inside:
                lacking -= _total([entry])
                if lacking <= 0:
                    return Room(entry[_LAST] + self.span_ms - now, max(left, Decimal(0)))
        return Room(self.span_ms, max(left, Decimal(0)))

    def _fits_with_all(self, others: list[Entry]) -> bool:
        """Most counts are far from their limit, and it does not matter which of their hits are inside the window."""
        with localcontext(_EXACT):
            return _total(others) + Decimal(self.amount or 1) <= self.most and _hits(others) < MAX_SUMMED

    def _inside(self, entries: list[Entry], now: int, unseal: Unseal) -> Iterator[Entry]:
        start, end = now - self.span_ms, now + self.span_ms
        for entry in entries:
            first = entry[_FIRST] if _is_summary(entry) else entry[_LAST]
            if start < first and entry[_LAST] < end:
                yield entry
            elif start < entry[_LAST] and first < end:
                yield from (hit for hit in unseal(entry) if start < hit[_LAST] < end)


def without(entries: list[Entry], event_ids: Container[str], at: int, unseal: Unseal) -> list[Entry]:
    """Sealed hits are looked for only at the time `at`. The rest of a chunk that held one comes back unsealed."""
    for entry in entries:
        if entry[_ID] in event_ids or (len(entry) == _SUMMARY_SIZE and entry[_FIRST] <= at <= entry[_LAST]):
            break
    else:
        return entries
    kept = []
    for entry in entries:
        if not _is_summary(entry):
            if entry[_ID] not in event_ids:
                kept.append(entry)
        elif entry[_FIRST] <= at <= entry[_LAST] and any(hit[_ID] in event_ids for hit in unseal(entry)):
            kept += [hit for hit in unseal(entry) if hit[_ID] not in event_ids]
        else:
            kept.append(entry)
    return entries if kept == entries else kept


def chunk_ids(entries: list[Entry]) -> set[str]:
    return {entry[_ID] for entry in entries if len(entry) == _SUMMARY_SIZE}


def sealable(entries: list[Entry]) -> list[Entry]:
    """The first run of hits that is worth a chunk, if there is one."""
    older = entries[:-_SPARE]
    sizes = list(map(len, older))
    summaries = sizes.count(_SUMMARY_SIZE)
    if len(older) - summaries < CHUNK and _SUMMARY_SIZE not in sizes[summaries:]:  # few hits, and none before a summary
        return []
    for (is_summary, _), run in groupby(older, lambda entry: (_is_summary(entry), entry[_LABEL])):
        if not is_summary and len(hits := list(run)) > 1 and (len(hits) >= CHUNK or _ends_early(older, hits)):
            return hits[:CHUNK]
    return []


def sealed(entries: list[Entry], hits: list[Entry], chunk_id: str) -> list[Entry]:
    """With a summary in place of the hits, if they still stand together."""
    start = entries.index(hits[0]) if hits[0] in entries else 0
    if entries[start : start + len(hits)] != hits:
        return entries
    times = [hit[_LAST] for hit in hits]
    with localcontext(_EXACT):
        summary = [chunk_id, max(times), hits[0][_LABEL], str(_total(hits)), min(times), len(hits)]
    return [*entries[:start], summary, *entries[start + len(hits) :]]


def _ends_early(older: list[Entry], hits: list[Entry]) -> bool:
    """Whether a summary follows, so that the run cannot grow: it is what a take-back has left of a chunk."""
    after = older.index(hits[-1]) + 1
    return after < len(older) and _is_summary(older[after])


def _is_summary(entry: Entry) -> bool:
    return len(entry) == _SUMMARY_SIZE


def _around(entries: list[Entry], at: int, unseal: Unseal) -> Iterator[Entry]:
    for entry in entries:
        if not _is_summary(entry):
            yield entry
        elif entry[_FIRST] <= at <= entry[_LAST]:
            yield from unseal(entry)


def _latest_streaks(entries: list[Entry]) -> list[Entry]:
    streaks = [list(streak) for _, streak in groupby(entries, itemgetter(_LABEL))]
    return [entry for streak in streaks[-_SPARE:] for entry in streak]


def _total(entries: list[Entry]) -> Decimal:
    amounts = [Decimal(entry[_AMOUNT]) for entry in entries if len(entry) > _AMOUNT]
    return sum(amounts, Decimal(len(entries) - len(amounts)))


def _hits(entries: list[Entry]) -> int:
    return sum(entry[_HITS] if len(entry) == _SUMMARY_SIZE else 1 for entry in entries)
