"""The plugin, and its place among the app's other plugins and callbacks.

ADK calls the plugins in order and then the agent's callbacks, and stops at the first that returns a value. So the guard
is the first plugin, where none can skip it, and calls the others itself with a result that it has screened. A call is
decided at the other end, where none can change it afterwards.
"""

import json
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack
from weakref import WeakKeyDictionary, finalize

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin, PluginManager
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.adk.utils._callback_pipeline import _run_callbacks, _stop_on_non_none
from google.adk.utils._schema_utils import validate_schema
from google.genai import types
from pydantic_core import to_jsonable_python

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import Refused, refusing
from bus_middleware.integrations.adk.added_content import screen_added_content
from bus_middleware.integrations.adk.limits import UncheckedRoutes
from bus_middleware.integrations.adk.texts import text_of, with_text
from bus_middleware.integrations.adk.tool_call import AdkCall, screened
from bus_middleware.integrations.agent_guard import AgentGuard, AgentOptions, checks_answers, require_fit

_calls: WeakKeyDictionary[ToolContext, AdkCall] = WeakKeyDictionary()
"""Those that have not finished."""
_caller: ContextVar[tuple[ToolContext, str] | None] = ContextVar("caller", default=None)
"""The call that this task runs, and its session. An `AgentTool` starts a run of its own there, in a scratch session."""


@dataclass
class _Run:
    refusal: str | None = None
    checked_texts: set[str] = field(default_factory=set)
    unsaved: list[Event] = field(default_factory=list)
    disguised: set[str] = field(default_factory=set)
    """Refusals that pass as thoughts until their event is yielded, since ADK would parse them as structured answers."""


