"""`ctx.state`: what a plugin keeps for a session, the same in all of its replicas."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import deepcopy
from datetime import timedelta
from decimal import Decimal
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import check
from bus_middleware.worker.requests import ServiceRequests

_MS = timedelta(milliseconds=1)
_turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
"""One replica's updates of one value take turns, so that only replicas race."""


class SessionState:
    """Values are JSON data. Every method raises BusError if the service is away, or the event names no session."""

    def __init__(self, ask: ServiceRequests, origin: Json, session: str | None) -> None:
        self._ask = ask
        self._origin = origin
        self._session = {"session": session} if session else {}

    async def get(self, key: str, default: Any = None) -> Any:
        value = (await self.request("get", key=key))["value"]
        return default if value is None else value

    async def set(self, key: str, value: Any) -> None:
        """None removes the value."""
        await self.update(key, lambda _: value)

    async def update(self, key: str, change: Callable[[Any], Any], default: Any = None) -> Any:
        """Atomically replaces the value with `change(value)`, and returns that. `change` may run several times."""
        async with _turns.setdefault((self._ask, *self._session.values(), key), asyncio.Lock()):
            held = await self.request("get", key=key)
            while not held.get("swapped"):
                value = change(deepcopy(default) if held["value"] is None else held["value"])
                check(value)
                swap = {"op": "swap", "key": key, "value": value, "revision": held["revision"]}
                # It is not safe to repeat, so it goes to the service that has just answered.
                held = await self._ask.once(_verb_for(held), self._origin | self._session | swap)
            return held["value"]

    async def wait(self, key: str, until: Callable[[Any], object], timeout: timedelta) -> Any:
        """The value, once `until(value)` is true or the time is up. Under `local_bus` it does not wait."""
        end = monotonic() + timeout.total_seconds()
        held, seen = await self.request("get", key=key), None
        while not until(held["value"]) and held["revision"] != seen:
            seen = held["revision"]
            held = await self._changed(key, held, max(int((end - monotonic()) * 1000), 0))
            if monotonic() >= end:
                break
        return held["value"]

    async def count(
        self, key: str, most: int, per: timedelta, *, streak: str | None = None, in_session: bool = True
    ) -> timedelta | None:
        """Counts this event, unless `most` others fall within `per` of it: then returns the time until there is room.

        An event counts once however often it is delivered, and is taken back if it is refused after all.
        With `streak`, a label of up to 64 letters and digits, only the latest events with that same label count.
        With `in_session` off, or no session, the count is shared by all sessions.
        """
        body = self._origin | {"op": "count", "key": key, "most": most, "windowMs": per // _MS}
        body |= (self._session if in_session else {}) | ({"streak": streak} if streak else {})
        retry_ms: int = (await self._repeating(body))["retryMs"]
        return retry_ms * _MS or None

    async def sum(
        self, key: str, amount: Decimal, most: Decimal, per: timedelta, *, in_session: bool = True
    ) -> tuple[timedelta, Decimal] | None:
        """As `count`, for amounts. If this one does not fit: the time until it does, and the amount that is left."""
        body = self._origin | {"op": "sum", "key": key, "amount": f"{amount:f}", "most": f"{most:f}"}
        reply = await self._repeating(body | {"windowMs": per // _MS} | (self._session if in_session else {}))
        return (reply["retryMs"] * _MS, Decimal(reply["left"])) if reply["retryMs"] else None

    async def counted(self, key: str, per: timedelta) -> bool:
        """Whether the session's count holds any other event within `per` of this one."""
        return bool((await self.request("counted", key=key, windowMs=per // _MS))["counted"])

    async def request(self, op: str, **fields: Any) -> Json:
        """One request that is safe to repeat. Fields that are None are left out."""
        body = self._origin | self._session | {"op": op} | {k: v for k, v in fields.items() if v is not None}
        return await self._repeating(body)

    async def _changed(self, key: str, held: Json, wait_ms: int) -> Json:
        """The service that has just answered is asked first, since a frozen one's silence looks like waiting."""
        get = {"key": key, "revision": held["revision"], "waitMs": wait_ms}
        with suppress(UnavailableError):
            return await self._ask.once(_verb_for(held), self._origin | self._session | {"op": "get"} | get)
        return await self.request("get", **get)

    async def _repeating(self, body: Json) -> Json:
        return await self._ask.repeating("state", body)


def _verb_for(reply: Json) -> str:
    """For a request to the service that gave this reply, if that has a name."""
    return f"state-{reply['service']}" if reply.get("service") else "state"
