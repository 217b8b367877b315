"""Whether a tool call failed, by its `after_tool_call` event."""

from typing import Any

from bus_middleware.hooks.model import Json

_NOT_SUCCESS = ("blocked", "error", "failed", "timeout", "cancelled", "forbidden", "running", "approval-pending")


def has_failed(event: Json) -> bool:
    return bool(event.get("failed") or event.get("error")) or _reports_failure(event.get("result"))


def with_failure_noted(event: Json) -> Json:
    """For an event that is about to be cut, which may take away the field that reports the failure."""
    return event | {"failed": True} if "toolName" in event and has_failed(event) else event


def _reports_failure(result: Any) -> bool:
    """OpenClaw reports a blocked call too, with `details.status`; MCP has `isError`; commands have an exit code."""
    if not isinstance(result, dict):
        return False
    return (
        any(result.get(field) for field in ("isError", "is_error", "error", "interrupted", "exitCode", "exit_code"))
        or result.get("status") in _NOT_SUCCESS
        or any(result.get(field) is False for field in ("success", "ok"))
        or _reports_failure(result.get("details"))
    )
