"""What workers and coordinators ask of plugin state: values, counts and next-turn injections."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from time import monotonic

from bus_middleware.errors import LimitError, RequestError, UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.masking import MASK, process_masker
from bus_middleware.protocol import operations
from bus_middleware.protocol import state as shapes
from bus_middleware.protocol.codec import check, pack
from bus_middleware.protocol.roster import Overrides
from bus_middleware.protocol.state import MAX_TOTAL_BYTES
from bus_middleware.protocol.wire import VERSION, Empty, validate
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.runtime.retrying import SILENCE_S
from bus_middleware.state import injections
from bus_middleware.state.counts import Counts
from bus_middleware.state.session import COUNT, SessionRecords, key_for
from bus_middleware.state.window import Window
from bus_middleware.storage.store import Store
from bus_middleware.transport.answering import answers

_POLL_S = 0.025
_BATCH_S = 0.8 * SILENCE_S
"""One slow key holds up the rest of its batch no longer than this, and does not get them repeated."""


class PluginState:
    def __init__(self, store: Store, overrides: Callable[[], Overrides], *, waits: bool = True) -> None:
        """With `waits` off, `get` never holds its reply: in memory, no observer is behind."""
        self._store = store
        self._overrides = overrides
        self._waits = waits
        self.counts = Counts(store)

    async def answer(self, subject: str, body: Json) -> Json:
        """A worker's request, or a batch of them. The subject says whose state it is."""
        plugin = subject.split(".")[-2]
        if body.get("op") != "batch":
            return await self._answer(plugin, body)
        requests = validate(shapes.RequestBatch, body)["requests"]
        answers = [asyncio.create_task(self._answer_in_batch(plugin, each)) for each in requests]
        await asyncio.wait(answers, timeout=_BATCH_S)
        return {"replies": [answer.result() if answer.done() else None for answer in answers]}

    async def _answer_in_batch(self, plugin: str, body: Json) -> Json | None:
        if body.get("op") in shapes.BATCHED_OPS and "waitMs" not in body:
            with suppress(Exception):  # sent again alone, it gets its error
                return await self._answer(plugin, {"v": VERSION, **body})
        return None

    async def _answer(self, plugin: str, body: Json) -> Json:
        request = validate(shapes.Request, body)
        if shapes.AFTER_RESET in request["eventId"] and "session" in request:
            await self._check_reset(request, request["session"])
        if request["op"] == "count":
            count = validate(shapes.Count, body)
            return await self._count(plugin, count, Window(count["most"], count["windowMs"], count.get("streak")))
        if request["op"] == "sum":
            summed = validate(shapes.Sum, body)
            window = Window(Decimal(summed["most"]), summed["windowMs"], amount=summed["amount"])
            return await self._count(plugin, summed, window)
        if "session" not in request:
            raise RequestError(shapes.NO_SESSION)
        if request["op"] == "counted":
            return await self._counted(plugin, validate(shapes.PeekCount, body))
        if request["op"] == "get":
            return await self._get(plugin, validate(shapes.Get, body))
        if request["op"] == "swap":
            return await self._swap(plugin, validate(shapes.Swap, body))
        return await self._inject(plugin, validate(shapes.Inject, body))

    async def _session(self, session: str | None) -> SessionRecords:
        return await SessionRecords.open(self._store, session)

    async def _check_reset(self, request: shapes.Request, session: str) -> None:
        if (await self._session(session)).lacks_reset(request):
            raise UnavailableError("the session's reset has not been stored yet")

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

    async def _count(self, plugin: str, count: shapes.Count | shapes.Sum, window: Window) -> Json:
        records = await self._session(count.get("session"))
        if records.predates_reset(count):
            return {"retryMs": 0}
        name = _count_name(plugin, count["key"])
        room = await self.counts.add(records, name, window, count["eventId"], count["now"], clock_ms())
        return {"retryMs": room.retry_ms} | ({"left": f"{room.left:f}"} if room.retry_ms and window.amount else {})

    async def _counted(self, plugin: str, asked: shapes.PeekCount) -> Json:
        records, name = await self._session(asked["session"]), _count_name(plugin, asked["key"])
        return {
            "counted": await self.counts.has_others(records, name, asked["windowMs"], asked["eventId"], asked["now"])
        }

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
            window = Window(min(candidate["maxAttempts"], shapes.MAX_COUNT), shapes.KEEP_MS)
            name = f"retry.{key_for([retries['run'], candidate['key']])}"
            now = retries["now"]
            return not (await self.counts.add(records, name, window, retries["eventId"], now, now)).retry_ms

        for number, candidate in enumerate(retries["candidates"]):
            if await attempt(candidate):
                return {"chosen": number}
        return {"chosen": None}


def _count_name(plugin: str, key: str) -> str:
    return COUNT + key_for([plugin, key])


def _names(key: str) -> tuple[str, str]:
    """The name to store a plugin's key under, which is a digest if it holds a secret; then the other one.

    Both are looked for, since what counts as a secret changes with the policy.
    """
    hidden = f"{MASK} {key_for(key)}"
    return (hidden, key) if process_masker().find(key) else (key, hidden)
