"""Function tools, which include the tools of MCP servers and agents as tools."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from agents import Agent, FunctionTool, ItemHelpers, ModelResponse, RunContextWrapper, ToolOutputText
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR, maybe_invoke_function_tool_failure_error_function
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval, parse_function_tool_arguments

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import NOT_RUN, CheckedCall, Refused
from bus_middleware.integrations.agent_guard import AgentGuard, warnings_text
from bus_middleware.integrations.openai_agents.calls import SdkCall, invoked, resolved, screened, with_warnings
from bus_middleware.integrations.openai_agents.run import current_run

AnyTool = TypeVar("AnyTool")

_FAILURE = "bus_failure"
"""Set on a call's context if its result tells of a failure: the exception, where there was one."""


def changed(tool: AnyTool, **fields: object) -> AnyTool:
    """A copy. `copy.copy` would rebuild a function tool's schema, on every turn."""
    copy = object.__new__(type(tool))
    vars(copy).update(vars(tool), **fields)
    return copy


class GuardedFunction:
    """Takes the place of a tool's `on_invoke_tool`, so that nothing comes between the check and the tool."""

    def __init__(self, guard: AgentGuard, agent: Agent[Any], tool: FunctionTool) -> None:
        self._guard, self._agent, self.original = guard, agent, tool
        server: Any = tool._mcp_server_ref and tool._mcp_server_ref()
        if server and not isinstance(own := getattr(server, "custom_data_extractor", None), _NotesMcpErrors):
            server.custom_data_extractor = _NotesMcpErrors(own)

    def tool(self) -> FunctionTool:
        return changed(self.original, on_invoke_tool=self, needs_approval=self._needs_approval)

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        try:
            return await self._run(context, arguments)
        except Refused as refusal:
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)  # or the tool's output schema would reject the text
            return refusal.reason

    def _call(self, context: RunContextWrapper[Any], params: Json, call_id: str) -> SdkCall:
        return SdkCall(self._guard, self._agent.name, context, _name_of(self.original), params, call_id)

    async def _needs_approval(self, context: RunContextWrapper[Any], params: Json, call_id: str) -> bool:
        if self.original.needs_approval is not False:
            own = await evaluate_function_tool_approval(self.original, context, json.dumps(params), call_id)
            if own.outcome != "invoke":
                return True
        return await self._call(context, params, call_id).must_pause()

    async def _run(self, context: ToolContext[Any], arguments: str) -> Any:
        tool = self.original
        if (params := parse_function_tool_arguments(arguments or "{}")) is None:
            raise Refused(f"{tool.name} {NOT_RUN}: send its arguments as one JSON object.")
        # The SDK asks this again before a call only of the tools that are in `agent.tools`, and a copy is not.
        if not (
            await resolved(tool.is_enabled(context, self._agent)) if callable(tool.is_enabled) else tool.is_enabled
        ):
            raise Refused(f"{tool.name} {NOT_RUN}: it is disabled.")
        pending = self._call(context, params, context.tool_call_id)
        call = await pending.start()
        if call.rewrite is not None:
            arguments = context.tool_arguments = json.dumps(call.rewrite)
        result = await invoked(call, lambda: self._invoker()(context, arguments), passes_pauses_on=tool._is_agent_tool)
        if _FAILURE in vars(context):
            return self._warned(call, await _screened_failure(call, result, vars(context).pop(_FAILURE)))
        if tool._is_agent_tool and _has_paused(context):
            pending.save(call)
            return None
        return self._warned(call, await screened(call, result))

    def _invoker(self) -> Callable[[ToolContext[Any], str], Any]:
        """The tool's own, telling us of an error before it makes a result of it."""
        invoke = self.original.on_invoke_tool
        if (bind := getattr(invoke, "__agents_bind_function_tool__", None)) is None:
            return invoke
        noting = changed(self.original, _use_default_failure_error_function=False, _failure_error_function=self._failed)
        return bind(noting)  # type: ignore[no-any-return]

    async def _failed(self, context: RunContextWrapper[Any], error: Exception) -> str | None:
        vars(context)[_FAILURE] = error
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=self.original, context=context, error=error
        )

    def _warned(self, call: CheckedCall, result: object) -> object:
        if (warnings := warnings_text(call)) is None:
            return result
        if self.original.output_json_schema is not None:
            current_run().notices.append(f"{call.name}: {warnings}")
            return result
        if ItemHelpers._convert_tool_output_as_structured(result) is None:
            return with_warnings(call, str(result))
        return [*(result if isinstance(result, list | tuple) else [result]), ToolOutputText(text=warnings)]


def avoid_needless_pauses(response: ModelResponse) -> None:
    """Where `needs_approval` is a function, the SDK pauses for arguments that are empty or no JSON object."""
    calls = [item for item in response.output if item.type == "function_call"]
    names = {call.name for call in calls if parse_function_tool_arguments(call.arguments) is None}
    for tool in current_run().tools:
        if isinstance(tool, FunctionTool) and tool.name in names and isinstance(tool.on_invoke_tool, GuardedFunction):
            tool.needs_approval = tool.on_invoke_tool.original.needs_approval


def _name_of(tool: FunctionTool) -> str:
    """A name in which a policy finds the tool's own. The SDK shortens a long one that has a server's before it."""
    if tool._mcp_tool_binding and tool.name != tool._mcp_tool_binding[1]:
        return "mcp__{}__{}".format(*tool._mcp_tool_binding)
    return f"{tool._tool_namespace}__{tool.name}" if tool._tool_namespace else tool.name


def _has_paused(context: ToolContext[Any]) -> bool:
    scope = get_agent_tool_state_scope(context)
    nested = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    return bool(getattr(nested, "interruptions", None))


async def _screened_failure(call: CheckedCall, result: object, error: Exception | None) -> object:
    """For a result that tells of an error."""
    try:
        return await call.screen_failure(result)
    finally:
        call.report(None if error else result, error)


class _NotesMcpErrors:
    """An MCP server's `custom_data_extractor`, which is the only place where the SDK shows a result's `isError`."""

    def __init__(self, own: Callable[[Any], object] | None) -> None:
        self._own = own

    def __call__(self, result: Any) -> object:
        if result.is_error:
            vars(result.run_context)[_FAILURE] = None
        return self._own and self._own(result)
