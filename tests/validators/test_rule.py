import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bus_middleware.errors import PolicyError
from tests.policy.support import GITHUB_TOKEN, call, judge, with_validator


@pytest.mark.parametrize(("amount", "outcome"), [(5, "allow"), (100.5, "ask"), (9007199254740993, "block")])
async def test_deny_goes_before_ask(tmp_path, amount, outcome):
    options = {"deny": "event.params.amount > 1000", "ask": "event.params.amount > 100", "message": "Pay less."}
    verdict = await judge(tmp_path, "rule", options, {"amount": amount})
    assert verdict.outcome == outcome
    assert outcome == "allow" or "v: Pay less." in verdict.reason


async def test_a_rule_sees_the_requester_and_the_events_time(tmp_path):
    options = {"deny": "!ctx.requester.senderIsOwner && now == timestamp('2027-01-02T09:00:00Z')"}
    assert await judge(tmp_path, "rule", options, {}, {"requester": {"senderIsOwner": True}})
    verdict = await judge(tmp_path, "rule", options, {}, {"requester": {"senderIsOwner": False}})
    assert verdict.steps[0].status == "block"


@pytest.mark.parametrize(
    ("deny", "params", "reason"),
    [
        ("event.params.a > 1", {}, "has()"),
        ("event.params.a / event.params.a > 1", {"a": 0.0}, "by zero"),
        ("event.params.a % event.params.b > 1", {"a": 0.5, "b": 0}, "by zero"),
        ("event.params.a * event.params.a < 0", {"a": 2**62}, "overflow"),
        ("event.params.a * 10 - event.params.a * 10 > 1", {"a": 1e308}, "not finite"),
        ("double(event.params.a) > 1.0", {"a": "NaN"}, "not finite"),
        ("event.params.a.exists(x, x < 0)", {"a": [0] * 20_000}, "limit of 10000 iterations"),
        ("event.params.a.map(x, x).size() < 0", {"a": [0] * 5_000}, "at most 1000 items"),
    ],
)
async def test_anything_but_a_boolean_is_a_failure(tmp_path, deny, params, reason):
    verdict = await judge(tmp_path, "rule", {"deny": deny}, params)
    assert (verdict.outcome, verdict.steps[0].status) == ("block", "error")
    assert reason in verdict.reason


def spelt_out(text):
    """`X` is short for `event.params.x`, and so are `Y` and `P`, for the params."""
    return re.sub(r"\b[XYP]\b", lambda found: f"event.params.{found[0].lower()}".removesuffix(".p"), text)


async def decide(folder, deny, params):
    """True or False, or the reason if the call was refused for anything but the condition's holding."""
    verdict = await judge(folder, "rule", {"deny": spelt_out(deny), "message": "denied"}, params)
    return verdict.outcome == "block" and (verdict.reason == "v: denied" or verdict.reason)


