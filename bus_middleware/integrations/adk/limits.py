"""Finds what ADK would run with no tool callback, so that the run is refused."""

from collections.abc import Iterator

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.invocation_context import InvocationContext
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

from bus_middleware.errors import BusError

_RUN_LOCALLY = ("function_declarations", "computer_use")


class UncheckedRoutes:
    def __init__(self, unchecked: frozenset[str]) -> None:
        self._unchecked = unchecked

    def check_run(self, invocation: InvocationContext) -> None:
        if invocation.live_request_queue is not None or (invocation.run_config and invocation.run_config.support_cfc):
            raise BusError("a live run sends prompts and answers unchecked. Use run_async, without support_cfc.")

    def check_agents(self, first: BaseAgent) -> None:
        for agent in _reachable(first, set()):
            if agent.code_executor is not None:
                self._refuse("code_executor", f"the code_executor of {agent.name} runs code")
            for sub_agent in agent.sub_agents:
                if isinstance(sub_agent, LlmAgent) and sub_agent.mode == "task":
                    self._refuse(sub_agent.name, f'{sub_agent.name}, with mode="task", is started')
            for tool in agent.tools:
                self.check_tool(tool)

    def check_tool(self, tool: object) -> None:
        if isinstance(tool, AgentTool) and not tool.include_plugins:
            self._refuse(tool.name, f"{tool.name}, with include_plugins=False, calls its tools")

    def check_request(self, request: LlmRequest) -> None:
        for tool in request.config.tools or ():
            fields = dict(tool) if isinstance(tool, types.Tool) else {type(tool).__name__: tool}
            for name, value in fields.items():
                if value is not None and name not in _RUN_LOCALLY:
                    self._refuse(name, f"the model's provider runs {name}")

    def _refuse(self, name: str, what: str) -> None:
        if name not in self._unchecked:
            raise BusError(f'{what} with no check. Remove it, or accept that with GuardPlugin(unchecked=["{name}"]).')


def _reachable(agent: BaseAgent, seen: set[int]) -> Iterator[LlmAgent]:
    if id(agent) in seen:
        return
    seen.add(id(agent))
    others = list(agent.sub_agents)
    if isinstance(agent, LlmAgent):
        yield agent
        others += [tool.agent for tool in agent.tools if isinstance(tool, AgentTool) and tool.include_plugins]
    for other in others:
        yield from _reachable(other, seen)
