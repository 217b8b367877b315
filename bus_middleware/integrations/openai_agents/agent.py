"""Puts the guard on an agent, on the agents that it leads to, and on the SDK's runner."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any, ClassVar, TypeVar, Unpack

from agents import (
    Agent,
    AgentHooks,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    LocalShellTool,
    ModelResponse,
    ProgrammaticToolCallingTool,
    RunContextWrapper,
    RunResult,
    RunResultStreaming,
    ShellTool,
    Tool,
    ToolSearchTool,
    UserError,
)
from agents._public_agent import get_public_agent
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner

from bus_middleware.hosts.python.checked_call import Refused
from bus_middleware.integrations.agent_guard import AgentGuard, AgentOptions, checks_answers
from bus_middleware.integrations.openai_agents.calls import deny_unanswered, rejections
from bus_middleware.integrations.openai_agents.computer import guard_computer
from bus_middleware.integrations.openai_agents.conversation import (
    as_input_tripwire,
    check_messages,
    check_prompt,
    check_tool_answer,
)
from bus_middleware.integrations.openai_agents.function_tools import GuardedFunction, avoid_needless_pauses
from bus_middleware.integrations.openai_agents.local_tools import (
    guard_custom,
    guard_local_shell,
    guard_patch,
    guard_shell,
)
from bus_middleware.integrations.openai_agents.run import current_run, find_run, new_run
from bus_middleware.integrations.openai_agents.saved import Saved
from bus_middleware.integrations.openai_agents.stream import HeldEvents

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])


def guard_agent(agent: AnyAgent, *, unchecked: Collection[str] = (), **options: Unpack[AgentOptions]) -> AnyAgent:
    """Guards `agent` in place, with its handoff targets, its agents as tools and its later clones, and returns it.

    A tool that the provider runs cannot be checked, and raises `UserError` unless `unchecked` names it.
    """
    if isinstance(agent, _GuardedAgent):
        raise UserError(f"{agent.name} is guarded already. To give it options of its own, guard it before its parent.")
    _Guard(options, unchecked).add(agent)
    if not isinstance(runner := get_default_agent_runner(), _Runner):
        set_default_agent_runner(_Runner(runner))
    return agent


class _Guard(AgentGuard):
    def __init__(self, options: AgentOptions, unchecked: Collection[str]) -> None:
        super().__init__("openai-agents", options)
        self._unchecked = set(unchecked)

    def add(self, agent: Agent[Any]) -> None:
        """In place, since `as_tool` and `handoff` hold on to the agent. As a subclass, since `clone` keeps that."""
        new = [] if isinstance(agent, _GuardedAgent) else [agent]
        for each in new:  # nothing is changed until every tool is known to be one that can be guarded
            for tool in each.tools:
                self.tool(each, tool)
            for other in _reached_from(each):
                if not isinstance(other, _GuardedAgent) and all(other is not known for known in new):
                    new.append(other)
        for each in new:
            kind, hooks = type(each), each.hooks
            fields = {"bus_guard": self, "__module__": kind.__module__}
            each.__class__ = type(kind.__name__, (_GuardedAgent, kind), fields)
            each.hooks = hooks  # which `__setattr__` now wraps

    def tool(self, agent: Agent[Any], tool: Tool) -> Tool:
        match tool:
            case FunctionTool():
                return GuardedFunction(self, agent, tool).tool()
            case ShellTool() if tool.executor is not None:
                return self._lasting_copy(agent, tool, guard_shell)
            case LocalShellTool():
                return guard_local_shell(self, agent.name, tool)
            case ApplyPatchTool():
                return self._lasting_copy(agent, tool, guard_patch)
            case CustomTool():
                return guard_custom(self, agent.name, tool)
            case ComputerTool():
                return guard_computer(self, agent.name, tool)
            case ToolSearchTool() | ProgrammaticToolCallingTool():  # they only lead to other tools
                return tool
        if tool.name not in self._unchecked:
            raise UserError(
                f"{agent.name}'s tool {tool.name} runs at the provider, where no policy can check it. "
                f"Remove it, or accept that with guard_agent(agent, unchecked=[{tool.name!r}])."
            )
        return tool

    def _lasting_copy(self, agent: Agent[Any], tool: Tool, make: Callable[[AgentGuard, str, Any], Tool]) -> Tool:
        """The SDK resumes a shell or patch call only with the very object that it paused with."""
        copies: dict[int, tuple[object, Tool]] = vars(get_public_agent(agent)).setdefault("bus_tools", {})
        if id(tool) not in copies or copies[id(tool)][0] != vars(tool):
            copies[id(tool)] = dict(vars(tool)), make(self, agent.name, tool)
        return copies[id(tool)][1]


def _reached_from(agent: Agent[Any]) -> Iterator[Agent[Any]]:
    targets = [each._agent_ref and each._agent_ref() if isinstance(each, Handoff) else each for each in agent.handoffs]
    nested = [tool._agent_instance for tool in agent.tools if isinstance(tool, FunctionTool)]
    return (other for other in [*targets, *nested] if isinstance(other, Agent))


class _GuardedAgent(Agent[Any]):
    bus_guard: ClassVar[_Guard]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "hooks":
            value = _Hooks(self.bus_guard, value.own if isinstance(value, _Hooks) else value or AgentHooks())
        super().__setattr__(name, value)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        """The SDK calls this on every turn, so it also finds MCP tools and whatever was added since."""
        for other in _reached_from(self):
            self.bus_guard.add(other)
        tools = [self.bus_guard.tool(self, tool) for tool in await super().get_all_tools(run_context)]
        if run := find_run():
            run.tools, run.guard_agent = tools, self.bus_guard.add
        return tools


class _Hooks(AgentHooks[Any]):
    """Calls the agent's own hooks too. Those see an answer first, so that they cannot change it after its check."""

    def __init__(self, guard: _Guard, own: AgentHooks[Any]) -> None:
        self._guard, self.own = guard, own

    async def on_llm_start(self, context: Any, agent: Agent[Any], system_prompt: Any, input_items: list[Any]) -> None:
        run, saved = current_run(), Saved(context)
        saved.session = run.session
        if run.prompt:
            with as_input_tripwire():
                await check_prompt(self._guard, agent, run)
        await deny_unanswered(self._guard, saved)
        input_items += [{"role": "user", "content": notice} for notice in run.notices]
        run.notices, run.has_called_tool, run.computer_is_refused = [], False, False
        if run.stream and checks_answers():
            run.stream.hold()
        await self.own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        run = current_run()
        streamed = deepcopy(response.output) if run.stream else None
        await self.own.on_llm_end(context, agent, response)
        avoid_needless_pauses(response)
        if run.stream or not run.is_nested:
            await check_messages(self._guard, agent, response)
        if run.stream:
            run.stream.release(response, is_changed=response.output != streamed)

    async def on_end(self, context: Any, agent: Agent[Any], output: object) -> None:
        await deny_unanswered(self._guard, Saved(context))
        if (run := current_run()).has_called_tool and not run.is_nested:
            await check_tool_answer(self._guard, agent, output)
        await self.own.on_end(context, agent, output)

    async def on_handoff(self, context: Any, agent: Agent[Any], source: Agent[Any]) -> None:
        self._guard.add(agent)  # a hand-written `Handoff` chooses its target only now
        await self.own.on_handoff(context, agent, source)

    async def on_start(self, context: Any, agent: Agent[Any]) -> None:
        await self.own.on_start(context, agent)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Tool) -> None:
        await self.own.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Tool, result: object) -> None:
        await self.own.on_tool_end(context, agent, tool, result)


