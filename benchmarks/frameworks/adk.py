"""What `GuardPlugin` adds to one 1 KB tool call: the time from the model's call to its next request."""

import asyncio
import logging
from statistics import median
from time import perf_counter

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from benchmarks.adapters import own_bus
from bus_middleware.integrations.adk import GuardPlugin

ROUNDS = 500


class TimingModel(BaseLlm):
    called_at: float = 0
    times_ms: list[float]

    async def generate_content_async(self, llm_request, stream=False):
        if result := llm_request.contents[-1].parts[0].function_response:
            self.times_ms.append((perf_counter() - self.called_at) * 1000)
            assert result.response == {"result": "ok"}
            yield LlmResponse(content=types.ModelContent("Done."))
        else:
            call = types.Part.from_function_call(name="say", args={"text": "x" * 1024})
            self.called_at = perf_counter()
            yield LlmResponse(content=types.ModelContent(call))


async def say(text: str) -> str:
    return "ok"


async def report() -> None:
    runners = []
    for plugins in ([GuardPlugin()], []):
        agent = LlmAgent(name="bench", model=TimingModel(model="scripted", times_ms=[]), tools=[say])
        runners.append(InMemoryRunner(app=App(name="bench", root_agent=agent, plugins=plugins)))
    for _ in range(ROUNDS):
        for runner in runners:
            session = await runner.session_service.create_session(app_name="bench", user_id="al")
            async for _ in runner.run_async(user_id="al", session_id=session.id, new_message=types.UserContent("Go.")):
                pass
    guarded, plain = (median(runner.agent.model.times_ms) for runner in runners)
    print(f"Google ADK, 1 KB: adds {guarded - plain:.2f} ms ({guarded:.2f} ms guarded, {plain:.2f} ms unguarded)")


if __name__ == "__main__":
    logging.getLogger("google_adk").setLevel(logging.ERROR)  # it warns of each reply that counts no tokens
    with own_bus():
        asyncio.run(report())
