"""The SDK's computer tool. Its only result is a screenshot, so refusals and warnings reach the model as notices."""

import functools
import inspect
import secrets
from dataclasses import replace
from typing import Any

from agents import AsyncComputer, ComputerTool, RunContextWrapper, resolve_computer

from bus_middleware.hosts.python.checked_call import NOT_RUN, Refused, refusing
from bus_middleware.integrations.agent_guard import AgentGuard, warnings_text
from bus_middleware.integrations.openai_agents.calls import SdkCall, invoked
from bus_middleware.integrations.openai_agents.run import current_run

_BLANK_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
_ARGUMENTS = {
    "click": ("x", "y", "button"),
    "double_click": ("x", "y"),
    "drag": ("path",),
    "keypress": ("keys",),
    "move": ("x", "y"),
    "screenshot": (),
    "scroll": ("x", "y", "scroll_x", "scroll_y"),
    "type": ("text",),
    "wait": (),
}
"""What the SDK passes to each action by position."""


def guard_computer(guard: AgentGuard, agent: str, tool: ComputerTool[Any]) -> ComputerTool[Any]:
    async def create(run_context: RunContextWrapper[Any]) -> Any:
        return _GuardedComputer(guard, agent, run_context, await resolve_computer(tool=tool, run_context=run_context))

    return replace(tool, computer=create)


@AsyncComputer.register
class _GuardedComputer:
    def __init__(self, guard: AgentGuard, agent: str, context: RunContextWrapper[Any], computer: object) -> None:
        self._guard, self._agent, self._context, self._computer = guard, agent, context, computer

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._computer, name)
        if name not in _ARGUMENTS:
            return found
        # The SDK reads the signature, to learn whether an action takes modifier keys.
        return functools.wraps(found)(functools.partial(self._act, name))

    async def _act(self, action: str, *args: object, **kwargs: object) -> object:
        run, names, method = current_run(), _ARGUMENTS[action], getattr(self._computer, action)
        if run.computer_is_refused and action != "screenshot":
            return None
        params = {"action": action, **dict(zip(names, args, strict=True)), **kwargs}
        try:
            call = await SdkCall(
                self._guard, self._agent, self._context, "computer", params, secrets.token_hex(8)
            ).start()
            if call.rewrite is not None:
                with refusing("computer", f"{NOT_RUN}, since it cannot take the policy's rewrite"):
                    kwargs = dict(call.rewrite)
                    method = getattr(self._computer, action := str(kwargs.pop("action")))
                    args = tuple(kwargs.pop(name) for name in _ARGUMENTS[action])
                    inspect.signature(method).bind(*args, **kwargs)
            result = await invoked(call, lambda: method(*args, **kwargs))
        except Refused as refusal:
            run.computer_is_refused = True
            run.notices.append(f"The computer's {action} was refused, and later actions skipped: {refusal.reason}")
            return _BLANK_PNG
        call.report(None)
        run.notices += filter(None, [warnings_text(call)])
        return result
