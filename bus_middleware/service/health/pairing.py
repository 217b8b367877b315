"""Pairs the records of tools that ran with the records of their checks. No I/O, no clock.

A pair has one host, and one `toolCallId` or, where either lacks that, one tool and session. Each check pairs once.
"""

from typing import Literal, NamedTuple

from bus_middleware.protocol.cutting import cut
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.log import LogRecord
from bus_middleware.protocol.status import host_name
from bus_middleware.tools.outcomes import has_failed

Fault = Literal["unguarded", "disobeyed"]
"""A tool ran with no check, or after a refusal."""

_DIGESTED_BYTES = 256 * 1024
EARLY_MS = 1000
"""A result may be dated this much before its check, since the two may be stamped by different clocks."""


class HostTool(NamedTuple):
    host: str
    tool: str


def host_tool(record: LogRecord) -> HostTool:
    return HostTool(host_name(record["ctx"].get("host")), str(record["event"].get("toolName") or ""))


def call_id(record: LogRecord) -> str | None:
    call = record["event"].get("toolCallId") or record["ctx"].get("toolCallId")
    return f"{call!s:.200} {record['ctx'].get('host')!s:.64}" if call else None


def session(record: LogRecord) -> object:
    return record["ctx"].get("sessionKey") or record["ctx"].get("sessionId") or None


def params_digest(record: LogRecord) -> str:
    """Of the parameters that the tool was to run with. Large ones count by their outline, which is quick to read."""
    return digest(cut(record["result"].get("params") or record["event"].get("params") or {}, _DIGESTED_BYTES))[:16]


def is_refusal(check: LogRecord) -> bool:
    """An `ask` that nobody denied is one only if it names approvers: otherwise the host's own prompt may allow it."""
    if check["outcome"] != "ask":
        return check["outcome"] == "block"
    approval, request = check.get("approval", {}), check["result"].get("requireApproval", {})
    return approval.get("resolution") == "deny" or bool(request.get("approvers") and not approval.get("allowed"))


def find_faults(checks: list[LogRecord], results: list[LogRecord]) -> dict[str, Fault]:
    """By the result's id. All the records are of one host and tool."""
    by_id: dict[str | None, list[LogRecord]] = {}
    for check in checks:
        by_id.setdefault(call_id(check), []).append(check)
    named = {call_id(result) for result in results} - {None}
    free = [(check, params_digest(check)) for check in checks if call_id(check) not in named]
    faults: dict[str, Fault] = {}
    for result in sorted(results, key=lambda result: result["at"]):
        own = by_id.get(call_id(result)) if call_id(result) else None
        pair = min(own, key=is_refusal) if own else _take_pair(free, result)
        if pair is None:
            faults[result["id"]] = "unguarded"
        elif is_refusal(pair) and not has_failed(result["event"]):  # some hosts report a refused call as a failure
            faults[result["id"]] = "disobeyed"
    return faults


def _take_pair(free: list[tuple[LogRecord, str]], result: LogRecord) -> LogRecord | None:
    """Prefers an allowed call with the same parameters, then a refused one with them, then any allowed call."""
    params, has_id, in_session = params_digest(result), bool(call_id(result)), session(result)
    best: tuple[int, int] | None = None
    for index, (check, checked) in enumerate(free):
        if check["at"] > result["at"] + EARLY_MS or (has_id and call_id(check)):
            continue
        if in_session and session(check) not in (in_session, None):
            continue
        rank = is_refusal(check) if checked == params else 3 if is_refusal(check) else 2
        if best is None or rank < best[0]:
            best = rank, index
        if not rank:
            break
    # A refusal of other parameters explains only a failure.
    return free.pop(best[1])[0] if best and (best[0] < 3 or has_failed(result["event"])) else None
