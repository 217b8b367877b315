"""A Google ADK agent that one plugin guards. Its model is a script, so it needs no key.

Start a bus with the policy in docs/hosts/adk.md, then run this.
"""

import asyncio

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from bus_middleware.integrations.adk import GuardPlugin

AMOUNTS = [5000, 500]


class ScriptedModel(BaseLlm):
    """Pays too much, reads the refusal, and pays less."""

    async def generate_content_async(self, llm_request, stream=False):
        if result := llm_request.contents[-1].parts[0].function_response:
            print("the model is told:", result.response)
        step = "Done."
        if AMOUNTS:
            step = types.Part.from_function_call(name="pay", args={"to": "Bo", "amount": AMOUNTS.pop(0)})
        yield LlmResponse(content=types.ModelContent(step))


def pay(to: str, amount: int) -> str:
    """Pays someone."""
    return f"paid {amount} to {to}"


def ask(call: types.FunctionCall) -> types.Part:
    confirmed = input(f"{call.args['toolConfirmation']['hint']}\nAllow? [y/N] ") == "y"
    answer = types.FunctionResponse(id=call.id, name=call.name, response={"confirmed": confirmed})
    return types.Part(function_response=answer)


async def main() -> None:
    agent = LlmAgent(name="clerk", model=ScriptedModel(model="scripted"), tools=[pay])
    runner = InMemoryRunner(app=App(name="shop", root_agent=agent, plugins=[GuardPlugin()]))
    session = await runner.session_service.create_session(app_name="shop", user_id="al")
    parts = [types.Part(text="Pay Bo.")]
    while parts:
        run = runner.run_async(user_id="al", session_id=session.id, new_message=types.UserContent(parts))
        events = [event async for event in run]
        calls = [call for event in events for call in event.get_function_calls()]
        parts = [ask(call) for call in calls if call.name == "adk_request_confirmation"]
    print(events[-1].content.parts[0].text)


asyncio.run(main())