@pytest.mark.parametrize(
    ("deny", "params", "reason"),
    [
        ("X == true", {"x": "true"}, "X is text; send a boolean."),
        ("true == X", {"x": 1}, "X is a number; send a boolean."),
        ("!(X != 'prod')", {"x": ["prod"]}, "X is a list; send text."),
        ("X == false", {"x": None}, "X is null; send a boolean."),
        ("X", {"x": 0}, "X is a number; send a boolean."),
        ("has(X) && X", {"x": "yes"}, "X is text; send a boolean."),
        ("X > 1", {"x": "2"}, "X is text; send a number."),
        ("X * 2 > 1", {"x": True}, "X is a boolean; send a number."),
        ("X + Y == 3", {"x": "1", "y": "2"}, "a value is text; send a number."),
        ("X in ['prod']", {"x": ["prod"]}, "X is a list; send text."),
        ("X in [true, 'true']", {"x": 1}, "X is a number; send a boolean or text."),
        ("X == true || X == 'true'", {"x": 1}, "X is a number; send a boolean or text."),
        ("Y == 1 && X == true || Y == 2 && X == 'on'", {"x": "true", "y": 1}, "X is text; send a boolean."),
        ("X in {'1': true}", {"x": 1}, "X is a number; send text."),
        ("'prod' in X", {"x": ["dev", ["prod"]]}, "X[1] is a list; send text."),
        ("'prod' in X", {"x": "prod"}, "X is text; send a list."),
        ("'prod' in [X, Y]", {"x": ["prod"], "y": "dev"}, "a value[0] is a list; send text."),
        ("X in Y", {"x": 1, "y": {"1": 0}}, "X is a number and a key of Y is text; send both as one type."),
        ("X == Y", {"x": 1, "y": "1"}, "X is a number and Y is text; send both as one type."),
        ("X > Y", {"x": "1000", "y": "500"}, "X is text; send a number."),
        ("X == [1]", {"x": [True]}, "X[0] is a boolean; send a number."),
        ("X == {'a': [true]}", {"x": {"a": ["true"]}}, "X.a[0] is text; send a boolean."),
        ("X in [['a'], 'b']", {"x": [["a"]]}, "X[0] is a list; send text."),
        ("X.exists(r, r.on == true)", {"x": [{"on": False}, {"on": 1}]}, "X[*].on is a number; send a boolean."),
        ("!X.all(r, r != 'a')", {"x": [["a"]]}, "X[*] is a list; send text."),
        ("X.exists_one(r, r == 1)", {"x": ["1"]}, "X[*] is text; send a number."),
        ("X.filter(r, r == 1).size() > 0", {"x": ["1"]}, "X[*] is text; send a number."),
        ("true in X.map(r, r.on)", {"x": [{"on": 1}]}, "a value[0] is a number; send a boolean."),
        ("X.exists(r, r == 'a')", {"x": "a"}, "X is text; send a list or an object."),
        ("(X + ['a']).exists(r, r == 'b')", {"x": [["b"]]}, "a value is a list; send text."),
        ("(has(X) ? X : 'a') == 'b'", {"x": ["b"]}, "a value is a list; send text."),
        ("cel.bind(v, X, v == true)", {"x": 1}, "X is a number; send a boolean."),
        ("P.?x.orValue(false) == true", {"x": "true"}, "X is text; send a boolean."),
        ("P.?x == optional.of(true)", {"x": "true"}, "X is text; send a boolean."),
        ("P.?x.optMap(v, v == true).orValue(false)", {"x": 1}, "X is a number; send a boolean."),
        ("P.?x.?on.orValue(false)", {"x": "on"}, "X is text; send an object."),
        ("has(X.on)", {"x": ["on"]}, "X is a list; send an object."),
        ("X[?0].orValue('') == 'a'", {"x": {"0": "a"}}, "X is an object; send a list."),
        ("{'1': true}[?X].orValue(false)", {"x": 1}, "X is a number; send text."),
        ("Y[?X].orValue(false)", {"x": 1, "y": {"1": True}}, "X is a number; send text."),
        ("X.indexOf('a') >= 0", {"x": ["a"]}, "X is a list; send text."),
        ("P['x'].startsWith('a')", {"x": 1}, "X is a number; send text."),
    ],
)
async def test_a_wrong_type_is_refused_with_the_field_and_what_to_send(tmp_path, deny, params, reason):
    assert await decide(tmp_path, deny, params) == f"v: {spelt_out(reason)}"


