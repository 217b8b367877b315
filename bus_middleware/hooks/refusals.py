"""How each kind of hook says no."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from bus_middleware.hooks.merge import by_field, concatenate
from bus_middleware.hooks.model import Json


@dataclass(frozen=True)
class Refusal:
    """How a result says no: `field` equals `value`, and `reason` holds the text to show."""

    outcome: Literal["block", "cancel"]
    field: str
    value: object
    reason: str
    label: str = ""
    """What the verdict's reason starts with."""
    adds: Callable[[str, list[Json], Json], Json] | None = None
    """More fields for the result, from the reason, the results so far (the refusing one last) and the event."""

    def result(self, reason: str) -> Json:
        return {self.field: self.value, self.reason: reason}


def _findings(_reason: str, results: list[Json], _event: Json) -> Json:
    return by_field(findings=concatenate)(results)


def _internal_reason(reason: str, results: list[Json], _event: Json) -> Json:
    return {"reason": results[-1].get("reason", reason)}


def _replacement(reason: str, _results: list[Json], event: Json) -> Json:
    """The transcript needs a result for every call, so the reason takes the content's place."""
    message = event.get("message", {})
    kept = {key: message[key] for key in ("role", "toolCallId", "toolName", "timestamp") if key in message}
    return {"message": kept | {"content": [{"type": "text", "text": reason}], "isError": True}}


BLOCK = Refusal("block", "block", True, "blockReason")
BLOCK_INSTALL = replace(BLOCK, adds=_findings)
WITHHOLD_RESULT = replace(BLOCK, adds=_replacement)
BLOCK_RUN = Refusal("block", "outcome", "block", "message", adds=_internal_reason)
NO_SPAWN = Refusal("block", "status", "error", "error")
CANCEL_MESSAGE = Refusal("cancel", "cancel", True, "cancelReason", "cancelled_by_message_sending_hook")
CANCEL_PAYLOAD = Refusal("cancel", "cancel", True, "reason")
