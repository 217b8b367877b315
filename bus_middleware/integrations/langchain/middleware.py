"""The hooks by which LangChain hands a run to the guard."""

from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar, Unpack

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, hook_config
from langchain.agents.structured_output import StructuredOutputError
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import Refused, refusing
from bus_middleware.hosts.python.shared_bus import connection
from bus_middleware.integrations.agent_guard import AgentGuard, AgentOptions
from bus_middleware.integrations.langchain.conversation import (
    check_invalid_answer,
    checked_response,
    new_prompts,
    with_text,
)
from bus_middleware.integrations.langchain.results import error_message
from bus_middleware.integrations.langchain.running import AsyncRun, BlockingRun, finish
from bus_middleware.integrations.langchain.sessions import is_inside_tool, running_tool, session_of
from bus_middleware.integrations.langchain.tool_call import GuardedToolCall

Value = TypeVar("Value")
ToolResult = ToolMessage | Command[Any]

_INNERMOST_HANDLERS = ("ToolNode.", "create_agent.<locals>._execute_model_")
"""How the names of the functions that run a tool or the model begin. Any other handler is a later middleware."""


class GuardMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Has the bus check the prompt, each tool call with its result or error, and each reply. It must be the last.

    `unchecked_tools` names the tools that the model's provider may run by itself, out of the bus's sight.
    """

    def __init__(self, *, unchecked_tools: Collection[str] = (), **options: Unpack[AgentOptions]) -> None:
        self._guard = AgentGuard("langchain", options)
        self._unchecked_tools = frozenset(unchecked_tools)

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> Json | None:
        return finish(self._check_prompts(state, BlockingRun()))

    @hook_config(can_jump_to=["end"])
    async def abefore_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> Json | None:
        return await self._check_prompts(state, AsyncRun())

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return finish(self._call_model(request, handler, BlockingRun()))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await self._call_model(request, handler, AsyncRun())

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        return finish(self._call_tool(request, handler, BlockingRun()))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return await self._call_tool(request, handler, AsyncRun())

    def _context(self, config: RunnableConfig) -> Json:
        return self._guard.context(session_of(config), config.get("metadata", {}).get("lc_agent_name"))

    async def _check_prompts(self, state: AgentState[Any], run: AsyncRun) -> Json | None:
        config = get_config()
        if is_inside_tool(config):  # a model wrote this prompt, and it was checked as that call's arguments
            return None
        ctx, prompts = self._context(config), new_prompts(state["messages"])
        try:
            checked = [
                with_text(each, await run.check(self._guard.check_prompt(str(each.text), ctx))) for each in prompts
            ]
        except Refused as refusal:
            removed = [RemoveMessage(id=str(each.id)) for each in prompts]
            return {"messages": [*removed, AIMessage(refusal.reason)], "jump_to": "end"}
        changed = [new for old, new in zip(prompts, checked, strict=True) if new is not old]
        return {"messages": changed} if changed else None

    async def _call_model(
        self, request: ModelRequest[Any], handler: Callable[..., Any], run: AsyncRun
    ) -> ModelResponse[Any]:
        _require_last(handler)
        for name in {_provider_tool(tool) for tool in request.tools} - {None, *self._unchecked_tools}:
            raise ValueError(
                f"the model's provider runs {name}, so the bus cannot check it. "
                f"Remove it, or accept that with GuardMiddleware(unchecked_tools=[{name!r}])"
            )
        config = get_config()
        ctx = self._context(config)
        check = partial(self._check_answer, ctx, run)
        try:
            try:
                with _set(var_child_runnable_config, config | _unstreamed(config, "message_sending")):
                    response = await run.call(handler, handler, request)
            except StructuredOutputError as error:
                await check_invalid_answer(error, check)
                raise
            with refusing("The answer", "is withheld"):
                return await checked_response(response, check)
        except Refused as refusal:
            return ModelResponse([AIMessage(refusal.reason)])

    async def _check_answer(self, ctx: Json, run: AsyncRun, text: str) -> str:
        return await run.check(self._guard.check_answer(text, ctx))

    async def _call_tool(self, request: ToolCallRequest, handler: Callable[..., Any], run: AsyncRun) -> ToolResult:
        _require_last(handler)
        config = request.runtime.config
        ctx = self._context(config)
        config |= _unstreamed(config, "tool_result_persist")  # in place: it is this call's own, and the handler's too
        try:
            with running_tool(ctx["sessionKey"]):
                result: ToolResult = await GuardedToolCall(self._guard, request, ctx, run).result(handler)
        except Refused as refusal:
            return error_message(request.tool_call, refusal.reason)
        return result


def _require_last(handler: Callable[..., Any]) -> None:
    if not getattr(handler, "__qualname__", "").startswith(_INNERMOST_HANDLERS):
        raise ValueError("put GuardMiddleware last: a middleware after it could change what the bus has checked")


def _unstreamed(config: RunnableConfig, hook: str) -> RunnableConfig:
    """Keeps a model's tokens or a tool's output out of the graph's stream, if a handler has yet to see them."""
    return {} if connection().bus.has_no_handler(hook) else {"tags": [*config.get("tags", ()), TAG_NOSTREAM]}


def _provider_tool(tool: object) -> str | None:
    """Its name, if it is not a function that the model only asks for."""
    if not isinstance(tool, dict) or tool.keys() & {"function", "parameters", "input_schema"}:
        return None
    return str(tool.get("name") or tool.get("type") or next(iter(tool), ""))


@contextmanager
def _set(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
