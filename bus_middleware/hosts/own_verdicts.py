"""What the Python adapters share about calls. `busmw-hook` loads this, so it imports nothing."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json

GUARDING = ("before_tool_call", "before_agent_run", "tool_result_persist")
"""Of the hooks that these adapters emit."""


def unchecked(hook: str, why: str, handled: "list[str] | None" = None) -> "Json":
    """The verdict on an event that the bus did not decide. `handled` is the hooks with handlers, if that is known."""
    reason = f"Validator outage, not a policy decision: {why}. Try again later. The operator can run `busmw doctor`."
    outcome = "block" if hook in GUARDING and (handled is None or hook in handled) else "allow"
    return _verdict(hook, outcome, reason)


def refused_call(reason: str) -> "Json":
    """The verdict on a call that the adapter itself refuses."""
    return _verdict("before_tool_call", "block", reason)


def as_run(event: "Json", params: "Json") -> "Json":
    """A call's event once it is rewritten. Where the old parameters' paths lead says nothing of the new ones."""
    kept = {key: value for key, value in event.items() if key not in ("resolvedPaths", "linkedPaths")}
    return kept | {"params": params}


def _verdict(hook: str, outcome: str, reason: str) -> "Json":
    return {"id": "", "hook": hook, "outcome": outcome, "reason": reason, "result": {}, "warnings": [], "steps": []}
