"""Whether a tool call failed, by its `after_tool_call` event."""

import json
from contextlib import suppress
from typing import Any

from bus_middleware.hooks.model import Json

_FAILED = (
    *("fail", "error", "block", "timeout", "timed", "cancel", "forbid", "denied", "reject"),
    *("abort", "crash", "kill", "skip", "unsuccess", "unauthori", "invalid", "incomplete", "interrupt"),
)
_UNDER_WAY = ("queued", "pending", "waiting", "started", "running", "progress")
"""What a word of a status starts with. Any other status, such as `shipped`, is the tool's data."""
_FAILURE_FLAGS = ("isError", "is_error", "error", "errors", "failed", "interrupted", "timedOut", "timed_out")
_SUCCESS_FLAGS = ("success", "ok", "passed")
_EXIT_CODES = ("exitCode", "exit_code", "returncode", "returnCode", "return_code")
INNER_RESULTS = ("details", "structuredContent")
FIELDS = ("status", *_FAILURE_FLAGS, *_SUCCESS_FLAGS, *_EXIT_CODES, *INNER_RESULTS)
"""All that is read of a result."""


def has_failed(event: Json) -> bool:
    return bool(event.get("failed") or event.get("error")) or reports_failure(event.get("result"))


def with_failure_noted(event: Json) -> Json:
    """For an event that is about to be cut or masked, which may take away the field that reports the failure."""
    return event | {"failed": True} if "toolName" in event and has_failed(event) else event


def reports_failure(result: Any, *, is_last: bool = True) -> bool:
    """Whether it tells how the call went, and that is no clear success. One that is not the last may be under way.

    OpenClaw reports a blocked call too, with `details.status`; MCP has `isError`; commands have an exit code.
    """
    if isinstance(result, str) and result.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            result = json.loads(result)
    if isinstance(result, list):
        return any(reports_failure(item, is_last=is_last and at == len(result)) for at, item in enumerate(result, 1))
    if not isinstance(result, dict):
        return result is False
    return (
        any(result.get(field) for field in _FAILURE_FLAGS)
        or not all(_is_true(result[field]) for field in _SUCCESS_FLAGS if field in result)
        or any(result.get(field, 0) not in ((0, "0") if is_last else (0, "0", None)) for field in _EXIT_CODES)
        or not _is_good_status(result.get("status"), is_last)
        or any(reports_failure(result.get(field), is_last=is_last) for field in INNER_RESULTS)
    )


def _is_true(flag: object) -> bool:
    return flag.lower() == "true" if isinstance(flag, str) else bool(flag)


def _is_good_status(status: object, is_last: bool) -> bool:
    """A number is an exit code or an HTTP status."""
    if isinstance(status, str):
        words = status[:100].lower().replace("_", " ").replace("-", " ").split()
        return not any(word.startswith(_FAILED + _UNDER_WAY if is_last else _FAILED) for word in words)
    if isinstance(status, bool):
        return status
    return status is None or (isinstance(status, int) and (status == 0 or 200 <= status < 300))
