"""Plugin state in the store: values, counts and next-turn injections.

A session's records share its digest as their first token, so that they can be found together. `reset.<session>`
names the event that last reset it, and each record names the reset that it was written after. So a reset is one
write: older records are never read again, whether or not their removal is finished.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable
from math import inf
from time import monotonic
from typing import Any, TypeVar

from bus_middleware.errors import LimitError, RequestError
from bus_middleware.hooks.catalog import find_hook
from bus_middleware.hooks.model import Json
from bus_middleware.masking import MASK, process_masker
from bus_middleware.protocol import state as shapes
from bus_middleware.protocol.codec import check, pack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.roster import Overrides
from bus_middleware.protocol.wire import validate
from bus_middleware.state import counts, injections
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import clock_ms, readable, stamped

Result = TypeVar("Result")

MAX_TOTAL_BYTES = 1024**3
"""Past it, no plugin's values or injections may grow. Counts get as much again, so that `limit` goes on working."""
MAX_UNDOABLE = 50_000
_POLL_S = 0.025


class SessionRecords:
    """One session as it stands, or no session."""

    def __init__(self, store: Store, group: str, reset: Json, held_bytes: int = 0) -> None:
        self.reset = reset
        self._held_bytes = held_bytes
        self._store = store
        self._group = group

    async def read(self, name: str) -> Any:
        return self._data((await self._store.get(f"{self._group}.{name}"))[0])

    async def change(self, name: str, change: Callable[[Any], tuple[Any, Result]], limit: float = inf) -> Result:
        """While the whole store holds more than `limit` bytes, the record may not grow."""

        def apply(record: Json | None) -> tuple[Json | None, Result]:
            new, result = change(old := self._data(record))
            if new is old or not (new or old):
                return record, result
            if self._held_bytes > limit and len(pack(new)) > len(pack(old)):
                raise LimitError(f"all plugins' state together is at its limit of {limit:,} bytes")
            return stamped({"after": self.reset.get("eventId"), "data": new}), result

        return await self._store.transact(f"{self._group}.{name}", apply)

    async def sweep(self) -> None:
        """Removes the records from before the reset."""
        for key in await self._store.keys(self._group):
            record, revision = await self._store.get(key)
            if record and not self._data(record):
                await self._store.remove(key, revision)

    def missed(self, request: shapes.Request) -> bool:
        """Whether this is an observer, catching up on an event of the session that has since been reset."""
        if not self.reset or find_hook(request["hook"]).kind != "observe":
            return False
        ours, theirs = request["eventId"], self.reset["eventId"]
        if request["now"] == self.reset["now"] and ours[:12] == theirs[:12]:  # one coordinator's ids count up
            return (len(ours), ours) <= (len(theirs), theirs)
        return bool(request["now"] < self.reset["now"])

    def _data(self, stored: Json | None) -> Any:
        record = readable(stored)
        return None if self.reset and record.get("after") != self.reset["eventId"] else record.get("data")