class GuardPlugin(BasePlugin):
    """Checks the prompts, tool calls, results and answers of a runner's agents. It must be the first plugin.

    `unchecked` names what may run although ADK gives it no tool callback, such as "google_search" or "code_executor".
    """

    def __init__(self, *, unchecked: Iterable[str] = (), **options: Unpack[AgentOptions]) -> None:
        super().__init__("busmw")
        self._guard = AgentGuard("adk", options)
        self._limits = UncheckedRoutes(frozenset([unchecked] if isinstance(unchecked, str) else unchecked))
        self._last = _LastPlugin(self._check_request)
        self._runs: dict[int, _Run] = {}

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> types.Content | None:
        others = self._other_plugins(invocation_context)
        if _is_nested(invocation_context):  # a model wrote this message
            return None
        ctx = self._context(invocation_context)
        parts = [await self._screen_part(part, ctx) for part in user_message.parts or ()]
        prompt, responses = text_of(parts), [part for part in parts if part.function_response]
        try:
            if (prompt or not responses) and (checked := await self._guard.check_prompt(prompt, ctx)) != prompt:
                parts = with_text(parts, checked)
        except Refused as refusal:
            self._run(invocation_context).refusal = refusal.reason
            return types.Content(role="user", parts=responses or [types.Part(text="(A prompt that was refused.)")])
        if parts == user_message.parts:
            return None
        message = types.Content(role="user", parts=parts)
        changed = await others.run_on_user_message_callback(invocation_context=invocation_context, user_message=message)
        return changed or message

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> types.Content | None:
        self._other_plugins(invocation_context)
        self._limits.check_run(invocation_context)
        run = self._run(invocation_context)
        refusal, run.refusal = run.refusal, None
        run.checked_texts = {refusal} if refusal else set()  # a session service may give every run the same copy
        return types.Content(role="model", parts=[types.Part(text=refusal)]) if refusal else None

    async def before_agent_callback(self, *, agent: BaseAgent, callback_context: CallbackContext) -> None:
        self._limits.check_agents(agent)

    async def after_model_callback(self, *, callback_context: CallbackContext, llm_response: LlmResponse) -> None:
        """Before ADK copies the text to `output_key` and to a workflow's next node."""
        invocation = callback_context._invocation_context
        schema = invocation.agent.output_schema if isinstance(invocation.agent, LlmAgent) else None
        await self._check_answer(llm_response, invocation, callback_context.agent_name, schema)

    async def on_event_callback(self, *, invocation_context: InvocationContext, event: Event) -> None:
        unsaved = self._run(invocation_context).unsaved
        while unsaved:  # here, since the runner appends nothing else meanwhile
            await invocation_context.session_service.append_event(invocation_context.session, unsaved.pop())
        for part in (event.content and event.content.parts) or ():
            if part.text in self._run(invocation_context).disguised:
                part.thought = None
        await self._check_answer(event, invocation_context, event.author)

    async def before_tool_callback(self, *, tool: BaseTool, tool_args: Json, tool_context: ToolContext) -> None:
        invocation = tool_context._invocation_context
        self._other_plugins(invocation)
        if type(tool) is BaseTool:  # stands for a name that no tool has, which ADK answers itself
            return
        self._limits.check_tool(tool)
        # To resume a call that is inside another, ADK would make the outer one again, if it could at all.
        is_outermost = _outer_session() is None
        _calls[tool_context] = AdkCall(
            self._guard,
            tool,
            self._context(invocation),
            can_pause=is_outermost and _calling_agent(tool_context) is not None,
            unsaved=self._run(invocation).unsaved,
        )
        if is_outermost:
            _caller.set((tool_context, _own_session(invocation)))

    async def on_tool_error_callback(
        self, *, tool: BaseTool, tool_args: Json, tool_context: ToolContext, error: BaseException
    ) -> Json | None:
        if not isinstance(error, Exception):  # a cancellation
            _calls.pop(tool_context, None)
            return None
        if (call := _calls.get(tool_context)) is None:
            return None
        others = self._other_plugins(tool_context._invocation_context)
        error = await call.screen_error(error)
        reply = await others.run_on_tool_error_callback(
            tool=tool, tool_args=tool_args, tool_context=tool_context, error=error
        )
        if reply is None and (agent := _calling_agent(tool_context)):
            given: Json = {"tool": tool, "args": tool_args, "tool_context": tool_context, "error": error}
            reply = await _run_callbacks(agent.canonical_on_tool_error_callbacks, _stop_on_non_none, **given)
        return call.failure_reply(error) if reply is None else reply

    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: Json, tool_context: ToolContext, result: Any
    ) -> Any:
        if (call := _calls.pop(tool_context, None)) is None:
            return None
        others, agent = self._other_plugins(tool_context._invocation_context), _calling_agent(tool_context)
        result = await call.screen(await self._check_set_response(tool_context) or result)
        changed = await others.run_after_tool_callback(
            tool=tool, tool_args=tool_args, tool_context=tool_context, result=result
        )
        if changed is None and agent:
            given: Json = {"tool": tool, "args": tool_args, "tool_context": tool_context, "tool_response": result}
            changed = await _run_callbacks(agent.canonical_after_tool_callbacks, _stop_on_non_none, **given)
        result = await call.finish(result if changed is None else changed, tool_context, is_for_model=agent is not None)
        if result is None and agent:  # None would have ADK call the others again
            return {} if tool.is_long_running else {"result": None}
        return result

    async def _check_set_response(self, context: ToolContext) -> Json | None:
        """`set_model_response` gives an answer that no model callback sees. A refusal goes back to the model."""
        invocation, actions, agent = context._invocation_context, context.actions, _calling_agent(context)
        if actions.set_model_response is None or agent is None or not agent.output_schema or _is_nested(invocation):
            return None
        text = json.dumps(to_jsonable_python(actions.set_model_response), ensure_ascii=False)
        actions.set_model_response = None
        try:
            with refusing("The answer", "is withheld"):
                shown = await self._guard.check_answer(text, self._context(invocation))
                require_fit(partial(validate_schema, agent.output_schema), text, shown)
                actions.set_model_response = json.loads(shown)
        except Refused as refusal:
            return {"error": refusal.reason}
        self._run(invocation).checked_texts.add(shown)
        return None

    async def _check_request(self, invocation: InvocationContext, request: LlmRequest) -> None:
        self._limits.check_request(request)
        await screen_added_content(self._guard, request, invocation.session, self._context(invocation))

    def _other_plugins(self, invocation: InvocationContext) -> PluginManager:
        """Also keeps the guard at both ends of the runner's plugins."""
        plugins = invocation.plugin_manager.plugins
        if plugins[0] is not self:
            raise BusError(f"{plugins[0].name} could skip the checks. Put GuardPlugin first in the list of plugins.")
        others = PluginManager()
        others.plugins = [plugin for plugin in plugins[1:] if plugin is not self._last]
        plugins[1:] = [*others.plugins, self._last]
        return others

    def _run(self, invocation: InvocationContext) -> _Run:
        """Lasts as long as the run's own copy of the session, since no callback tells of a cancelled run."""
        key = id(invocation.session)
        if key not in self._runs:
            self._runs[key] = _Run()
            finalize(invocation.session, self._runs.pop, key)
        return self._runs[key]

    def _context(self, invocation: InvocationContext, agent: str | None = None) -> Json:
        name = agent or (invocation.agent.name if invocation.agent else None)
        return self._guard.context(_outer_session() or _own_session(invocation), name, runId=invocation.invocation_id)

    async def _screen_part(self, part: types.Part, ctx: Json) -> types.Part:
        """A client sends the result of a long-running tool as a message. ADK's own requests are answered so too."""
        sent = part.function_response
        if sent is None or not sent.name or sent.name.startswith("adk_request_"):
            return part
        response = await screened(self._guard.call(sent.name, {}, sent.id, ctx), sent.response)
        return part.model_copy(update={"function_response": sent.model_copy(update={"response": response})})

    async def _check_answer(
        self, response: LlmResponse, invocation: InvocationContext, agent: str, schema: Any = None
    ) -> None:
        """Changes `response` in place, so that the other plugins are still called."""
        if not response.content or not (parts := response.content.parts) or _is_nested(invocation):
            return
        if response.partial:  # the whole text follows the pieces
            if checks_answers():
                parts = [part.model_copy(update={"text": ""}) if part.text else part for part in parts]
        else:
            checked = self._run(invocation).checked_texts
            for thought in (True, False):
                if (text := text_of(parts, thought=thought)) and text not in checked:
                    try:
                        shown = await self._guard.check_answer(text, self._context(invocation, agent))
                        if schema and not thought:
                            require_fit(partial(validate_schema, schema), text, shown)
                    except Refused as refusal:
                        shown = refusal.reason
                        if schema and not thought:
                            self._run(invocation).disguised.add(shown)
                            parts = [part for part in parts if part.thought or not part.text]
                            parts, text = [*parts, types.Part(text=shown, thought=True)], shown
                    checked.add(shown)
                    parts = parts if shown == text else with_text(parts, shown, thought=thought)
        if parts is not response.content.parts:
            response.content = response.content.model_copy(update={"parts": parts})


