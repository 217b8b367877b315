"""What `guard_agent` adds to one 1 KB tool call: the time from the model's call to its next request."""

import asyncio
from statistics import median
from time import perf_counter

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from agents.testing import assistant_message, function_call

from benchmarks.adapters import own_bus
from bus_middleware.integrations.openai_agents import guard_agent

RUNS = 300


@function_tool
async def say(text: str) -> str:
    return "ok"


class TimingModel(Model):
    def __init__(self) -> None:
        self.times_ms: list[float] = []
        self._called = 0.0

    async def get_response(self, system_instructions, input, *_, **__) -> ModelResponse:
        if len(input) > 1:
            self.times_ms.append((perf_counter() - self._called) * 1000)
            return ModelResponse([assistant_message("Done.")], Usage(), None)
        response = ModelResponse([function_call("say", {"text": "x" * 1024}, call_id="1")], Usage(), None)
        self._called = perf_counter()
        return response

    def stream_response(self, *_, **__):
        raise NotImplementedError


async def report() -> None:
    plain, guarded = (Agent("bench", model=TimingModel(), tools=[say]) for _ in range(2))
    guard_agent(guarded)
    for _ in range(RUNS):
        for agent in (plain, guarded):
            assert (await Runner.run(agent, "Go.")).new_items[1].output == "ok"
    plain_ms, guarded_ms = (median(agent.model.times_ms) for agent in (plain, guarded))
    print(f"OpenAI Agents: adds {guarded_ms - plain_ms:.2f} ms to a 1 KB call ({plain_ms:.2f} ms unguarded)")


if __name__ == "__main__":
    set_tracing_disabled(True)
    with own_bus():
        asyncio.run(report())
