"""The verdict that an adapter gives when the bus gives none. `busmw-hook` loads this, so it imports nothing."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json

GUARDING = ("before_tool_call", "before_agent_run", "tool_result_persist")
"""Of the hooks that these adapters emit."""


def unchecked(hook: str, why: str, handled: "list[str] | None" = None) -> "Json":
    """The verdict on an event that the bus did not decide. `handled` is the hooks with handlers, if that is known."""
    reason = f"Validator outage, not a policy decision: {why}. Try again later. The operator can run `busmw doctor`."
    outcome = "block" if hook in GUARDING and (handled is None or hook in handled) else "allow"
    return {"hook": hook, "outcome": outcome, "reason": reason, "result": {}, "warnings": [], "steps": []}
