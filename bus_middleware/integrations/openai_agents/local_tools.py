"""The SDK's shell, patch and custom tools. It gives the model the text of what they raise, so a refusal is raised."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    CustomTool,
    LocalShellCommandRequest,
    LocalShellTool,
    RunContextWrapper,
    ShellActionRequest,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
)
from agents.run_internal.tool_execution import normalize_apply_patch_result
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_needs_approval_setting
from pydantic import TypeAdapter

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import NOT_RUN, CheckedCall, Refused, refusing
from bus_middleware.integrations.agent_guard import AgentGuard, warnings_text
from bus_middleware.integrations.openai_agents.calls import SdkCall, invoked, screened, with_warnings
from bus_middleware.integrations.openai_agents.function_tools import changed
from bus_middleware.tools.fields import SPACES
from bus_middleware.tools.paths import PATCH_START

_PATCH_VERBS = {"create_file": "Add", "update_file": "Update", "delete_file": "Delete"}
_PATCH_END = "\n*** End Patch"
_SHELL_ACTION = TypeAdapter(ShellActionRequest)
_TEXT = TypeAdapter(str)


@dataclass
class _Checks:
    """For a tool whose calls are one value, such as a shell's action."""

    guard: AgentGuard
    agent: str
    name: str
    params_of: Callable[[Any], Json]
    rewritten: Callable[[Any, Json], Any]

    def needs_approval(self, own: Any, on_approval: object) -> Callable[..., Awaitable[bool]]:
        """An `on_approval` function cannot see the policy's question, so it is not given that to answer."""

        async def needs_approval(context: RunContextWrapper[Any], value: object, call_id: str) -> bool:
            if await evaluate_needs_approval_setting(own, context, value, call_id):
                return True
            try:
                return await self._call(context, value, call_id).must_pause(can_pause=on_approval is None)
            except Refused:  # `run` raises it again
                return False

        return needs_approval

    async def run(self, context: Any, value: Any, call_id: str, tool: Callable[[Any], Any]) -> tuple[CheckedCall, Any]:
        call = await self._call(context, value, call_id).start()
        if call.rewrite is not None:
            with refusing(self.name, f"{NOT_RUN}, since it cannot take the policy's rewrite"):
                value = self.rewritten(value, call.rewrite)
        return call, await screened(call, await invoked(call, lambda: tool(value)))

    def _call(self, context: RunContextWrapper[Any], value: object, call_id: str) -> SdkCall:
        return SdkCall(self.guard, self.agent, context, self.name, self.params_of(value), call_id)


def guard_shell(guard: AgentGuard, agent: str, tool: ShellTool) -> ShellTool:
    def params_of(action: ShellActionRequest) -> Json:
        return dict(_SHELL_ACTION.dump_python(action, exclude_none=True))

    checks = _Checks(guard, agent, "shell", params_of, lambda _, params: _SHELL_ACTION.validate_python(params))

    async def executor(request: ShellCommandRequest) -> str | ShellResult:
        def execute(action: ShellActionRequest) -> object:
            assert tool.executor
            # `raw` holds the commands as the model sent them.
            data = request.data if action is request.data.action else replace(request.data, action=action, raw=None)
            return tool.executor(replace(request, data=data))

        call, result = await checks.run(request.ctx_wrapper, request.data.action, request.data.call_id, execute)
        if not isinstance(result, ShellResult):
            return with_warnings(call, str(result))
        warnings = warnings_text(call)
        return replace(result, output=[*result.output, ShellCommandOutput(stderr=warnings)]) if warnings else result

    return changed(tool, executor=executor, needs_approval=checks.needs_approval(tool.needs_approval, tool.on_approval))


def guard_local_shell(guard: AgentGuard, agent: str, tool: LocalShellTool) -> LocalShellTool:
    def params_of(action: Any) -> Json:
        params: Json = action.model_dump(exclude_none=True)
        return {"workdir" if key == "working_directory" else key: value for key, value in params.items()}

    def rewritten(action: Any, params: Json) -> object:
        return action.model_validate({"working_directory" if key == "workdir" else key: params[key] for key in params})

    checks = _Checks(guard, agent, "local_shell", params_of, rewritten)

    async def executor(request: LocalShellCommandRequest) -> str:
        def execute(action: object) -> object:
            return tool.executor(replace(request, data=request.data.model_copy(update={"action": action})))

        try:
            return with_warnings(
                *await checks.run(request.ctx_wrapper, request.data.action, request.data.call_id, execute)
            )
        except Refused as refusal:  # from this tool alone, an exception would end the run
            return refusal.reason

    return changed(tool, executor=executor)


def guard_custom(guard: AgentGuard, agent: str, tool: CustomTool) -> CustomTool:
    checks = _Checks(
        guard, agent, tool.name, lambda text: {"input": text}, lambda _, params: _TEXT.validate_python(params["input"])
    )

    async def invoke(context: ToolContext[Any], text: str) -> str:
        def execute(checked: str) -> object:
            context.tool_arguments = checked
            return tool.on_invoke_tool(context, checked)

        call, result = await checks.run(context, text, context.tool_call_id, execute)
        return with_warnings(call, str(result))

    needs_approval = checks.needs_approval(tool.runtime_needs_approval(), tool.runtime_on_approval())
    return changed(tool, on_invoke_tool=invoke, runtime_needs_approval=lambda: needs_approval)


def guard_patch(guard: AgentGuard, agent: str, tool: ApplyPatchTool) -> ApplyPatchTool:
    checks = _Checks(guard, agent, "apply_patch", _patch_params, _rewritten_patch)
    needs_approval = checks.needs_approval(tool.needs_approval, tool.on_approval)
    return changed(tool, editor=_GuardedEditor(checks, tool), needs_approval=needs_approval)


@dataclass
class _GuardedEditor:
    checks: _Checks
    tool: ApplyPatchTool

    async def create_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        edit = getattr(self.tool.editor, operation.type)
        call, result = await self.checks.run(operation.ctx_wrapper, operation, operation.call_id or "", edit)
        result = normalize_apply_patch_result(result) or ApplyPatchResult()
        return replace(result, output=with_warnings(call, result.output or ""))

    update_file = delete_file = create_file


def _patch_head(operation: ApplyPatchOperation) -> str:
    if any("\n" in path or path != path.strip(SPACES) for path in (operation.path, operation.move_to or "")):
        raise Refused(f"apply_patch {NOT_RUN}: send a path with no line break in it and no space around it.")
    move = f"*** Move to: {operation.move_to}\n" if operation.move_to else ""
    return f"{PATCH_START}\n*** {_PATCH_VERBS[operation.type]} File: {operation.path}\n{move}"


def _patch_params(operation: ApplyPatchOperation) -> Json:
    """In the envelope that other hosts send, from which the validators read the paths."""
    return {"input": _patch_head(operation) + (operation.diff or "") + _PATCH_END}


def _rewritten_patch(operation: ApplyPatchOperation, params: Json) -> ApplyPatchOperation:
    head, patch = _patch_head(operation), params["input"]
    if not patch.startswith(head):
        raise BusError("only the diff can be changed")
    return replace(operation, diff=patch.removeprefix(head).removesuffix(_PATCH_END))
