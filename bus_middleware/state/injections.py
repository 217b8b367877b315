"""One session's queue of text for its next turn. No I/O, no clock."""

from bus_middleware.errors import LimitError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import KEEP_MS, MAX_INJECTIONS, MAX_STATE_BYTES, Inject, Occasion

_REMEMBERED = 256
"""Requests that have been taken, so that an event delivered again does not queue what a turn has drained."""
_EMPTY: Json = {"queued": [], "seen": [], "drainedBy": None, "drained": []}


def add(stored: Json | None, plugin: str, inject: Inject) -> tuple[Json | None, bool]:
    queue, now, key = stored or _EMPTY, inject["now"], inject.get("idempotencyKey")
    injection_id = digest([plugin, inject["eventId"], key or inject["text"]])[:16]
    if injection_id in queue["seen"]:
        return stored, False
    queued = _unexpired(queue["queued"], now)
    own = [each for each in queued if each["pluginId"] == plugin]
    queue = queue | {"seen": [*queue["seen"], injection_id][-_REMEMBERED:]}
    if key and any(each.get("idempotencyKey") == key for each in own):
        return queue, False
    injection = {"id": injection_id, "pluginId": plugin, "text": inject["text"], "createdAt": now}
    injection |= {"placement": inject.get("placement", "prepend_context"), "ttlMs": inject.get("ttlMs", KEEP_MS)}
    queued.append(injection | {"idempotencyKey": key} if key else injection)
    if len(own) >= MAX_INJECTIONS or len(pack(queued)) > MAX_STATE_BYTES:
        raise LimitError(
            f"a session's next turn is limited to {MAX_INJECTIONS} injections from a plugin, "
            f"and {MAX_STATE_BYTES:,} bytes in all"
        )
    return queue | {"queued": queued}, True


def drain(stored: Json | None, turn: Occasion) -> tuple[Json | None, list[Json]]:
    """A turn that asks again, because the reply was lost, gets the same; any other gets none of it."""
    queue = stored or _EMPTY
    if queue["drainedBy"] == turn["eventId"]:
        return stored, queue["drained"]
    if not queue["queued"]:
        return stored, []
    drained = _unexpired(queue["queued"], turn["now"])
    return queue | {"queued": [], "drainedBy": turn["eventId"], "drained": drained}, drained


def _unexpired(injections: list[Json], now: int) -> list[Json]:
    return [each for each in injections if now < each["createdAt"] + each["ttlMs"]]