@pytest.mark.parametrize(
    ("deny", "denied", "allowed"),
    [
        ("X == 1", [1, 1.0], [2, 1.5, 2**63]),
        ("X == null", [None], [1, "a", [], {}]),
        ("X != null && X == 'a'", ["a"], [None, "b"]),
        ("type(X) == string", ["a"], [1, None, []]),
        ("type(X) == string && X == 'a'", ["a"], [1, None, "b"]),
        ("X == 'a' || type(X) == list && 'a' in X", ["a", ["a"]], ["b", ["b"], []]),
        ("X in [true, 'true', 1]", [True, "true", 1.0], [False, "no", 0]),
        ("X in ['a', null]", ["a", None], ["b"]),
        ("X in []", [], [1, "a"]),
        ("X == true || X == 'true' || X == 1", [True, "true", 1], [False, "no", 0]),
        ("X != false && X != 'false'", [True, "true"], [False, "false"]),
        ("X == 'all' || X > 100", ["all", 101], [5]),
        ("X == 'a' || X == ['a']", ["a", ["a"]], ["b", ["b"], []]),
        ("[true, 'true'].exists(v, X == v)", [True, "true"], [False, "no"]),
        ("cel.bind(yes, [true, 'true'], X in yes)", [True, "true"], [False, "no"]),
        ("X.exists(v, v == true || v == 'true')", [[False, "true"]], [[False, "no"]]),
        ("X.exists(v, v == 1)", [[0] * 9_000 + [1]], [[0] * 9_000]),
        ("cel.bind(list, X, list.exists(string, string == 'a'))", [["a"]], [["b"]]),
        ("X.exists_one(v, v == 1)", [[1, 2]], [[1, 1]]),
        ("X.map(v, v * 2).filter(v, v > 2.5) == [3]", [[1, 1.5]], [[1, 2]]),
        ("'a' in X", [["a", 1], {"a": 1}], [[], ["b"], {"b": 1}]),
        ("X == {'a': null}", [{"a": None}], [{"a": 1}, {}]),
        ("event.toolName == 'other' && X == true", [], ["true"]),
        ("P.?x == optional.none()", [None], [1]),
        ("X.a > X.b", [{"a": "2027-02-01", "b": "2027-01-01"}], [{"a": 1, "b": 1.5}]),
        ("X + '!' == 'a!' && X + X == 'aa'", ["a"], ["b"]),
        ("timestamp(X) + duration('1h') < now", ["2027-01-01T00:00:00Z"], ["2027-01-03T00:00:00Z"]),
        ("now - timestamp(X) > duration('1h')", ["2027-01-01T00:00:00Z"], ["2027-01-03T00:00:00Z"]),
        ("size(X) / 2 == 1", ["ab", "abc"], ["a"]),
        ("size(X) * 1.5 > 4", ["abc"], ["ab"]),
        ("X * 2 * 1.5 > 10.5", [4, 3.6], [3, 3.5]),
        ("X / 2 == 3.5", [7, 7.0], [6]),
        ("int(X / 2) == 3", [7, 7.0, 6], [8]),
        ("X % 2 == -1", [-7, -7.0], [7, 0.5]),
        ("X + 1.0 == 9007199254740993", [9007199254740992], [9007199254740991]),
        ("X / 3 == 9007199254740993", [27021597764222979], [27021597764222976]),
        # null does what a field that is left out does
        ("has(X) && X", [True], [None, False]),
        ("has(X) && X == true", [True], [None, False]),
        ("has(X) && X > 5", [6], [None, 5]),
        ("!has(X) || X == 'prod'", [None, "prod"], ["dev"]),
        ("P.?x.orValue(false)", [True], [None, False]),
        ("P.?x.orValue(false) == false", [None, False], [True]),
        ("P.?x.?on.orValue(false)", [{"on": True}], [None, {"on": None}, {}]),
        ("!has(X)", [None], [1]),
        ("has(X)", [None, 1], []),
        ("X.a != null && X.a > 1 || has(X.b) && X.b", [{"a": 2, "b": None}], [{"a": None, "b": None}]),
    ],
)
async def test_a_good_condition_decides(tmp_path, deny, denied, allowed):
    decided = [await decide(tmp_path, deny, {"x": value}) for value in denied + allowed]
    assert decided == [True] * len(denied) + [False] * len(allowed)


NUMBERS = st.integers(-999, 999).filter(bool).flatmap(lambda n: st.sampled_from([n, float(n), n / 4]))


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(x=NUMBERS, y=NUMBERS)
async def test_integers_and_fractions_mix_in_arithmetic(tmp_path_factory, x, y):
    results = {"+": x + y, "-": x - y, "*": x * y, "/": x / y}
    forms = ("X {0} Y", "X {0} {2}", "{1} {0} Y")
    deny = " && ".join(f"{form.format(sign, x, y)} == P['{sign}']" for sign in results for form in forms)
    assert await decide(tmp_path_factory.mktemp("rule"), deny, {"x": x, "y": y, **results}) is True


