"""One session's queue of text for its next turn. No I/O, no clock."""

from bus_middleware.errors import LimitError
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import (
    KEEP_MS,
    MAX_INJECTIONS,
    MAX_STATE_BYTES,
    Inject,
    Injection,
    InjectionQueue,
    Occasion,
)

_MAX_SEEN = 256
_EMPTY = InjectionQueue(queued=[], seen=[], drainedBy=None, drained=[])


def add(stored: InjectionQueue | None, plugin: str, inject: Inject) -> tuple[InjectionQueue | None, bool]:
    queue, now, key = stored or _EMPTY, inject["now"], inject.get("idempotencyKey")
    injection_id = digest([plugin, inject["eventId"], key or inject["text"]])[:16]
    if injection_id in queue["seen"]:
        return stored, False
    queued = _unexpired(queue["queued"], now)
    own = [each for each in queued if each["pluginId"] == plugin]
    queue = queue | {"seen": [*queue["seen"], injection_id][-_MAX_SEEN:]}
    if key and any(each.get("idempotencyKey") == key for each in own):
        return queue, False
    injection = Injection(
        id=injection_id,
        pluginId=plugin,
        text=inject["text"],
        createdAt=now,
        placement=inject.get("placement", "prepend_context"),
        ttlMs=inject.get("ttlMs", KEEP_MS),
    )
    queued.append(injection | {"idempotencyKey": key} if key else injection)
    if len(own) >= MAX_INJECTIONS or len(pack(queued)) > MAX_STATE_BYTES:
        raise LimitError(
            f"a session's next turn is limited to {MAX_INJECTIONS} injections from a plugin, "
            f"and {MAX_STATE_BYTES:,} bytes in all"
        )
    return queue | {"queued": queued}, True


def drain(stored: InjectionQueue | None, turn: Occasion) -> tuple[InjectionQueue | None, list[Injection]]:
    """A turn that asks again, because the reply was lost, gets the same; any other gets none of it."""
    queue = stored or _EMPTY
    if queue["drainedBy"] == turn["eventId"]:
        return stored, queue["drained"]
    if not queue["queued"]:
        return stored, []
    drained = _unexpired(queue["queued"], turn["now"])
    return queue | {"queued": [], "drainedBy": turn["eventId"], "drained": drained}, drained


def _unexpired(injections: list[Injection], now: int) -> list[Injection]:
    return [each for each in injections if now < each["createdAt"] + each["ttlMs"]]
