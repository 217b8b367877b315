from bisect import bisect_left
from math import ceil

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bus_middleware.telemetry.metrics import BOUNDS_MS, MAX_SERIES, OTHER, Metrics, Series


def step(ms, status="pass", handler="h"):
    return {"plugin": "p", "handler": handler, "status": status, "ms": ms}


@given(st.lists(st.lists(st.floats(0, 1e6) | st.sampled_from(BOUNDS_MS)), min_size=1))
def test_each_value_lands_once_in_its_bucket_however_it_is_batched(batches):
    metrics, expected, taken = Metrics(), [0] * (len(BOUNDS_MS) + 1), 0
    for batch in batches:
        metrics.count_steps("hook", map(step, batch))
        metrics.totals()
        taken += sum(tally.count for tally in metrics.take_recent().values())
        for ms in batch:
            expected[bisect_left(BOUNDS_MS, ms)] += 1
    assert metrics.totals()[Series("hook", "p", "h")].buckets == expected
    assert taken == sum(expected)


def test_quantiles_resolve_a_tenth_of_a_millisecond():
    metrics = Metrics()
    metrics.count_steps("hook", [step(0.35)] * 98 + [step(0.75)] * 2)
    tally = metrics.totals()[Series("hook", "p", "h")]
    assert 0.3 < tally.quantile(0.5) <= 0.4
    assert 0.7 < tally.quantile(0.99) <= 0.8


def test_outcomes_and_statuses_are_counted():
    metrics = Metrics()
    metrics.count(
        "hook",
        [
            {"ms": 1, "outcome": "allow", "steps": [step(1)]},
            {"ms": 1, "outcome": "block", "steps": [step(1, "timeout")]},
            {"ms": 1, "outcome": "block", "steps": [], "unchecked": True},
        ],
    )
    assert {series.handler: dict(tally.statuses) for series, tally in metrics.totals().items()} == {
        "": {"allow": 1, "block": 2, "unchecked": 1},
        "h": {"pass": 1, "timeout": 1},
    }


def test_handlers_past_the_limit_share_one_series():
    metrics = Metrics()
    metrics.count_steps("hook", (step(1, handler=f"h{n}") for n in range(MAX_SERIES + 50)))
    totals = metrics.totals()
    assert len(totals) == MAX_SERIES + 1
    assert totals[Series("hook", OTHER, OTHER)].count == 50


def test_a_percentile_never_passes_the_longest_time():
    metrics = Metrics()
    metrics.count_steps("hook", [{"plugin": "p", "handler": "h", "status": "timeout", "ms": 252.0}] * 10)
    assert metrics.totals()[Series("hook", "p", "h")].quantile(0.99) == 252


@given(st.lists(st.floats(0.01, 1e6), min_size=1), st.sampled_from([0.5, 0.99]))
@example([1060] * 20 + [2410], 0.5)
def test_a_percentile_is_within_five_percent(times, share):
    metrics = Metrics()
    for batch in (times[::2], times[1::2]):
        metrics.count_steps("hook", map(step, batch))
        tally = metrics.totals()[Series("hook", "p", "h")]
    assert tally.quantile(share) == pytest.approx(sorted(times)[ceil(share * len(times)) - 1], rel=0.05)
