"""One call of an ADK tool, from its check to the result that the model gets."""

import inspect
from copy import deepcopy
from typing import Any

from google.adk.events import Event
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import NOT_RUN, CheckedCall, Refused, refusing
from bus_middleware.hosts.python.result_values import without_cut_inputs
from bus_middleware.hosts.python.values import Copier
from bus_middleware.integrations.adk.tickets import find_ticket, ticket_event
from bus_middleware.integrations.agent_guard import AgentGuard, prefixed_name, question_of, warnings_text


class AdkCall:
    def __init__(self, guard: AgentGuard, tool: BaseTool, ctx: Json, *, can_pause: bool, unsaved: list[Event]) -> None:
        """If the call pauses, the event that holds its ticket is added to `unsaved`."""
        self._guard, self._tool, self._ctx = guard, tool, ctx
        # A toolset's prefix leaves only this mark on its copy of a tool.
        self._name = prefixed_name(tool.name) if "_get_declaration" in vars(tool) else tool.name
        self._can_pause, self._unsaved = can_pause, unsaved
        self._allowed: CheckedCall | None = None
        self._error: Exception | None = None
        self._screened: object = object()
        """A copy of the reply that needs no screening, to tell whether a callback has changed it."""

    async def decide(self, args: Json, context: ToolContext) -> Json | None:
        """Gives the reply for the model if the tool must not run. A rewrite is made in `args`."""
        try:
            with refusing(self._tool.name, NOT_RUN):
                call = self._guard.call(self._name, args, context.function_call_id, self._ctx)
                if ticket := await self._ask(call, args, context):
                    return self._pause(ticket, context)
                if call.rewrite is not None:
                    self._rewrite(args, call.rewrite)
        except Refused as refusal:
            return self.error_reply(refusal.reason)
        self._allowed = call
        return None

    def error_reply(self, text: str) -> Json:
        self._screened = {"error": text}
        return {"error": text}

    async def screen_error(self, error: Exception) -> Exception:
        self._error = error
        try:
            shown = await self._call().screen_error(error)
        except Refused as refusal:
            return refusal
        return shown if isinstance(shown, Exception) else error

    def failure_reply(self, shown: Exception) -> Json:
        if isinstance(shown, Refused):
            return self.error_reply(shown.reason)
        return self.error_reply(f"{type(shown).__name__}: {without_cut_inputs(str(shown))}")

    async def screen(self, result: Any) -> Any:
        try:
            with refusing(self._tool.name, "ran, but its result is withheld"):
                if Copier().copy(result) != self._screened:
                    result = await screened(self._call(), result, is_error=self._error is not None)
                    self._screened = Copier().copy(result)
        except Refused as refusal:
            return self.error_reply(refusal.reason)
        return result

    async def finish(self, result: Any, context: ToolContext, *, is_for_model: bool) -> Any:
        try:
            call = self._call()
        except Refused as refusal:
            return {"error": refusal.reason}
        result = await self.screen(result)
        if self._allowed and context.function_call_id in context.actions.requested_tool_confirmations:
            self._keep(call.allowance(), context)  # the tool itself asks
        if self._allowed:
            call.report(result, self._error)
        is_pending = self._tool.is_long_running and not result
        if is_for_model and not is_pending and (warnings := warnings_text(call)):
            return (result if isinstance(result, dict) else {"result": result}) | {"policy_warnings": warnings}
        return result

    def _call(self) -> CheckedCall:
        """Another callback may have answered in the tool's place, before any check."""
        return self._allowed or self._guard.call(self._name, {}, None, self._ctx)

    async def _ask(self, call: CheckedCall, args: Json, context: ToolContext) -> Json | None:
        answer = context.tool_confirmation
        if answer is None:
            return await self._guard.decide(call, can_pause=self._can_pause)
        ticket = await find_ticket(context._invocation_context, context.agent_name, context.function_call_id or "")
        if ticket is None or "allowed" in ticket:  # ADK cannot pause a call that it is resuming
            return None if ticket and call.go_on(ticket) else await self._guard.decide(call, can_pause=False)
        await call.resume(ticket, "allow-once" if answer.confirmed else "deny", context.user_id)
        context.tool_confirmation = None  # a question that the tool asks while it runs has not been answered
        if await self._tool.check_require_confirmation(call.rewrite or args, context):
            context.tool_confirmation = answer
        return None

    def _keep(self, ticket: Json, context: ToolContext) -> None:
        invocation = context._invocation_context
        self._unsaved.append(ticket_event(invocation, context.agent_name, context.function_call_id or "", ticket))

    def _pause(self, ticket: Json, context: ToolContext) -> Json:
        self._keep(ticket, context)
        question = question_of(ticket)
        hint = "\n".join(question[key] for key in ("title", "description") if question.get(key))
        context.request_confirmation(hint=hint, payload=question)
        context.actions.skip_summarization = True
        return self.error_reply(f"{self._tool.name} has not run. It waits for a person's approval.")

    def _rewrite(self, args: Json, rewrite: Json) -> None:
        if isinstance(self._tool, FunctionTool):  # ADK drops the arguments that a function does not name
            named = inspect.signature(self._tool.func).parameters
            if lost := rewrite.keys() - args.keys() - named.keys():
                raise BusError(f"the policy adds the argument {min(lost)!r}, which the tool does not take.")
        args.clear()
        args.update(deepcopy(rewrite))


async def screened(call: CheckedCall, result: Any, *, is_error: bool = False) -> Any:
    """What the model may be sent of a result, or the refusal in its place."""
    is_error = is_error or (isinstance(result, dict) and result.get("isError") is True)
    try:
        return await (call.screen_failure(result) if is_error else call.screen(result))
    except Refused as refusal:
        return {"error": refusal.reason}
