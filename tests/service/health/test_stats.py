from bus_middleware.protocol.stats import HISTORY_S
from bus_middleware.service.health.stats import History
from bus_middleware.telemetry.metrics import Metrics, Series


def busy_history(seconds):
    """Ten decisions a second, one of which a handler's timeout refuses."""
    history, metrics = History(1000), Metrics()
    records = [
        {"ms": 2, "outcome": outcome, "steps": [{"plugin": "p", "handler": "h", "status": status, "ms": 0.15}]}
        for outcome, status in [("allow", "pass")] * 9 + [("block", "timeout")]
    ]
    for second in range(1, seconds + 1):
        metrics.count("hook", records)
        history.add(metrics.take_recent().items(), 1000 + second)
    return history


def test_rates_and_plots_follow_the_traffic():
    stats = busy_history(30).report({}, [], 0, 1031)
    [hook], [handler] = stats["hooks"], stats["handlers"]
    assert (hook["count"], hook["refusals"], hook["failures"]) == (300, 30, 30)
    assert (handler["count"], handler["refusals"], handler["failures"]) == (300, 30, 30)
    assert stats["total"] | {"hook": "hook"} == hook
    assert 8 < handler["rate"] <= 10
    assert handler["history"]["rate"][-7:] == [0, *[10] * 6]
    assert handler["history"]["p50"][-7:] == [None, *[0.15] * 6]


def test_old_traffic_leaves_the_window_and_then_the_history():
    history = busy_history(30)
    [handler] = history.report({}, [], 0, 1100)["handlers"]
    assert (handler["count"], handler["rate"], handler["p99"]) == (0, 0, None)
    assert max(handler["history"]["rate"]) == 10
    history.add([], 1040 + HISTORY_S)
    idle = history.report({"history": False}, [Series("hook", "p", "idle")], 0, 1040 + HISTORY_S)["handlers"]
    assert [row["handler"] for row in idle] == ["idle"]


def test_the_total_is_of_decisions_and_an_observation_takes_no_time():
    history, metrics = History(1000), Metrics()
    metrics.count("before_tool_call", [{"ms": 230, "outcome": "allow", "steps": []}])
    metrics.count("after_tool_call", [{"ms": 0, "outcome": "allow", "steps": []}] * 3)
    history.add(metrics.take_recent().items(), 1001)
    stats = history.report({}, [], 0, 1002)
    assert (stats["total"]["count"], stats["total"]["p50"]) == (1, 230)
    assert [(row["count"], row["p50"]) for row in stats["hooks"]] == [(3, None), (1, 230)]