class _LastPlugin(BasePlugin):
    def __init__(self, check_request: Callable[[InvocationContext, LlmRequest], Awaitable[None]]) -> None:
        super().__init__("busmw_last")
        self._check_request = check_request

    async def before_model_callback(self, *, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        await self._check_request(callback_context._invocation_context, llm_request)

    async def before_tool_callback(self, *, tool: BaseTool, tool_args: Json, tool_context: ToolContext) -> Json | None:
        agent = _calling_agent(tool_context)
        if agent is None or not (callbacks := agent.canonical_before_tool_callbacks):
            return await _decide(tool, tool_args, tool_context)
        agent.before_tool_callback = [*(each for each in callbacks if each is not _decide), _decide]
        return None


async def _decide(tool: BaseTool, args: Json, tool_context: ToolContext) -> Json | None:
    """Does nothing where the same agent is run without the plugin."""
    call = _calls.get(tool_context)
    return await call.decide(args, tool_context) if call else None


def _calling_agent(context: ToolContext) -> LlmAgent | None:
    """None for a tool that is a node of a workflow."""
    agent = context._invocation_context.agent
    return agent if context.node is None and isinstance(agent, LlmAgent) else None


def _own_session(invocation: InvocationContext) -> str:
    """An id is unique only for one user of one app."""
    return f"{invocation.session.app_name}/{invocation.session.user_id}/{invocation.session.id}"


def _outer_session() -> str | None:
    """A task that outlives the call which started it is no longer part of it."""
    caller = _caller.get()
    return caller[1] if caller and caller[0] in _calls else None


def _is_nested(invocation: InvocationContext) -> bool:
    return _outer_session() not in (None, _own_session(invocation))
