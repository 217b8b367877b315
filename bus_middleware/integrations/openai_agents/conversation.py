"""The checks of the prompt and of the answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrail,
    InputGuardrailResult,
    InputGuardrailTripwireTriggered,
    ModelResponse,
    OutputGuardrail,
    OutputGuardrailResult,
    OutputGuardrailTripwireTriggered,
)
from agents.run_internal.turn_preparation import get_output_schema
from openai.types.responses import ResponseOutputMessage, ResponseOutputText, ResponseReasoningItem

from bus_middleware.hosts.python.checked_call import Refused
from bus_middleware.hosts.python.shared_bus import Check
from bus_middleware.integrations.agent_guard import AgentGuard, require_fit
from bus_middleware.integrations.openai_agents.run import SdkRun, current_run
from bus_middleware.integrations.openai_agents.stream import text_of

_NAME = "bus_middleware"


def check_prompt(guard: AgentGuard, agent: Agent[Any], run: SdkRun) -> Check[str]:
    """To be run under `as_input_tripwire`."""
    prompt, run.prompt = run.prompt, ""
    return guard.check_prompt(prompt, guard.context(run.session, agent.name))


@contextmanager
def as_input_tripwire() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        output = GuardrailFunctionOutput(refusal.reason, tripwire_triggered=True)
        error = InputGuardrailTripwireTriggered(InputGuardrailResult(InputGuardrail(lambda *_: output, _NAME), output))
        error.args = (refusal.reason,)
        raise error from None


async def check_messages(guard: AgentGuard, agent: Agent[Any], response: ModelResponse) -> None:
    """Rewrites them in place, so that the final output, the run's items and the session all have the new text."""
    for item in response.output:
        if isinstance(item, ResponseReasoningItem):
            for thought in [*item.summary, *(item.content or ())]:
                await _check_field(guard, agent, thought, "text")
        elif isinstance(item, ResponseOutputMessage):
            await _check_text(guard, agent, item)
            for part in item.content:
                if part.type == "refusal":
                    await _check_field(guard, agent, part, "refusal")


async def _check_field(guard: AgentGuard, agent: Agent[Any], part: object, name: str) -> None:
    if text := getattr(part, name):
        setattr(part, name, "")  # a refusal's exception holds the run's items
        setattr(part, name, await _checked_answer(guard, agent, text))


async def _check_text(guard: AgentGuard, agent: Agent[Any], message: ResponseOutputMessage) -> None:
    if not (text := text_of(message)):
        return
    shown = ""
    try:
        shown = await _checked_answer(guard, agent, text)
    finally:
        if shown != text:
            others = [part for part in message.content if part.type != "output_text"]
            message.content = [ResponseOutputText(type="output_text", text=shown, annotations=[]), *others]


async def check_tool_answer(guard: AgentGuard, agent: Agent[Any], output: object) -> None:
    """For a result that `tool_use_behavior` made the final output, which the SDK lets nobody replace."""
    if await _checked_answer(guard, agent, str(output)) != str(output):
        raise _output_tripwire(agent, "The answer is withheld. The policy changes it, and it is a tool's own result.")


async def _checked_answer(guard: AgentGuard, agent: Agent[Any], text: str) -> str:
    try:
        shown = await guard.check_answer(text, guard.context(current_run().session, agent.name))
        if shown != text and (schema := get_output_schema(agent)):
            require_fit(schema.validate_json, text, shown)
        return shown
    except Refused as refusal:
        raise _output_tripwire(agent, refusal.reason) from None


def _output_tripwire(agent: Agent[Any], reason: str) -> OutputGuardrailTripwireTriggered:
    output = GuardrailFunctionOutput(reason, tripwire_triggered=True)
    guardrail: OutputGuardrail[Any] = OutputGuardrail(lambda *_: output, _NAME)
    error = OutputGuardrailTripwireTriggered(OutputGuardrailResult(guardrail, None, agent, output))
    error.args = (reason,)
    return error
