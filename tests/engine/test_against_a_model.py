"""The engine, with answers in any order, against the rules written as plainly as they can be."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bus_middleware.engine.answers import Failure
from tests.engine.driving import decide, handler

CRASH = Failure("error", "failed")
values = st.integers(0, 2)
keys = st.sampled_from("ab")


def behaviour(kind, key, value, other):
    def answer(event, rewrote):
        params = event["params"]
        hit = params[key] == value
        return {
            "silent": None,
            "false": {"block": False},
            "block": {"block": True} if hit else None,
            "ask": {"requireApproval": {"title": f"{key}={value}"}} if hit else None,
            "set": {"params": {key: value}},
            "replace": {"params": {key: other}} if hit else None,
            "once": None if rewrote else {"params": {key: params[key] + 1}},
            "always": {"params": {key: params[key] + 1}},
            "crash": CRASH if hit else None,
        }[kind]

    return answer


kinds = st.sampled_from(["silent", "false", "block", "ask", "set", "replace", "replace", "once", "always", "crash"])
handlers = st.lists(
    st.builds(
        handler,
        st.builds(behaviour, kinds, keys, values, values),
        plugin=st.sampled_from("pqr"),
        priority=st.integers(0, 2),
        on_error=st.sampled_from(["reject", "reject", "reject", "warn", "log"]),
        on_failure=st.sampled_from([None, "skip"]),
    ),
    max_size=7,
)


def model(params, handlers):
    """The outcome, and the final params unless it is a block."""
    order = sorted(range(len(handlers)), key=lambda i: (-handlers[i]["spec"]["priority"], handlers[i]["plugin"]))
    seen, rewrote, asking = set(), set(), set()
    while stale := [i for i in order if i not in seen]:
        for priority in (2, 1, 0):
            tier = [i for i in stale if handlers[i]["spec"]["priority"] == priority]
            while tier:
                shown, again = params, []
                for i, answer in [(i, handlers[i]["answer"]({"params": shown}, i in rewrote)) for i in tier]:
                    spec, answer = handlers[i]["spec"], answer or {}
                    if shown is params:
                        seen.add(i)
                    if spec["on_error"] == "log":
                        continue
                    wanted = shown if answer is CRASH else shown | answer.get("params", {})
                    if answer is CRASH or (wanted != shown and i in rewrote):
                        if spec["on_error"] == "reject" and spec["on_failure"] != "skip":
                            return "block", None
                        continue
                    if answer.get("block") and spec["on_error"] == "reject":
                        return "block", None
                    (asking.add if "requireApproval" in answer else asking.discard)(i)
                    if wanted != shown and shown is not params:
                        again.append(i)
                    elif wanted != shown:
                        params, seen = wanted, {i}
                        rewrote.add(i)
                tier = again
    return "ask" if asking else "allow", params


@settings(max_examples=600)
@given(handlers, values, values, st.randoms(use_true_random=False))
def test_any_order_of_arrival_ends_as_the_model_does(handlers, a, b, random):
    event = {"toolName": "t", "params": {"a": a, "b": b}}
    in_order, _ = decide("before_tool_call", event, handlers)
    shuffled, _ = decide("before_tool_call", event, handlers, random.randrange)
    brief, _ = decide("before_tool_call", event, handlers, random.randrange, in_brief=True)
    outcome, params = model(event["params"], handlers)

    assert shuffled.ruling[:3] == in_order.ruling[:3] == brief.ruling[:3]
    assert shuffled.steps == in_order.steps == brief.steps
    assert in_order.ruling.outcome == outcome
    if outcome != "block":
        assert in_order.ruling.result.get("params") == (None if params == event["params"] else params)


@settings(max_examples=400)
@given(handlers, values, values)
def test_what_is_allowed_is_never_a_value_that_an_enforcing_handler_refuses(handlers, a, b):
    event = {"toolName": "t", "params": {"a": a, "b": b}}
    ruling = decide("before_tool_call", event, handlers)[0].ruling
    final = {"params": ruling.result.get("params", event["params"])}
    answers = [h["answer"](final, True) for h in handlers if h["spec"]["on_error"] == "reject"]
    if {"block": True} in answers:
        assert ruling.outcome == "block"
