"""From a coordinator's entries to records, masked and cut to fit a message, and back from a stored message."""

from collections.abc import Iterable
from typing import Any

import msgpack

from bus_middleware.errors import ProtocolError
from bus_middleware.hooks.catalog import Hook
from bus_middleware.hooks.codec import pack, unpack
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.records import FORMAT, Records, cut
from bus_middleware.hooks.wire import VERSION
from bus_middleware.masking import MASK, Masker, without_settings

MAX_DETAILS_BYTES = 8192
_NOT_CONVERSATION = frozenset(
    {"block", "blockReason", "outcome", "category", "handled", "queuedFinal", "counts", "action"}
    | {"modelOverride", "providerOverride", "toolsAllow"}
)
"""All that is kept of a result, on a hook that deals in conversation."""
_FREE_TEXT = ("event", "ctx", "result", "reason", "warnings", "approval", "steps")


def read_entries(hook: Hook, batch: Records) -> list[Json]:
    """A record for each entry that can be read, still unmasked and with its conversation fields."""
    records, name, revisions = [], hook.name, batch["revisions"]
    for entry in batch["entries"]:
        try:
            head, event, ctx = msgpack.unpackb(entry, max_bin_len=0, max_ext_len=0)
            event_id, at, ms, outcome, reason, result, warnings, steps, more = head
            if not (type(event) is type(ctx) is type(result) is dict and type(event_id) is str and type(at) is int):
                continue
            record = {
                "format": FORMAT,
                "id": event_id,
                "at": at,
                "hook": name,
                "outcome": outcome,
                "reason": reason,
                "result": _kept_result(hook, result) if result else result,
                "warnings": warnings,
                "steps": [
                    {"plugin": p, "handler": h, "tier": t, "status": s, "ms": m, "endMs": e}
                    if d is None
                    else {"plugin": p, "handler": h, "tier": t, "status": s, "ms": m, "endMs": e, "detail": d}
                    for p, h, t, s, m, e, d in steps
                ],
                "ms": ms + 0.0,
                "event": event,
                "ctx": without_settings(ctx),
                "revisions": revisions,
            }
            if more:
                record |= {key: more[key] for key in ("approval", "traceId", "unchecked", "cut") if key in more}
        except (ValueError, TypeError, msgpack.UnpackException):
            continue
        if len(entry) > MAX_DETAILS_BYTES and name == "after_tool_call":
            _bound_details(event.get("result"))
        records.append(record)
    return records


def _kept_result(hook: Hook, result: Json) -> Json:
    if hook.name == "resolve_exec_env":  # a credential of any form may be among the variables
        return dict.fromkeys(result, MASK)
    if not (hook.conversation or hook.needs):
        return result
    shown = hook.refusal and hook.refusal.reason
    return {key: value for key, value in result.items() if key in _NOT_CONVERSATION or key == shown}


def _bound_details(result: Any) -> None:
    details = result.get("details") if isinstance(result, dict) else None
    if (size := len(pack(details))) > MAX_DETAILS_BYTES:
        summary = cut(details, MAX_DETAILS_BYTES // 4) if isinstance(details, dict) else {}
        result["details"] = summary | {"persistedDetailsTruncated": True, "originalBytes": size}


def seal(records: list[Json], masker: Masker, limit: int) -> tuple[list[Json], bytes]:
    """The records masked, and cut if they must be, with the message of at most `limit` bytes that holds them."""
    data = _message(records)
    if masker.suspect(data):
        records = [_masked(record, masker) if masker.suspect(pack(record)) else record for record in records]
        data = _message(records)
    room = limit // len(records)
    while len(data) > limit and room:
        records = [_cut(record, room) for record in records]
        data, room = _message(records), room // 4
    return records, data


def _message(records: list[Json]) -> bytes:
    return pack({"v": VERSION, "records": records})


def _masked(record: Json, masker: Masker) -> Json:
    masked = {key: masker.value(record[key]) for key in _FREE_TEXT if key != "steps" and key in record}
    masked["steps"] = [s | {"detail": masker.value(s["detail"])} if "detail" in s else s for s in record["steps"]]
    return _changed(record, masked, "masked")


def _cut(record: Json, room: int) -> Json:
    if len(pack(record)) <= room:
        return record
    shares = dict.fromkeys(_FREE_TEXT, room // 16) | {"event": room // 2}
    return _changed(record, {key: cut(record[key], share) for key, share in shares.items() if key in record}, "cut")


def _changed(record: Json, fields: Json, mark: str) -> Json:
    """The record with these fields, and with the names of those that differ listed under `mark`."""
    changed = [key for key, value in fields.items() if value != record[key]]
    return record | fields | {mark: sorted({*record.get(mark, ()), *changed})} if changed else record


def stored_records(data: bytes, holding: bytes = b"") -> Iterable[tuple[int, Json]]:
    """Each record of a stored message, with its place there. What this release did not write is passed over.

    Only those whose msgpack has the bytes `holding` are decoded, which takes ten times as long as passing over.
    """
    reader, found = msgpack.Unpacker(max_buffer_size=len(data) or 1), []
    reader.feed(data)
    try:
        for _ in range(reader.read_map_header()):
            if reader.unpack() != "records":
                reader.skip()
                continue
            for place in range(reader.read_array_header()):
                start = reader.tell()
                reader.skip()
                if holding in (packed := data[start : reader.tell()]):
                    found.append((place, unpack(packed)))
        return [(place, record) for place, record in found if record["format"] == FORMAT]
    except (ProtocolError, LookupError, TypeError, ValueError, msgpack.UnpackException):
        return ()
