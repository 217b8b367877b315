"""Each rule of deciding, across processes."""

import asyncio
from pathlib import Path

import pytest

from bus_middleware import connect
from bus_middleware.errors import EventError
from bus_middleware.protocol.codec import unpack
from tests.support import Machine, eventually, tool_call

PUPPETS = Path(__file__).with_name("puppets.py")
NEVER = {"until": "never"}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("rules")) as machine:
        machine.up()
        for worker in [machine.start("worker", PUPPETS, env={"PUPPET": name}) for name in "ba"]:
            worker.ready()
        yield machine


@pytest.fixture
async def bus(stage, monkeypatch):
    stage.use(monkeypatch)
    async with connect() as bus:
        yield bus


@pytest.fixture
def trail(tmp_path):
    (tmp_path / "trail").touch()
    return tmp_path / "trail"


@pytest.fixture
def call(bus, trail):
    async def call(tool, orders=None, text="x", **options):
        event = tool_call(tool, trail=str(trail), text=text, **orders or {})
        return await bus.emit("before_tool_call", event, approval="ask", **options)

    return call


def asked(verdict):
    return [f"{step.plugin}.{step.handler}" for step in verdict.steps]


async def test_tiers_run_high_to_low_and_fold_in_roster_order(call):
    verdict = await call("both", {"a.high": {"until": "b.high saw"}, "a.first": {"until": "b.second saw"}})
    assert verdict.allowed and verdict.result == {}
    assert asked(verdict) == ["a.high", "b.high", "a.first", "a.second", "b.first", "b.second"]


async def test_a_refusal_ends_the_event_and_lower_tiers_are_not_asked(call, trail):
    verdict = await call("both", {"b.high": {"refuse": "x"}})
    assert (verdict.outcome, verdict.reason, bool(verdict)) == ("block", "b.high refuses x", False)
    assert "first" not in trail.read_text()


async def test_a_refusal_waits_for_those_before_it_and_cancels_those_after(call, trail):
    orders = {"a.first": {"until": "b.second saw", "refuse": "x"}, "b.first": {"refuse": "x"}, "a.second": NEVER}
    assert (await call("both", orders)).reason == "a.first refuses x"
    await eventually(lambda: "a.second cancelled" in trail.read_text())


async def test_two_redactors_in_one_tier_both_take_effect(call):
    verdict = await call("both", {"a.first": {"redact": "ann"}, "b.first": {"redact": "bob"}}, "ann and bob")
    assert verdict.allowed and verdict.result["params"]["text"] == "# and #"


async def test_a_low_tiers_rewrite_is_blocked_by_a_high_tiers_check(call):
    verdict = await call("both", {"a.high": {"refuse": "!"}, "b.second": {"append": "!", "once": True}})
    assert verdict.reason == "a.high refuses x!"


async def test_a_rewrite_is_taken_once_and_a_second_is_a_failure(call):
    other = {"b.first": {"append": "2", "once": True}}
    assert (await call("both", {"a.high": {"append": "1", "once": True}} | other)).result["params"]["text"] == "x12"
    verdict = await call("both", {"a.high": {"append": "1"}} | other)
    assert verdict.outcome == "block" and "ctx.rewrote" in verdict.reason


async def test_a_big_integer_survives_a_rewrite(call):
    verdict = await call("a", {"a.first": {"redact": "x"}, "big": 9007199254740993})
    assert repr(verdict.result["params"]["big"]) == "9007199254740993"


async def test_editing_the_event_in_place_reaches_nobody(call, trail):
    assert (await call("a", {"a.high": {"scribble": True}, "a.first": {"scribble": True}})).result == {}
    assert "saw scribbled" not in trail.read_text()


async def test_approval_is_asked_on_the_final_value_and_a_block_beats_it(call):
    ask = {"a.high": {"answer": {"requireApproval": {"title": "Sure?"}}}}
    verdict = await call("both", ask | {"b.first": {"redact": "x"}})
    assert (verdict.outcome, verdict.result["params"]["text"]) == ("ask", "#")
    assert (await call("both", ask | {"b.first": {"refuse": "x"}})).outcome == "block"


@pytest.mark.parametrize(
    "orders", [{"raise": "error"}, {"raise": "exit"}, {"raise": "cancel"}, {"answer": {"blok": 1}}]
)
async def test_a_failure_blocks_as_an_outage_and_the_worker_goes_on(call, orders):
    verdict = await call("a", {"a.first": orders})
    assert verdict.outcome == "block"
    assert all(part in verdict.reason for part in ("outage", "a/first", "busmw plugins disable a"))
    assert (await call("a")).allowed
    assert (await call("a_skip", {"a.skipped": orders})).allowed


