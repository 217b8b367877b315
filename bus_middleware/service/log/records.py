"""From a coordinator's entries to records, masked and cut to fit a message, and back from a stored message."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal, cast

import msgpack
import msgspec

from bus_middleware.errors import ProtocolError
from bus_middleware.hooks.catalog import Hook
from bus_middleware.hooks.events import DERIVED_FIELDS, ToolOutcome
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import map_free_text
from bus_middleware.hooks.verdict import Outcome, Status
from bus_middleware.masking import MASK, Masker, quote_masker, without_settings
from bus_middleware.pieces import PIECE_BYTES, unpack_in_pieces
from bus_middleware.protocol.audit import AUDIT_HOOK, CALLER_NAMES, AuditEntry, new_entry_id
from bus_middleware.protocol.codec import MAX_EVENT_BYTES, pack, pack_own, unpack
from bus_middleware.protocol.cutting import cut
from bus_middleware.protocol.log import FORMAT, LogRecord, Records
from bus_middleware.protocol.wire import VERSION
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.tools.outcomes import with_failure_noted

MAX_DETAILS_BYTES = 8192
BRIEF_BYTES = 1024
"""For each of the event, the context and the result of a record in brief."""
ALREADY_SHOWN = "The model had already been shown this output as it was. This verdict changed nothing."
_NOT_CONVERSATION = frozenset(
    {"block", "blockReason", "outcome", "category", "handled", "queuedFinal", "counts", "action"}
    | {"modelOverride", "providerOverride", "toolsAllow"}
)
"""All that is kept of a result, on a hook that deals in conversation."""
_FREE_TEXT = ("event", "ctx", "result", "reason", "warnings", "approval", "steps")
_NAMES = ("toolName", "toolCallId", *CALLER_NAMES)
_MORE = ("approval", "traceId", "unchecked", "cut")
_USUAL_DEPTH = 6


def _json_type(depth: int) -> Any:
    """msgspec has no recursive types, and its `Any` admits binary data and keys that are not text."""
    inner = _json_type(depth - 1) if depth > 1 else None
    scalar = str | int | float | bool | None
    return scalar | list[inner] | dict[str, inner] if inner else scalar  # type: ignore[valid-type]


@cache
def _usual_entry() -> Callable[[bytes], Any]:
    fields: Any = dict[str, _json_type(_USUAL_DEPTH)]  # type: ignore[misc]
    step = tuple[str, str, int, Status, float, float, str | None]
    head = tuple[str, int, float, Outcome, str | None, fields, list[str], list[step], fields | None]
    return msgspec.msgpack.Decoder(tuple[head, fields, fields]).decode


def _unpack_entry(entry: bytes) -> Any:
    """Raises unless it holds JSON's types alone. One of the usual size and depth is read three times as fast."""
    if len(entry) <= PIECE_BYTES:
        try:
            return _usual_entry()(entry)
        except ValueError:
            pass
    return unpack_in_pieces(entry, max_bin_len=0, max_ext_len=0)


