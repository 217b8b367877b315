"""What workers and coordinators ask of plugin state: values, counts and next-turn injections."""

import asyncio
import secrets
from collections.abc import Callable
from time import monotonic

from bus_middleware.errors import LimitError, RequestError
from bus_middleware.hooks.model import Json
from bus_middleware.masking import MASK, process_masker
from bus_middleware.protocol import operations
from bus_middleware.protocol import state as shapes
from bus_middleware.protocol.codec import check, pack
from bus_middleware.protocol.roster import Overrides
from bus_middleware.protocol.wire import Empty, validate
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.state import counts, injections
from bus_middleware.state.session import SessionRecords, key_for
from bus_middleware.storage.store import Store
from bus_middleware.transport.answering import answers

MAX_TOTAL_BYTES = 1024**3
"""Past it, no plugin's values or injections may grow. Counts get as much again, so that `limit` goes on working."""
MAX_UNDOABLE = 50_000
_POLL_S = 0.025


class PluginState:
    def __init__(self, store: Store, overrides: Callable[[], Overrides], *, waits: bool = True) -> None:
        """With `waits` off, `get` never holds its reply: in memory, no observer is behind."""
        self._store = store
        self._overrides = overrides
        self._waits = waits
        self._counted: dict[str, set[tuple[str | None, str]]] = {}  # by event; if this is lost, counts merely stand

    async def answer(self, subject: str, body: Json) -> Json:
        """A worker's request. The subject says whose state it is."""
        plugin, request = subject.split(".")[-2], validate(shapes.Request, body)
        if request["op"] == "count":
            return await self._count(plugin, validate(shapes.Count, body))
        if "session" not in request:
            raise RequestError("state belongs to a session, and this event's ctx has no sessionKey or sessionId")
        if request["op"] == "get":
            return await self._get(plugin, validate(shapes.Get, body))
        if request["op"] == "swap":
            return await self._swap(plugin, validate(shapes.Swap, body))
        return await self._inject(plugin, validate(shapes.Inject, body))

    @answers(operations.UNCOUNT)
    async def uncount(self, refused: shapes.RefusedEvents) -> Empty:
        """Takes back what this service counted for calls that were refused after all."""

        async def take_back(event_id: str, session: str | None, name: str) -> None:
            await (await self._session(session)).change(name, lambda hits: (counts.without(hits, event_id), None))

        if places := [(event, *place) for event in refused["ids"] for place in self._counted.pop(event, ())]:
            await asyncio.gather(*(take_back(*place) for place in places))
        return {}

    async def _session(self, session: str | None) -> SessionRecords:
        return await SessionRecords.open(self._store, session)

    async def _get(self, plugin: str, get: shapes.Get) -> Json:
        end = monotonic() + (get.get("waitMs", 0) / 1000 if self._waits else 0)
        while True:
            values = await (await self._session(get["session"])).read(f"values.{plugin}") or {}
            value, revision = next((values[name] for name in _names(get["key"]) if name in values), (None, 0))
            if revision != get.get("revision") or monotonic() >= end:
                return {"value": value, "revision": revision}
            await asyncio.sleep(_POLL_S)

    async def _swap(self, plugin: str, swap: shapes.Swap) -> Json:
        names, value = _names(swap["key"]), swap["value"]
        check(value)

        def write(old: Json | None) -> tuple[Json | None, Json]:
            values = dict(old or {})
            current, revision = [*(values.pop(name) for name in names if name in values), (None, 0)][0]
            if revision != swap["revision"]:
                return old, {"swapped": False, "value": current, "revision": revision}
            revision = 0 if value is None else 1 + secrets.randbits(48)  # random, so that none returns after a reset
            if revision:
                values[names[0]] = [value, revision]
            if len(pack(values)) > shapes.MAX_STATE_BYTES:
                raise LimitError(f"a plugin's state in one session is limited to {shapes.MAX_STATE_BYTES:,} bytes")
            return values, {"swapped": True, "value": value, "revision": revision}

        records = await self._session(swap["session"])
        if records.predates_reset(swap):  # as if it had been written in time, and removed with the rest
            return {"swapped": True, "value": value, "revision": 0}
        return await records.change(f"values.{plugin}", write, MAX_TOTAL_BYTES)

    async def _inject(self, plugin: str, inject: shapes.Inject) -> Json:
        records, reason = await self._session(inject["session"]), None
        if "idempotencyKey" in inject:
            inject["idempotencyKey"] = _names(inject["idempotencyKey"])[0]
        if not self._may_inject(plugin):
            reason = f"plugins.entries.{plugin}.hooks.allowPromptInjection is false"
        elif records.predates_reset(inject):
            reason = "the session has been reset"
        elif not await records.change("turn", lambda queue: injections.add(queue, plugin, inject), MAX_TOTAL_BYTES):
            reason = "it has been queued already"
        return {"enqueued": False, "reason": reason} if reason else {"enqueued": True}

    def _may_inject(self, plugin: str) -> bool:
        return self._overrides().permits(plugin, "allowPromptInjection")

    async def _count(self, plugin: str, count: shapes.Count) -> Json:
        session, name, event_id = count.get("session"), f"count.{key_for([plugin, count['key']])}", count["eventId"]
        window = counts.Window(count["most"], count["windowMs"], count.get("streak"))
        records = await self._session(session)
        if records.predates_reset(count):
            return {"retryMs": 0}
        retry_ms = await records.change(
            name, lambda hits: window.add(hits, event_id, count["now"], clock_ms()), 2 * MAX_TOTAL_BYTES
        )
        if not retry_ms:
            self._counted.setdefault(event_id, set()).add((session, name))
            if len(self._counted) > MAX_UNDOABLE:
                self._counted = dict(list(self._counted.items())[MAX_UNDOABLE // 2 :])
        return {"retryMs": retry_ms}

    @answers(operations.RESET_SESSION)
    async def reset(self, occasion: shapes.Occasion) -> Empty:
        await SessionRecords.reset(self._store, occasion)
        return {}

    @answers(operations.DRAIN)
    async def drain(self, turn: shapes.Occasion) -> shapes.Drained:
        records = await self._session(turn["session"])
        drained = await records.change("turn", lambda queue: injections.drain(queue, turn))
        return {"injections": [each for each in drained if self._may_inject(each["pluginId"])]}

    @answers(operations.COUNT_RETRY)
    async def count_retry(self, retries: shapes.Retries) -> shapes.ChosenRetry:
        records = await self._session(retries["session"] or None)

        async def attempt(candidate: shapes.Candidate) -> bool:
            window = counts.Window(min(candidate["maxAttempts"], shapes.MAX_COUNT), shapes.KEEP_MS)
            name = f"retry.{key_for([retries['run'], candidate['key']])}"
            return not await records.change(
                name, lambda hits: window.add(hits, retries["eventId"], retries["now"], retries["now"])
            )

        for number, candidate in enumerate(retries["candidates"]):
            if await attempt(candidate):
                return {"chosen": number}
        return {"chosen": None}


def _names(key: str) -> tuple[str, str]:
    """The name to store a plugin's key under, which is a digest if it holds a secret; then the other one.

    Both are looked for, since what counts as a secret changes with the policy.
    """
    hidden = f"{MASK} {key_for(key)}"
    return (hidden, key) if process_masker().find(key) else (key, hidden)