async def test_warn_goes_on_with_a_warning_and_log_with_nothing(bus, call):
    bus.waits_for_shadows = True
    warned = await call("a_warn", {"a.warner": {"refuse": "x"}})
    assert warned.allowed and warned.warnings == ["a.warner refuses x"]
    assert (await call("a_warn", {"a.warner": {"raise": "error"}})).allowed
    for orders in ({"refuse": "x"}, {"redact": "x"}, {"raise": "error"}):
        shadowed = await call("a_log", {"a.shadow": orders})
        assert (shadowed.outcome, shadowed.result, shadowed.warnings) == ("allow", {}, [])
        assert shadowed.steps[0].status in ("log", "error")


async def test_a_late_answer_does_not_decide_the_next_event(call, trail):
    verdict = await call("a_hasty", {"a.hasty": NEVER | {"stubborn": True, "answer": None}})
    assert verdict.steps[0].status == "timeout" and "400 ms" in verdict.reason
    following = await call("a", {"a.first": {"until": "a.hasty cancelled", "refuse": "x"}})
    assert following.reason == "a.first refuses x"


async def test_a_thread_past_its_budget_is_told(call, trail):
    assert (await call("a_thread")).steps[0].status == "timeout"
    await eventually(lambda: "thread told" in trail.read_text())


async def test_the_hosts_deadline_refuses_and_cancels_even_a_handler_that_may_be_skipped(call, trail):
    verdict = await call("a_skip", {"a.skipped": NEVER}, deadline_ms=300)
    assert verdict.outcome == "block" and "deadline" in verdict.reason
    await eventually(lambda: "a.skipped cancelled" in trail.read_text())


async def test_a_host_that_gives_up_cancels_the_handler_and_is_logged(stage, call, trail):
    waiting = asyncio.create_task(call("a", {"a.high": NEVER}))
    await eventually(lambda: "a.high saw" in trail.read_text())
    waiting.cancel()
    await eventually(lambda: "a.high cancelled" in trail.read_text())
    await eventually(lambda: asyncio.to_thread(lambda: "host gave up" in stage.run("log", "--json").stdout))


async def test_one_plugins_tiers_take_one_trip(bus, call):
    trips = []
    await bus.coordinator.link.subscribe("busmw.reply." + bus.coordinator.id + ".a", trips.append)
    verdict = await call("a")
    assert asked(verdict) == ["a.high", "a.first", "a.second", "a.low"]
    await eventually(lambda: trips)
    assert len({answer["id"] for trip in trips for answer in unpack(trip.data)["answers"]}) == 1


async def test_a_burst_is_answered_whole(bus):
    calls = (bus.emit("before_tool_call", tool_call("a_who", sleep=0.001, n=n)) for n in range(3000))
    assert [verdict.result["params"]["n"] for verdict in await asyncio.gather(*calls)] == list(range(3000))


async def test_unknown_fields_and_the_context_reach_the_handler(bus):
    event = tool_call("A_WHO", text="cut \ud83d") | {"extra": [1]}
    params = (await bus.emit("before_tool_call", event, {"agentId": "main"})).result["params"]
    assert (params["agent"], params["extra"], params["text"]) == ("main", [1], "cut \ufffd")


async def test_a_large_event_is_checked_and_one_past_a_limit_is_refused(bus):
    assert (await bus.emit("before_tool_call", tool_call("a_who", text="x" * 20_000_000))).allowed
    deep = []
    for _ in range(70):
        deep = [deep]
    for params, limit in [
        ({"text": "x" * 34_000_000}, "33,554,432"),
        ({"deep": deep}, "64 levels"),
        ({"n": 2**70}, "64 bits"),
    ]:
        verdict = await bus.emit("before_tool_call", tool_call("a_who", **params))
        assert verdict.outcome == "block" and limit in verdict.reason


@pytest.mark.parametrize("params", [{"a": b"bytes"}, {"a": {1: 2}}, {"a": float("nan")}, {"a": {1, 2}}])
async def test_what_is_not_json_is_the_hosts_mistake(bus, params):
    with pytest.raises(EventError, match="not JSON"):
        await bus.emit("before_tool_call", {"toolName": "a", "params": params})
