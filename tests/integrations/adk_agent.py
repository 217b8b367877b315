"""A real ADK app with a scripted model. Run as a module, it says yes to the paused run of a stored session."""

import asyncio
import sys
from uuid import uuid4

from google.adk.agents import LlmAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

from bus_middleware.integrations.adk import GuardPlugin
from tests.integrations.scenario import Desk

CONFIRMATION = "adk_request_confirmation"


class Scripted(BaseLlm):
    """A step is a text, a call, or a list of parallel calls."""

    model: str = "gemini-2.5-scripted"
    script: list
    heard: str = ""

    async def generate_content_async(self, llm_request, stream=False):
        self.heard = "\n".join(content.model_dump_json(exclude_none=True) for content in llm_request.contents)
        step = self.script.pop(0)
        if isinstance(step, str):
            for start in range(0, len(step) if stream else 0, 8):
                yield LlmResponse(content=types.ModelContent(step[start : start + 8]), partial=True)
            yield LlmResponse(content=types.ModelContent(step))
        else:
            calls = step if isinstance(step, list) else [step]
            parts = [types.Part.from_function_call(name=name, args=args) for name, args in calls]
            yield LlmResponse(content=types.ModelContent(parts))


def scripted(name, script, tools=(), **fields):
    return LlmAgent(name=name, model=Scripted(script=script), tools=list(tools), **fields)


class Agent:
    def __init__(self, script=(), *, desk=None, tools=(), fields=None, root=None, plugins=(), **options):
        self.desk, self.id = desk or Desk(), options.pop("id", None) or uuid4().hex
        self.session, self.events = f"shop/al/{self.id}", []
        tools = [self.desk.pay, self.desk.lookup, self.desk.mail, *tools]
        self.root = root or scripted("clerk", list(script), tools, **fields or {})
        database, resumable = options.pop("database", None), options.pop("resumable", False)
        app = App(
            name="shop",
            root_agent=self.root,
            plugins=[GuardPlugin(**options), *plugins],
            resumability_config=ResumabilityConfig(is_resumable=resumable),
        )
        sessions = SqliteSessionService(str(database)) if database else InMemorySessionService()
        self.runner = Runner(app=app, session_service=sessions, auto_create_session=True)

    @property
    def heard(self):
        return self.root.model.heard

    @property
    def questions(self):
        return [call for event in self.events for call in event.get_function_calls() if call.name == CONFIRMATION]

    @property
    def question(self):
        return str(self.questions[-1].args)

    def run(self, prompt, **options):
        return asyncio.run(self.send(prompt, **options))

    def resume(self, allow):
        return self.run(answer(self.questions[-1].id, allow))

    async def send(self, message, **options):
        run = self.runner.run_async(user_id="al", session_id=self.id, new_message=types.UserContent(message), **options)
        events = [event async for event in run]
        self.events += events
        texts = [part.text for event in events if event.content for part in event.content.parts if part.text]
        return texts[-1] if texts else None

    def stored(self):
        return asyncio.run(self.runner.session_service.get_session(app_name="shop", user_id="al", session_id=self.id))


def answer(question_id, allow, **more):
    response = types.FunctionResponse(id=question_id, name=CONFIRMATION, response={"confirmed": allow, **more})
    return types.Part(function_response=response)


if __name__ == "__main__":
    database, session, question = sys.argv[1:]
    agent = Agent(["Done."], database=database, id=session)
    print(agent.run(answer(question, True)), agent.desk.done)
