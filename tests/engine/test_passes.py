import pytest

from bus_middleware.engine.decision import Decision
from bus_middleware.engine.plan import Plan
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.roster import HandlerSpec, Manifest, Roster


def started():
    specs = [HandlerSpec(hook="before_tool_call", name=name, priority=-tier) for tier, name in enumerate("abc")]
    route = Plan(Roster(manifests=[Manifest(name="p", handlers=specs)])).route(HOOKS["before_tool_call"], "t")
    decision = Decision(route, pack({"toolName": "t"}))
    return decision, *decision.start()


@pytest.mark.parametrize("count", [0, 1, 2, 4])
def test_too_few_or_too_many_passes_allow_nothing(count):
    decision, call = started()
    decision.take_passes(call, [1.0] * count, 0)
    assert (decision.ruling, decision.steps) == (None, [])


def test_the_passes_of_a_resend_are_those_of_its_last_tiers():
    decision, call = started()
    decision.take(call, {"a": None}, {"a": 1.0}, 0)
    decision.take_passes(call, [2.0, 3.0], 0)
    assert decision.ruling.outcome == "allow"
    assert [(step.handler, step.ms) for step in decision.steps] == [("a", 1), ("b", 2), ("c", 3)]


def test_passes_do_not_take_back_a_refusal_that_came_first():
    decision, call = started()
    decision.take(call, {"c": {"block": True}}, {}, 0)
    decision.take_passes(call, [1.0] * 3, 0)
    assert decision.ruling.outcome == "block"