def read_entries(hook: Hook, batch: Records, masker: Masker | None) -> list[LogRecord]:
    """A record for each entry that can be read, conversation included. Only what was said of the event is masked.

    There is no `masker` for a batch that is known to hold nothing to mask.
    """
    records, name, revisions = [], hook.name, batch["revisions"]
    for entry in batch["entries"]:
        try:
            head, event, ctx = _unpack_entry(entry)
            event_id, at, ms, outcome, reason, result, warnings, steps, more = head
            if not (type(event) is type(ctx) is type(result) is dict and type(event_id) is str and type(at) is int):
                continue
            record: LogRecord = {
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
            if "alreadyShown" in ctx and (result or outcome != "allow"):
                record["warnings"] = [*warnings, ALREADY_SHOWN]
            if more:
                record = cast(LogRecord, {**record, **{key: more[key] for key in _MORE if key in more}})
        except (ValueError, TypeError, msgpack.UnpackException):
            continue
        if masker and masker.suspect(entry):
            record = _without_quoted_secrets(hook, record, masker)
        if len(entry) > MAX_DETAILS_BYTES and hook.event is ToolOutcome:
            record["event"] = _with_bounded_details(record["event"])
        records.append(record)
    return records


def audit_record(entry: AuditEntry) -> LogRecord:
    said = {"action": entry["action"], "subject": entry["subject"], "by": entry["by"]}
    return LogRecord(
        format=FORMAT,
        id=entry.get("id") or new_entry_id(),
        at=entry.get("at") or clock_ms(),
        hook=AUDIT_HOOK,
        outcome="noted",
        reason=None,
        result={},
        warnings=[],
        steps=[],
        ms=0.0,
        event=said | entry.get("details", {}) | said,
        ctx=without_settings(entry.get("ctx", {})),
        revisions={},
    )


def _kept_result(hook: Hook, result: Json) -> Json:
    if hook.secret_result:
        return dict.fromkeys(result, MASK)
    if not (hook.conversation or hook.needs):
        return result
    shown = hook.refusal and hook.refusal.reason
    return {key: value for key, value in result.items() if key in _NOT_CONVERSATION or key == shown}


def _without_quoted_secrets(hook: Hook, record: LogRecord, masker: Masker) -> LogRecord:
    """A handler's words may hold a piece of a secret, and so may a host's resolved paths."""
    event, result = record["event"], record["result"]
    mask = quote_masker([event, record["ctx"]], masker)
    said = {
        "reason": mask(record["reason"]),
        "warnings": mask(record["warnings"]),
        "steps": [step | {"detail": mask(step["detail"])} if "detail" in step else step for step in record["steps"]],
        "result": result | map_free_text({key: value for key, value in result.items() if key != hook.rewrites}, mask),
        "event": event | {key: mask(event[key]) for key in DERIVED_FIELDS if key in event},
    }
    return _changed(record, said, "masked")


def _with_bounded_details(event: Json) -> Json:
    result = event.get("result")
    details = result.get("details") if isinstance(result, dict) else None
    if (size := len(pack(details))) <= MAX_DETAILS_BYTES:
        return event
    summary = cut(details, MAX_DETAILS_BYTES // 4) if isinstance(details, dict) else {}
    summary |= {"persistedDetailsTruncated": True, "originalBytes": size}
    return with_failure_noted(event) | {"result": event["result"] | {"details": summary}}


def seal(records: list[LogRecord], masker: Masker | None, limit: int) -> tuple[list[LogRecord], bytes]:
    """The records masked, and cut if they must be, with the message of at most `limit` bytes that holds them."""
    data = _message(records)
    if masker and masker.suspect(data):
        records = [_masked(record, masker) if masker.suspect(pack(record)) else record for record in records]
        data = _message(records)
    room = limit // len(records)
    while len(data) > limit and room:
        records = [_cut(record, room) for record in records]
        data, room = _message(records), room // 4
    return records, data


def in_brief(records: list[LogRecord]) -> bytes:
    """The message for sealed records without their bulk. All that was decided, and why, stays."""
    return _message([_brief(record) for record in records])


def _brief(record: LogRecord) -> LogRecord:
    def shorter(fields: Json) -> Json:
        names = {key: fields[key] for key in _NAMES if type(fields.get(key)) is str and len(fields[key]) < BRIEF_BYTES}
        return cast(Json, cut(fields, BRIEF_BYTES)) | names

    event = shorter(record["event"])
    if event != record["event"] and with_failure_noted(record["event"]).get("failed"):
        event["failed"] = True
    return _changed(record, {"event": event, "ctx": shorter(record["ctx"]), "result": shorter(record["result"])}, "cut")


def _message(records: list[LogRecord]) -> bytes:
    return pack_own({"v": VERSION, "records": records})


def _masked(record: LogRecord, masker: Masker) -> LogRecord:
    """Records behind this one wait for it, so what would take long to search for personal data is cut first."""
    record = _cut(record, MAX_EVENT_BYTES // masker.cost) if masker.cost > 1 else record
    masked = {key: masker.value(value) for key, value in record.items() if key in _FREE_TEXT and key != "steps"}
    if isinstance(approval := record.get("approval"), dict):  # a person's name may be an e-mail address
        masked["approval"] = masker.sparing(approval.get("by")).value(approval)
    if record["hook"] == AUDIT_HOOK:
        masked["event"] = masker.sparing([record["event"]["by"], record["event"]["subject"]]).value(record["event"])
    if masked["event"] != record["event"] and with_failure_noted(record["event"]).get("failed"):
        masked["event"]["failed"] = True  # a mask may cover what said so, or leave a text that is no longer JSON
    masked["steps"] = [s | {"detail": masker.value(s["detail"])} if "detail" in s else s for s in record["steps"]]
    return _changed(record, masked, "masked")


def _cut(record: LogRecord, room: int) -> LogRecord:
    if len(pack(record)) <= room:
        return record
    shares = dict.fromkeys(_FREE_TEXT, room // 16) | {"event": room // 2}
    whole = record | {"event": with_failure_noted(record["event"])}
    return _changed(whole, {key: cut(value, shares[key]) for key, value in whole.items() if key in shares}, "cut")


def _changed(record: LogRecord, fields: Json, mark: Literal["masked", "cut"]) -> LogRecord:
    """The record with these fields, and with the names of those that differ listed under `mark`."""
    changed = [key for key, value in fields.items() if value != record.get(key)]
    marks = sorted({*(record.get("cut", ()) if mark == "cut" else record.get("masked", ())), *changed})
    return cast(LogRecord, {**record, **fields, mark: marks}) if changed else record


def stored_records(data: bytes, may_want: Callable[[bytes], bool] = bool) -> Iterable[tuple[int, LogRecord]]:
    """Each record of a stored message, with its place there. What this release did not write is passed over.

    Only those whose msgpack passes `may_want` are decoded, which takes ten times as long as passing over.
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
                if may_want(packed := data[start : reader.tell()]):
                    found.append((place, unpack(packed)))
        return [(place, record) for place, record in found if record["format"] == FORMAT]
    except (ProtocolError, LookupError, TypeError, ValueError, msgpack.UnpackException):
        return ()
