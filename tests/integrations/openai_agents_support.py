import asyncio
import json
import secrets

from agents import (
    Agent,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    Runner,
    RunState,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from agents.testing import ScriptedModel, assistant_message, function_call

from bus_middleware.integrations.openai_agents import approval_question, guard_agent
from tests.integrations.scenario import Desk

set_tracing_disabled(True)


def scripted(*script):
    """A step is a text, a `(tool, params)` pair, an item of the model's output, or a list of those."""

    def item(step):
        if isinstance(step, tuple):
            return function_call(*step, call_id=secrets.token_hex(4))
        return assistant_message(step, item_id=secrets.token_hex(4)) if isinstance(step, str) else step

    return ScriptedModel([[item(each) for each in (step if isinstance(step, list) else [step])] for step in script])


def heard_by(model):
    return json.dumps(model.calls[-1].input, default=str) if model.calls else ""


def tools_of(desk):
    tell = {"failure_error_function": lambda _, error: str(error)}
    return [function_tool(each, **tell) for each in (desk.pay, desk.lookup, desk.mail)]


class Driver:
    """The scenario's agent. A paused run is always resumed from its saved text."""

    def __init__(self, script, how="run", tools=None, **options):
        self.desk, self.session, self.model = Desk(), secrets.token_hex(8), scripted(*script)
        self.history, self._how = SQLiteSession(self.session), how
        self.agent = Agent("clerk", model=self.model, tools=tools_of(self.desk) if tools is None else tools)
        guard_agent(self.agent, **options)

    @property
    def heard(self):
        return heard_by(self.model)

    def run(self, given):
        try:
            self.result = getattr(self, f"_{self._how}")(given)
        except (InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered) as error:
            return str(error)
        if not self.result.interruptions:
            return self.result.final_output
        state = self.result.to_state()
        self.saved = state.to_string()
        self.question = str([approval_question(state, each) for each in self.result.interruptions])
        return None

    def resume(self, *answers, **how):
        """One answer for each interruption. None leaves it open."""
        state = asyncio.run(RunState.from_string(self.agent, self.saved))
        for each, allow in zip(state.get_interruptions(), answers, strict=True):
            if allow is not None:
                state.approve(each, **how) if allow else state.reject(each)
        return self.run(state)

    def _run(self, given):
        return asyncio.run(Runner.run(self.agent, given, session=self.history))

    def _sync(self, given):
        return Runner.run_sync(self.agent, given, session=self.history)

    def _streamed(self, given):
        async def streamed():
            result = Runner.run_streamed(self.agent, given, session=self.history)
            async for _ in result.stream_events():
                pass
            return result

        return asyncio.run(streamed())