class _Runner(AgentRunner):
    """Only the runner learns a run's session, and can refuse a prompt before the session has stored it."""

    def __init__(self, inner: AgentRunner) -> None:
        self._inner = inner

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        with new_run(starting_agent, input, options) as run:
            for rejection in rejections(input):
                with suppress(Refused):
                    await rejection
            if run.prompt and isinstance(starting_agent, _GuardedAgent):
                with as_input_tripwire():
                    await check_prompt(starting_agent.bus_guard, starting_agent, run)
            return await self._inner.run(starting_agent, input, **options)

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        with new_run(starting_agent, input, options):
            _reject_now(input)
            _check_prompt_now(starting_agent)
            return self._inner.run_sync(starting_agent, input, **options)

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        with new_run(starting_agent, input, options) as run:
            _reject_now(input)
            if options.get("session") is not None:  # it blocks the event loop, so any other is left to the hooks
                _check_prompt_now(starting_agent)
            result = self._inner.run_streamed(starting_agent, input, **options)
            run.stream = result._event_queue = HeldEvents()  # the run's task has not started yet
            return result


def _reject_now(given: object) -> None:
    for rejection in rejections(given):
        with suppress(Refused):
            rejection.get()


def _check_prompt_now(agent: Agent[Any]) -> None:
    if (run := current_run()).prompt and isinstance(agent, _GuardedAgent):
        with as_input_tripwire():
            check_prompt(agent.bus_guard, agent, run).get()
