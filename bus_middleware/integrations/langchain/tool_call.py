"""One tool call of a LangGraph run."""

import inspect
from collections.abc import Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest, is_invalid_resume  # type: ignore[attr-defined]

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import NOT_RUN, Refused, refusing
from bus_middleware.hosts.python.result_values import without_cut_inputs
from bus_middleware.hosts.python.shared_bus import connection
from bus_middleware.integrations.agent_guard import AgentGuard, prefixed_name, warnings_text
from bus_middleware.integrations.langchain.pause import Pause
from bus_middleware.integrations.langchain.results import (
    ReturnedMessage,
    annotated,
    details_of,
    error_message,
    has_same_shape,
)
from bus_middleware.integrations.langchain.running import AsyncRun

_WITHHELD = "ran, but its result is withheld"


class GuardedToolCall:
    """Making or running one raises `Refused`."""

    def __init__(self, guard: AgentGuard, request: ToolCallRequest, ctx: Json, run: AsyncRun) -> None:
        self._guard, self._request, self._run = guard, request, run
        name = _name_of(request.tool) if request.tool else request.tool_call["name"]  # a middleware may swap either
        self._call = guard.call(name, request.tool_call["args"], request.tool_call["id"], ctx)
        self._pause = Pause(request, run)

    async def result(self, handler: Callable[..., Any]) -> Any:
        call, request = self._call, self._request
        ticket = await self._decide()
        if call.rewrite is not None:
            request = request.override(tool_call={**request.tool_call, "args": call.rewrite})
        try:
            result = await self._screen(await self._execute(handler, request))
        except GraphInterrupt:
            if self._pause.is_possible:  # the tool has paused by itself, and its verdict holds until it ends
                await self._pause.save(ticket or call.allowance())
            raise
        except GraphBubbleUp:  # such as a handoff, which is no failure
            call.report(None)
            raise
        except BaseException as error:
            call.report(None, error)
            raise
        call.report((details_of(result) or result.content) if isinstance(result, ToolMessage) else result)
        return annotated(result, request.tool_call["id"], warnings_text(call))

    async def _decide(self) -> Json | None:
        """Gives the ticket, if a person has allowed the call."""
        call, pause = self._call, self._pause
        with refusing(call.name, NOT_RUN):
            if (ticket := await pause.load()) and "allowed" in ticket:
                await pause.save(None)
                if call.go_on(ticket):
                    return None
                ticket = None
            if not ticket:
                if not (ticket := await self._run.check(self._guard.decide(call, can_pause=pause.is_possible))):
                    return None
                await pause.save(ticket)
        decision, by = pause.ask(ticket)
        with refusing(call.name, NOT_RUN):
            await pause.save(None)
        return await self._run.check(call.resume(ticket, decision, by))

    async def _execute(self, handler: Callable[..., Any], request: ToolCallRequest) -> Any:
        try:
            return await self._run.call(handler, handler, request)
        except Exception as error:
            if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):
                raise
            if isinstance(error, Refused):
                return error_message(request.tool_call, error.reason)
            with refusing(self._call.name, _WITHHELD):
                return error_message(request.tool_call, f"{type(error).__name__}: {without_cut_inputs(str(error))}")

    async def _screen(self, result: object) -> Any:
        call = self._call
        with refusing(call.name, _WITHHELD):
            if not isinstance(result, ToolMessage):
                screened = await self._run.check(call.screen(result))
                if not has_same_shape(result, screened):
                    raise BusError("a handler has rewritten it into something that LangGraph cannot take")
                return screened
            call.outcome.add(details_of(result))
            if result.status == "error":
                call.outcome.fail()
            if connection().bus.has_no_handler("tool_result_persist"):
                return result
            returned = ReturnedMessage(result)
            return returned.rewritten() if await self._run.check(call.screen_output(returned.output)) else result


def _name_of(tool: BaseTool) -> str:
    """The MCP adapter keeps a tool's own name only in the function that calls it."""
    function: Any = getattr(tool, "coroutine", None)
    module = getattr(function, "__module__", None)
    if module == "langchain.mcp.tools":  # its client adds a server's name before LangChain sees the tool
        return prefixed_name(tool.name)
    if module != "langchain_mcp_adapters.tools":
        return tool.name
    own = inspect.getclosurevars(inspect.unwrap(function)).nonlocals["tool"].name
    return tool.name if own == tool.name else prefixed_name(tool.name)