class PluginState:
    held_bytes = 0
    """The store's size when it was last measured."""

    def __init__(self, store: Store, overrides: Callable[[], Overrides], *, waits: bool = True) -> None:
        """With `waits` off, `get` never holds its reply: in memory, no observer is behind."""
        self.verbs: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "host-forget": self._forget,
            "host-drain": self._drain,
            "host-retry": self._retry,
        }
        self._store = store
        self._overrides = overrides
        self._waits = waits
        self._counted: dict[str, set[tuple[str | None, str]]] = {}  # by event; if this is lost, counts merely stand

    async def answer(self, subject: str, body: Json) -> Json:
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

    async def uncount(self, event_ids: Iterable[str]) -> None:
        """Takes back what this service counted for calls that were refused after all."""

        async def take_back(event_id: str, session: str | None, name: str) -> None:
            await (await self._scope(session)).change(name, lambda hits: (counts.without(hits, event_id), None))

        if places := [(event_id, *place) for event_id in event_ids for place in self._counted.pop(event_id, ())]:
            await asyncio.gather(*(take_back(*place) for place in places))

    async def _scope(self, session: str | None) -> SessionRecords:
        if session is None:
            return SessionRecords(self._store, "shared", {}, self.held_bytes)
        group = _name(session)
        return SessionRecords(
            self._store, group, readable((await self._store.get(f"reset.{group}"))[0]), self.held_bytes
        )

    async def _get(self, plugin: str, get: shapes.Get) -> Json:
        end = monotonic() + (get.get("waitMs", 0) / 1000 if self._waits else 0)
        while True:
            values = await (await self._scope(get["session"])).read(f"values.{plugin}") or {}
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

        scope = await self._scope(swap["session"])
        if scope.missed(swap):  # as if it had been written in time, and removed with the rest
            return {"swapped": True, "value": value, "revision": 0}
        return await scope.change(f"values.{plugin}", write, MAX_TOTAL_BYTES)

    async def _inject(self, plugin: str, inject: shapes.Inject) -> Json:
        scope, reason = await self._scope(inject["session"]), None
        if "idempotencyKey" in inject:
            inject["idempotencyKey"] = _names(inject["idempotencyKey"])[0]
        if not self._may_inject(plugin):
            reason = f"plugins.entries.{plugin}.hooks.allowPromptInjection is false"
        elif scope.missed(inject):
            reason = "the session has been reset"
        elif not await scope.change("turn", lambda queue: injections.add(queue, plugin, inject), MAX_TOTAL_BYTES):
            reason = "it has been queued already"
        return {"enqueued": False, "reason": reason} if reason else {"enqueued": True}

    def _may_inject(self, plugin: str) -> bool:
        return self._overrides().permits(plugin, "allowPromptInjection")

    async def _count(self, plugin: str, count: shapes.Count) -> Json:
        session, name, event_id = count.get("session"), f"count.{_name([plugin, count['key']])}", count["eventId"]
        window = counts.Window(count["most"], count["windowMs"], count.get("streak"))
        scope = await self._scope(session)
        if scope.missed(count):
            return {"retryMs": 0}
        retry_ms = await scope.change(
            name, lambda hits: window.add(hits, event_id, count["now"], clock_ms()), 2 * MAX_TOTAL_BYTES
        )
        if not retry_ms:
            self._counted.setdefault(event_id, set()).add((session, name))
            if len(self._counted) > MAX_UNDOABLE:
                self._counted = dict(list(self._counted.items())[MAX_UNDOABLE // 2 :])
        return {"retryMs": retry_ms}

    async def _forget(self, body: Json) -> Json:
        occasion = validate(shapes.Occasion, body)
        group, reset = _name(occasion["session"]), stamped({"eventId": occasion["eventId"], "now": occasion["now"]})
        await self._store.update(f"reset.{group}", lambda _: reset)
        await SessionRecords(self._store, group, reset).sweep()
        return {}

    async def _drain(self, body: Json) -> Json:
        turn = validate(shapes.Occasion, body)
        scope = await self._scope(turn["session"])
        drained = await scope.change("turn", lambda queue: injections.drain(queue, turn))
        return {"injections": [each for each in drained if self._may_inject(each["pluginId"])]}

    async def _retry(self, body: Json) -> Json:
        retries = validate(shapes.Retries, body)
        scope = await self._scope(retries["session"] or None)

        async def attempt(candidate: shapes.Candidate) -> bool:
            window = counts.Window(min(candidate["maxAttempts"], shapes.MAX_COUNT), shapes.KEEP_MS)
            name = f"retry.{_name([retries['run'], candidate['key']])}"
            return not await scope.change(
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
    hidden = f"{MASK} {_name(key)}"
    return (hidden, key) if process_masker().find(key) else (key, hidden)


def _name(value: object) -> str:
    return digest(value)[:32]
