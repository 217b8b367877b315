"""What the guard keeps in a `RunState`: the session's key, and a record of each paused call.

The SDK has no place for an extension's data. This uses an entry of its approvals that names no tool, since those are
saved with the state, nested runs included, and are never sent to the model.
"""

import json
from collections.abc import Iterator
from typing import Any

from agents import RunContextWrapper, RunState, ToolApprovalItem
from pydantic import BaseModel

from bus_middleware.hooks.model import Json
from bus_middleware.integrations.agent_guard import question_of

_ENTRY = "bus middleware"
_SESSION = "session"


class PausedCall(BaseModel):
    name: str
    params: Json
    call_id: str
    ctx: Json
    ticket: Json | None = None
    """None for an agent as a tool that was allowed, and whose own run has paused."""
    rewrite: Json | None = None
    warnings: list[str] = []


class Saved:
    def __init__(self, context: RunContextWrapper[Any]) -> None:
        self._context = context
        self._texts = context._get_or_create_approval_entry(_ENTRY).rejection_messages

    @property
    def session(self) -> str | None:
        return self._texts.get(_SESSION)

    @session.setter
    def session(self, key: str) -> None:
        self._texts[_SESSION] = key

    def __contains__(self, key: str) -> bool:
        return key in self._texts

    def add(self, key: str, paused: PausedCall) -> None:
        self._texts[key] = json.dumps(paused.model_dump())

    def take(self, key: str) -> PausedCall:
        return PausedCall(**json.loads(self._texts.pop(key)))

    def calls(self) -> Iterator[tuple[str, PausedCall]]:
        return ((key, PausedCall(**json.loads(text))) for key, text in list(self._texts.items()) if key != _SESSION)

    def is_approved(self, call_id: str) -> bool:
        """Whether this very call got a yes. `always_approve` on another call is none."""
        records = self._context._approvals.values()
        return any(call_id in record.approved or call_id in record.live_mcp_grants for record in records)


def approval_question(state: RunState[Any], interruption: ToolApprovalItem) -> Json | None:
    """What the policy asks about a paused call, with the `params` that would run. None if the tool itself asks."""
    for paused, ticket, _ in asked_calls(state, interruption):
        return question_of(ticket) | {"params": ticket["verdict"]["result"].get("params", paused.params)}
    return None


def asked_calls(state: RunState[Any], item: ToolApprovalItem) -> Iterator[tuple[PausedCall, Json, bool]]:
    """The call that the policy paused for an interruption, if any, with its ticket and whether it is rejected."""
    while nested := state._find_nested_approval_state(item):
        state, item = nested
    if (context := state._context) is None:
        return
    for _, paused in Saved(context).calls():
        if paused.ticket and paused.call_id == item.call_id:
            status = context.get_approval_status(item.name or "", paused.call_id, existing_pending=item)
            yield paused, paused.ticket, status is False
