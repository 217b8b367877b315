"""The dispatcher's resends, budgets and restarts, against what they promise."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bus_middleware.coordinator.dispatch import GRACE_S
from bus_middleware.protocol.wire import SILENCE_S, WORKING_S
from tests.coordinator.simulation import Replica, Simulation

BLOCK = {"block": True, "blockReason": "no"}
SLACK_S = 0.03
LONG_MS = 15_000
LOST_S = 2 * SILENCE_S + WORKING_S
"""The most that one faulty replica costs a call."""

answers = st.sampled_from([None, BLOCK])
work = st.floats(0, 2)
faults = st.sampled_from(["frozen", "dying", "overloaded", "gone"])
any_kinds = st.lists(st.one_of(faults, st.sampled_from(["healthy", "hung"])), min_size=1, max_size=4)
starts = st.lists(st.sampled_from([0, 0, 0.01, 0.25, 1]), min_size=1, max_size=6)
randoms = st.randoms(use_true_random=False)
quick = settings(max_examples=150)


def outcome(answer):
    return "block" if answer else "allow"


def emit_all(simulation, pauses, **options):
    emissions = []
    for pause_s in pauses:
        simulation.run(simulation.now + pause_s)
        emissions.append(simulation.emit(**options))
    return emissions


def settle(simulation):
    simulation.run(simulation.now + 2 * LONG_MS / 1000)
    assert not simulation.coordinator.dispatcher.flights


@quick
@given(any_kinds, answers, work, st.integers(50, 3000), st.floats(0.01, 4), starts, randoms)
async def test_every_call_ends_in_time_and_none_is_allowed_unanswered(
    kinds, answer, work_s, budget_ms, deadline_s, pauses, random
):
    simulation = Simulation(random)
    simulation.deploy("1", [Replica(kind, answer, work_s) for kind in kinds], budget_ms)
    emissions = emit_all(simulation, pauses, deadline_s=deadline_s)
    settle(simulation)
    limit_s = min(budget_ms / 1000, deadline_s) + SLACK_S
    can_pass = "healthy" in kinds and answer is None and work_s < limit_s
    for emission in emissions:
        assert emission.finished
        assert emission.ms <= limit_s * 1000
        assert emission.verdict.outcome in (("allow", "block") if can_pass else ("block",))


@quick
@given(st.lists(faults, max_size=3), answers, work, starts, randoms)
async def test_one_healthy_replica_is_enough(kinds, answer, work_s, pauses, random):
    simulation, healthy = Simulation(random), Replica("healthy", answer, work_s)
    simulation.deploy("1", random.sample([*map(Replica, kinds), healthy], len(kinds) + 1), LONG_MS)
    emissions = emit_all(simulation, pauses)
    settle(simulation)
    assert [(e.verdict.outcome, e.verdict.steps[0].status) for e in emissions] == [
        (outcome(answer), "block" if answer else "pass")
    ] * len(pauses)
    assert max(e.ms for e in emissions) / 1000 <= len(kinds) * LOST_S + work_s + SLACK_S
    assert len(healthy.started) == len(pauses), "a call keeps its id when it is sent again"


@quick
@given(st.lists(st.floats(0, 1), min_size=1, max_size=3), work, starts, randoms)
async def test_a_late_overloaded_does_not_end_a_call_that_another_replica_has(thaws_s, work_s, pauses, random):
    simulation = Simulation(random)
    thawing = [Replica("overloaded", None, thaw_s) for thaw_s in thaws_s]
    simulation.deploy("1", random.sample([*thawing, Replica("healthy", None, work_s)], len(thawing) + 1), LONG_MS)
    emissions = emit_all(simulation, pauses)
    settle(simulation)
    assert {emission.verdict.outcome for emission in emissions} == {"allow"}


@quick
@given(st.lists(st.floats(0, 1), min_size=1, max_size=3), randoms)
async def test_replicas_that_all_say_overloaded_late_still_end_the_call(thaws_s, random):
    simulation = Simulation(random)
    simulation.deploy("1", [Replica("overloaded", None, thaw_s) for thaw_s in thaws_s], LONG_MS)
    emission = simulation.emit()
    settle(simulation)
    assert emission.verdict.steps[0].status == "overloaded"


@quick
@given(st.integers(1, 4), st.floats(0, 10), starts, randoms)
async def test_a_slow_call_on_healthy_replicas_runs_once(number, work_s, pauses, random):
    simulation, replicas = Simulation(random), [Replica("healthy", None, work_s) for _ in range(number)]
    simulation.deploy("1", replicas, LONG_MS)
    emissions = emit_all(simulation, pauses)
    settle(simulation)
    assert {emission.verdict.outcome for emission in emissions} == {"allow"}
    assert sum(len(replica.started) for replica in replicas) == len(pauses)


@quick
@given(st.sampled_from(["hung", "frozen", "overloaded", "gone"]), st.integers(1, 3), st.integers(500, 3000), randoms)
async def test_with_no_healthy_replica_the_failure_is_named_when_it_is_certain(kind, number, budget_ms, random):
    simulation, replicas = Simulation(random), [Replica(kind) for _ in range(number)]
    simulation.deploy("1", replicas, budget_ms)
    emission = simulation.emit()
    settle(simulation)
    status, at_s = {
        "hung": ("timeout", budget_ms / 1000),
        "frozen": ("timeout", budget_ms / 1000),
        "overloaded": ("overloaded", 0),
        "gone": ("unavailable", GRACE_S),
    }[kind]
    assert (emission.verdict.outcome, emission.verdict.steps[0].status) == ("block", status)
    assert at_s - 1e-6 <= emission.ms / 1000 <= at_s + 2 * SLACK_S
    if kind == "hung":
        assert all(replica.cancelled == replica.started for replica in replicas)


@quick
@given(st.lists(st.sampled_from(["hung", "frozen", "dying"]), min_size=1, max_size=3), answers, starts, work, randoms)
async def test_a_call_on_a_replaced_revision_starts_again_on_the_new_one(kinds, answer, pauses, wait_s, random):
    simulation = Simulation(random)
    simulation.deploy("1", [Replica(kind) for kind in kinds], LONG_MS)
    emissions = emit_all(simulation, pauses)
    simulation.run(simulation.now + wait_s)
    simulation.deploy("2", [Replica("healthy", answer)], LONG_MS)
    settle(simulation)
    assert [(e.verdict.outcome, [step.status for step in e.verdict.steps]) for e in emissions] == [
        (outcome(answer), ["block" if answer else "pass"])
    ] * len(pauses)
