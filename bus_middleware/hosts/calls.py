"""What every adapter needs for a tool call. `busmw-hook` loads this on each run, so it imports nothing slow."""

import os

from bus_middleware.hooks.tools import plain_path, touched_paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json

GUARDING = ("before_tool_call", "before_agent_run", "tool_result_persist")
"""Of the hooks that these adapters emit."""
MAX_PATH = 4096


def tool_call(tool: str, params: "Json", cwd: str) -> "Json":
    """The event for `before_tool_call`, with each path in it resolved on this machine."""
    event: Json = {"toolName": tool, "params": params}
    if paths := touched_paths(tool, params):
        event["resolvedPaths"] = resolved = {cwd: os.path.realpath(cwd)}
        for path in paths:
            try:
                if len(path) <= MAX_PATH:
                    resolved[path] = os.path.realpath(os.path.join(cwd, os.path.expanduser(plain_path(path))))
            except ValueError:
                continue  # no file can have that name; `paths` refuses what is left unresolved
    return event


def unchecked(hook: str, why: str, handled: "list[str] | None" = None) -> "Json":
    """The verdict on an event that the bus did not decide. `handled` is the hooks with handlers, if that is known."""
    reason = f"Validator outage, not a policy decision: {why}. Try again later. The operator can run `busmw doctor`."
    outcome = "block" if hook in GUARDING and (handled is None or hook in handled) else "allow"
    return {"hook": hook, "outcome": outcome, "reason": reason, "result": {}, "warnings": [], "steps": []}