async def test_a_wrong_type_neither_skips_a_validator_nor_a_question(tmp_path):
    condition, params = "event.params.env in ['prod']", {"env": ["prod"]}
    skipping = await judge(tmp_path, "approval", {}, params, when=condition)
    async with with_validator(tmp_path, "rule", {"ask": condition}, onFailure="skip") as bus:
        asking = await call(bus, params)
    for verdict in (skipping, asking):
        assert verdict.outcome == "block"
        assert "event.params.env is a list; send text." in verdict.reason


@pytest.mark.parametrize("deny", ["P[X] == 1", "P.a == P.b"])
async def test_a_reason_is_not_cut_inside_a_secret(tmp_path, deny):
    for padding in range(130, 200, 10):
        key = f"{'.' * padding} {GITHUB_TOKEN}"
        assert GITHUB_TOKEN[:12] not in await decide(tmp_path, deny, {"x": key, "a": {key: 1}, "b": {key: "1"}})


async def test_a_nul_hides_nothing_from_a_rule(tmp_path):
    options = {"deny": r"event.params.a.endsWith(r'drop \u0000')"}
    assert (await judge(tmp_path, "rule", options, {"a": "x\0 drop \\u0000"})).steps[0].status == "block"


async def test_a_rule_refuses_in_the_way_of_its_hook(tmp_path):
    async with with_validator(tmp_path, "rule", {"deny": "event.to == 'all'"}, hooks="message_sending") as bus:
        assert (await bus.emit("message_sending", {"content": "hi", "to": "all"})).outcome == "cancel"


@pytest.mark.parametrize(
    "options", [{}, {"deny": "1 + 1"}, {"deny": "event.a + 1"}, {"deny": "event.a +"}, {"deny": "event" + ".a" * 31}]
)
async def test_a_rule_that_cannot_work_fails_at_load(tmp_path, options):
    with pytest.raises(PolicyError, match=r"validators\.v\.with: "):
        await judge(tmp_path, "rule", options, {})


async def test_an_approval_shows_the_call_without_its_secrets(tmp_path):
    options = {"message": "Deploys are final.", "severity": "critical", "timeout": "5m"}
    verdict = await judge(tmp_path, "approval", options, {"to": "prod", "key": GITHUB_TOKEN})
    request = verdict.result["requireApproval"]
    assert (verdict.outcome, request["severity"], request["timeoutMs"]) == ("ask", "critical", 300_000)
    assert request["description"] == 'v: Deploys are final.\ntool {"to":"prod","key":"[REDACTED]"}'


@pytest.mark.parametrize(
    "lookup",
    [
        "event.params[?'opts'][?'force']",
        "event.params[?'opts'].?force",
        "event.params[?'opts'].force",
        "cel.bind(opts, event.params[?'opts'], opts.?force)",
        "[event.params.?opts][0].?force",
        "(true ? event.params[?'opts'] : dyn({})).?force",
    ],
)
async def test_optional_lookups_chain_in_any_spelling(tmp_path, lookup):
    options = {"deny": f"{lookup}.orValue(false)"}
    for params in ({}, {"opts": {"force": False}}, {"opts": None}):
        assert await judge(tmp_path, "rule", options, params)
    assert (await judge(tmp_path, "rule", options, {"opts": {"force": True}})).steps[0].status == "block"
    assert "send an object" in (await judge(tmp_path, "rule", options, {"opts": "force"})).reason


@pytest.mark.parametrize(
    "deny",
    ["event.params[?'a']", "event.params[?'a'] == true", "event.params[?'a'] + 1 > 2", "[event.params.?a] == event.b"],
)
async def test_an_optional_that_is_used_as_its_value_fails_at_load(tmp_path, deny):
    with pytest.raises(PolicyError, match="orValue"):
        await judge(tmp_path, "rule", {"deny": deny}, {})


@pytest.mark.parametrize("seed", range(2))
def test_no_condition_that_loads_crashes_the_process(seed):
    command = [sys.executable, "-m", "tests.validators.random_conditions", str(seed), "1500"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    last = done.stdout.splitlines()[-1]
    assert done.returncode == 0, f"{last}\n{done.stderr}"
    assert int(last) > 750
