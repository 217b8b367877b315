"""The verdicts that a Python adapter gives by itself. `busmw-hook` loads this, so it imports nothing slow."""

from bus_middleware.hooks.outage import outage_reason

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json

GUARDING = ("before_tool_call", "before_agent_run", "tool_result_persist", "message_sending")
"""Of the hooks that these adapters emit."""
FAILED = "busmw-hook failed, so this is refused. The operator can run: busmw doctor"


def unchecked(hook: str, why: str, handled: "list[str] | None" = None) -> "Json":
    """The verdict on an event that the bus did not decide. `handled` is the hooks with handlers, if that is known."""
    reason = outage_reason(why, "run `busmw doctor`")
    outcome = "block" if hook in GUARDING and (handled is None or hook in handled) else "allow"
    return _verdict(hook, outcome, reason)


def refused_call(reason: str) -> "Json":
    """The verdict on a call that the adapter itself refuses."""
    return _verdict("before_tool_call", "block", reason)


def _verdict(hook: str, outcome: str, reason: str) -> "Json":
    return {"id": "", "hook": hook, "outcome": outcome, "reason": reason, "result": {}, "warnings": [], "steps": []}
