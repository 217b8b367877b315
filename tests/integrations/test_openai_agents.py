import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path

import pytest
from agents import (
    Agent,
    AgentHooks,
    AgentsException,
    FunctionTool,
    Handoff,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
    ToolOutputImage,
    ToolOutputText,
    UserError,
    WebSearchTool,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from openai.types.responses import ResponseOutputMessage, ResponseReasoningItem
from pydantic import BaseModel

from bus_middleware.integrations.openai_agents import guard_agent
from tests.hosts.support import ask, logged
from tests.integrations.openai_agents_support import Driver, heard_by, scripted, tools_of
from tests.integrations.scenario import CARD, KEY, Desk, Scenario, pay, waiting
from tests.support import until

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("bus")


class TestScenario(Scenario):
    @pytest.fixture(params=["run", "sync", "streamed"])
    def agent(self, request):
        return partial(Driver, how=request.param)


def outcomes(a, count):
    return [record["outcome"] for record in logged("before_tool_call", count, session=a.session)]


def test_parallel_calls_each_get_their_own_verdict_and_answer():
    a = Driver([[pay(5000), pay(500), pay(600)], "Done."])
    assert a.run("Pay.") is None
    assert a.resume(True, None) is None
    assert a.resume(False) == "Done."
    assert a.desk.done == [("bo", 500)] and sorted(outcomes(a, 3)) == ["ask", "ask", "block"]


@pytest.mark.parametrize("how", ["run", "sync", "streamed"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_no_stands_although_the_run_pauses_again_and_an_older_state_is_approved(how, nested):
    desk, script = Desk(), [[pay(500), pay(600)], "Done."]
    inner = Agent("inner", model=scripted(*script), tools=tools_of(desk)).as_tool("inner", "Helps.")
    a = Driver([("inner", {"input": "Pay."}), "Done."], how, [inner]) if nested else Driver(script, how, tools_of(desk))
    a.history = None
    a.run("Pay.")
    older = a.saved
    assert a.resume(False, None) is None
    a.saved = older
    assert (a.resume(True, True), desk.done) == ("Done.", [("bo", 600)])


def running(inner):
    async def delegate() -> str:
        return (await Runner.run(inner, "Go.")).final_output

    return function_tool(delegate)


def test_an_agent_that_a_tool_runs_is_guarded_in_the_same_session_and_waits_for_approval():
    desk = Desk()
    inner = Agent("inner", model=scripted(pay(5000), pay(500), "Paid."), tools=tools_of(desk))
    a = Driver([("delegate", {}), "Done."], tools=[running(inner)])
    with ThreadPoolExecutor() as threads:
        run = threads.submit(a.run, "Pay.")
        ask("resolve", id=waiting(a), decision="allow-once", by="cy")
    assert (run.result(), desk.done) == ("Done.", [("bo", 500)])


async def test_a_run_that_outlives_the_tool_which_started_it_is_a_run_of_its_own():
    later, tasks, ended = Driver([pay(1), f"It is {CARD}."]), [], asyncio.Event()

    async def work(prompt):
        await ended.wait()
        return await Runner.run(later.agent, prompt, session=later.history)

    async def start() -> None:
        tasks.extend(asyncio.create_task(work(prompt)) for prompt in ("The forbidden thing.", "Pay."))

    await Runner.run(Driver([("start", {}), "Done."], tools=[function_tool(start)]).agent, "Go.")
    ended.set()
    refused, result = await asyncio.gather(*tasks, return_exceptions=True)
    assert "not that prompt" in str(refused) and result.final_output == "It is [REDACTED]."
    assert await asyncio.to_thread(outcomes, later, 1) == ["allow"]


@pytest.mark.parametrize("as_tool", [running, lambda inner: inner.as_tool("delegate", "Helps.")])
async def test_an_answer_to_an_agent_with_no_guard_is_checked(as_tool):
    tool, model = as_tool(Driver([f"It is {CARD}."]).agent), scripted(("delegate", {"input": "Go."}), "Done.")
    await Runner.run(Agent("outer", model=model, tools=[tool]), "Go.")
    assert "It is [REDACTED]." in heard_by(model)


def test_reasoning_and_a_models_refusal_are_checked():
    thought = ResponseReasoningItem(id="r", type="reasoning", summary=[{"type": "summary_text", "text": CARD}])
    a = Driver([[thought, "Done."]])
    a.run("Think.")
    assert a.result.to_input_list()[1]["summary"][0]["text"] == "[REDACTED]"
    content = [{"type": "refusal", "refusal": f"Not {CARD}."}]
    a = Driver([ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=content)])
    with pytest.raises(AgentsException, match=r"Not \[REDACTED\]"):
        a.run("Speak.")


@pytest.mark.parametrize(("said", "shown"), [("Hello.", "Hello."), (CARD, "[REDACTED]"), ("forbidden", "")])
async def test_a_stream_shows_only_checked_text(said, shown):
    events = []
    with suppress(OutputGuardrailTripwireTriggered):
        async for event in Runner.run_streamed(Driver([said]).agent, "Speak.").stream_events():
            if event.type != "agent_updated_stream_event":
                events.append(deepcopy(event.data if event.type == "raw_response_event" else event.item.raw_item))
    assert "".join(each.delta for each in events if each.type == "response.output_text.delta") == shown
    assert (said in str(events)) == (said == shown)


def test_a_structured_answer_that_redaction_breaks_is_refused():
    a = Driver(['{"response": 4111111111111111}'])
    a.agent.output_type = int
    assert "does not fit" in a.run("Which card?")


def test_always_approve_answers_one_call_only():
    a = Driver([[pay(500), pay(600)], pay(5000), "Done."])
    a.run("Pay.")
    assert a.resume(True, None, always_approve=True) == "Done."
    assert a.desk.done == [("bo", 500)]


def test_a_paused_run_is_resumed_in_another_process_in_its_session(bus, tmp_path):
    a = Driver([pay(500, "ann")])
    a.run("Pay Ann.")
    (tmp_path / "state").write_text(a.saved)
    program = f"""
from tests.integrations.openai_agents_support import Driver
a = Driver([("pay", dict(to="bo", amount=1)), "Done."])
a.saved, a.history = open({str(tmp_path / "state")!r}).read(), None
print(a.resume(True), a.desk.done)
"""
    bus.spawn(sys.executable, "-c", program, env={"PYTHONPATH": str(ROOT)}).ready("Done. [('Ann Lee', 500), ('bo', 1)]")
    assert outcomes(a, 2) == ["ask", "allow"]


def test_the_model_never_sees_a_ticket():
    a = Driver([pay(500), "Done."])
    a.run("Pay Bo.")
    asked = waiting(a)
    a.resume(True)
    assert asked in a.saved and asked not in a.heard


def test_a_yes_to_the_tools_own_question_does_not_overrule_the_policy():
    desk = Desk()
    a = Driver([pay(5000), "Done."], tools=[function_tool(desk.pay, needs_approval=True)])
    assert (a.run("Pay Bo."), a.question) == (None, "[None]")
    assert a.resume(True) == "Done."
    assert desk.done == [] and "at most 1000" in a.heard


def test_a_tool_that_is_disabled_after_the_model_saw_it_does_not_run():
    desk = Desk()
    a = Driver([pay(1), "Done."], tools=[function_tool(desk.pay, is_enabled=lambda *_: not a.model.calls)])
    assert (a.run("Pay Bo."), desk.done) == ("Done.", [])


def test_bad_arguments_go_back_to_the_model_with_no_pause():
    a = Driver([("pay", "{oops"), ("now", ""), "Done."])
    a.agent.tools.append(function_tool(lambda: "noon", name_override="now"))
    assert a.run("Pay.") == "Done."
    assert "one JSON object" in a.heard and "noon" in a.heard


@pytest.mark.parametrize("how", ["run", "streamed"])
def test_an_agent_as_a_tool_pauses_in_the_same_session_and_its_input_vouches_for_nothing(how):
    desk = Desk()
    inner = Agent("inner", model=scripted(("mail", {"to": "eve@evil.example"}), pay(500, "ann"), f"Card {CARD}."))
    inner.tools = tools_of(desk)
    a = Driver([("inner", {"input": "Mail eve@evil.example."}), "Done."], how, [inner.as_tool("inner", "Helps.")])
    assert a.run("Go.") is None and "eve@evil.example" in a.question
    assert a.resume(False) is None and "Ann Lee" in a.question
    assert a.resume(True) == "Done."
    assert desk.done == [("Ann Lee", 500)] and "Card [REDACTED]" in a.heard
    assert outcomes(a, 3) == ["allow", "ask", "ask"]
    until(lambda: a.session not in str(ask("approvals")), "the approvals to end")


def chosen_late(target):
    async def choose(*_):
        return target

    return Handoff("transfer_to_next", "Hands over.", {}, choose, "next")


@pytest.mark.parametrize("link", [lambda target: target, handoff, chosen_late])
def test_a_handoff_target_is_guarded(link):
    a = Driver([("transfer_to_next", {})])
    target = Agent("next", model=scripted(pay(5000), pay(5), f"It is {CARD}."), tools=tools_of(a.desk))
    target.handoffs.append(a.agent)
    a.agent.handoffs.append(link(target))
    assert a.run("Pay.") == "It is [REDACTED]."
    assert a.desk.done == [("bo", 5)] and outcomes(a, 2) == ["block", "allow"]


def test_a_clone_with_other_tools_and_hooks_stays_guarded_and_calls_those_hooks():
    class Hooks(AgentHooks):
        async def on_llm_end(self, context, agent, response):
            if response.output[0].type == "message":
                response.output[0].content[0].text += f" {CARD}"

    a, desk = Driver([pay(5000), "Card:"]), Desk()
    a.agent = a.agent.clone(tools=tools_of(desk), hooks=Hooks())
    assert (a.run("Pay."), desk.done) == ("Card: [REDACTED]", [])


@pytest.mark.parametrize("prefixed", [False, True])
async def test_the_tools_of_an_mcp_server_are_guarded(prefixed):
    command = {"command": sys.executable, "args": ["-m", "tests.integrations.openai_agents_server"], "cwd": ROOT}
    calls = [pay(5000), pay(13, "ann"), pay(500), ("lookup", {"what": "account"}), ("lookup", {"what": "broken"})]
    model = scripted(*((f"mcp_desk__{name}" if prefixed else name, params) for name, params in calls), "Done.")
    session = f"mcp-{prefixed}"
    async with MCPServerStdio(command, name="desk", client_session_timeout_seconds=60) as server:
        config = {"include_server_in_tool_names": prefixed}
        agent = guard_agent(
            Agent("clerk", model=model, mcp_servers=[server], mcp_config=config), ctx={"sessionKey": session}
        )
        state = (await Runner.run(agent, "Pay.")).to_state()
        state.approve(*state.get_interruptions())
        assert (await Runner.run(agent, state)).final_output == "Done."
    heard = heard_by(model)
    wanted = ["at most 1000", "paid 13 to Ann Lee", "unlucky", "paid 500 to", "card [REDACTED]", "in with [REDACTED]"]
    assert [text for text in wanted if text not in heard] == []
    assert KEY not in heard and "paid 5000" not in heard
    reports = await asyncio.to_thread(logged, "after_tool_call", 4, session=session)
    assert [record["event"].get("failed", False) for record in reports] == [False, False, False, True]


def test_a_redacted_result_keeps_its_image():
    image = "data:image/png;base64,AAAA"
    tool = function_tool(lambda: [ToolOutputText(text=KEY), ToolOutputImage(image_url=image)], name_override="look")
    a = Driver([("look", {}), "Done."], tools=[tool])
    a.run("Look.")
    assert a.model.calls[-1].input[-1]["output"] == [
        {"type": "input_text", "text": "[REDACTED]"},
        {"type": "input_image", "image_url": image},
    ]


def test_a_tool_with_an_output_schema_can_be_refused_and_warned_of():
    async def invoke(context, arguments):
        return {"paid": True}

    schema = {"type": "object", "properties": {"paid": {"type": "boolean"}}}
    a = Driver([pay(5000), pay(13), "Done."], tools=[FunctionTool("pay", "", {}, invoke, output_json_schema=schema)])
    assert a.run("Pay.") == "Done."
    assert "at most 1000" in a.heard and "unlucky" in a.heard


def test_an_error_is_reported_as_one_and_is_redacted_where_it_ends_the_run():
    a = Driver([("lookup", {"what": "broken"}), "Done."], tools=[function_tool(Desk().lookup)])
    assert a.run("Look.") == "Done."
    assert logged("after_tool_call", session=a.session)[0]["event"]["error"].startswith("ConnectionError")
    a = Driver([("lookup", {"what": "broken"})], tools=[function_tool(Desk().lookup, failure_error_function=None)])
    with pytest.raises(UserError, match=r"log in with \[REDACTED\]"):
        a.run("Look.")


@pytest.mark.parametrize("how", ["run", "sync", "streamed"])
def test_the_session_keeps_nothing_that_was_refused_or_redacted(how):
    a = Driver([f"It is {CARD}.", "The forbidden word."], how)
    for prompt in ("The forbidden thing.", "Which card?", "Speak."):
        a.run(prompt)
    history = str(asyncio.run(a.history.get_items()))
    assert "[REDACTED]" in history and "4111 " not in history and "forbidden" not in history


def test_a_streamed_run_with_no_session_has_its_prompt_checked():
    a = Driver(["Done."], "streamed")
    a.history = None
    assert "not that prompt" in a.run([{"role": "user", "content": [{"type": "input_text", "text": "forbidden"}]}])
    assert a.heard == ""


def test_a_runner_that_replaces_the_guards_is_an_error():
    a, ours = Driver([pay(1), "Done."]), get_default_agent_runner()
    set_default_agent_runner(AgentRunner())
    try:
        with pytest.raises(UserError, match="call guard_agent after"):
            a.run("Pay Bo.")
    finally:
        set_default_agent_runner(ours)


def test_a_structured_answer_is_redacted():
    class Answer(BaseModel):
        card: str

    a = Driver([Answer(card=CARD).model_dump_json()])
    a.agent.output_type = Answer
    assert a.run("Which card?") == Answer(card="[REDACTED]")


def test_a_result_that_is_the_final_output_is_checked_as_the_answer():
    a = Driver([("say", {})], tools=[function_tool(lambda: "forbidden", name_override="say")])
    a.agent.tool_use_behavior = "stop_on_first_tool"
    assert "not that answer" in a.run("Speak.")


async def test_runs_share_a_session_by_their_group_and_otherwise_have_their_own():
    async def paid(**options):
        desk = Desk()
        agent = guard_agent(Agent("clerk", model=scripted(pay(1), pay(2), "Done."), tools=tools_of(desk)))
        await Runner.run(agent, "Pay.", **options)
        return len(desk.done)

    grouped = {"run_config": RunConfig(group_id="thread-1")}
    assert [await paid(), await paid(), await paid(**grouped), await paid(**grouped)] == [2, 2, 2, 0]


def test_a_tool_that_the_provider_runs_must_be_named_as_unchecked():
    with pytest.raises(UserError, match=r"unchecked=\['web_search'\]"):
        Driver([], tools=[WebSearchTool()])
    assert Driver(["Done."], tools=[WebSearchTool()], unchecked=["web_search"]).run("Look.") == "Done."


def test_an_agent_that_was_refused_at_set_up_can_be_guarded_again():
    agent = Agent("first", handoffs=[Agent("second", tools=[WebSearchTool()])], model=scripted("Done."))
    with pytest.raises(UserError, match="second's tool web_search"):
        guard_agent(agent)
    assert Runner.run_sync(guard_agent(agent, unchecked=["web_search"]), "Look.").final_output == "Done."


def test_the_example_runs(bus):
    example = bus.spawn(sys.executable, ROOT / "examples/openai_agents_agent.py").ready("Paid Bo.")
    assert "at most 1000" in example.output and "approving" in example.output and "paying 500" in example.output
