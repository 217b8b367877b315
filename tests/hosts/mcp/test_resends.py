"""A call may be sent again with the input that its server asked for. The policy allows one call a session."""

from itertools import count

import pytest

from tests.hosts.mcp.test_mcp import Wire, request, scripted
from tests.support import Machine

SESSIONS = map(str, count())
ANSWERS = {"inputResponses": {"q": {"action": "accept"}}}


@pytest.fixture(scope="module")
def wire(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("bus")) as machine:
        machine.up("validators: {once: {use: limit, with: {calls: 1, per: 1h, by: [session]}}}")
        with Wire(machine, "--root", machine.folder) as wire:
            yield wire


def asked_for_input(wire, state, **arguments):
    """The parameters to send again."""
    wanted = {"resultType": "input_required", "inputRequests": {"q": {"method": "elicitation/create"}}} | state
    arguments["reply"] = scripted(result=wanted)
    params = {"name": "say", "arguments": arguments, "_meta": {"busmw/sessionKey": next(SESSIONS)}}
    assert wire.ask(request("tools/call", **params))["result"] == wanted
    return params | state | ANSWERS


def runs(wire, params):
    result = wire.ask(request("tools/call", **params))["result"]
    assert not result.get("isError") or result["content"][0]["text"].startswith("once:")
    return not result.get("isError")


@pytest.mark.parametrize("state", [{}, {"requestState": "s"}])
def test_a_resend_is_not_counted_and_its_replay_is(wire, state):
    again = asked_for_input(wire, state)
    assert [runs(wire, again), runs(wire, again)] == [True, False]


def test_a_call_that_differs_is_decided_anew(wire):
    again = asked_for_input(wire, {"requestState": "s"}, amount=1)
    other = {"busmw/sessionKey": "spent"}
    assert runs(wire, {"name": "say", "_meta": other})
    changes = [{"name": "pay"}, {"requestState": "t"}, {"_meta": other}]
    changes += [{"arguments": again["arguments"] | {"amount": amount}} for amount in (2, True)]
    assert [change for change in changes if runs(wire, again | change)] == []
    assert runs(wire, again)


def test_the_same_call_with_no_input_is_a_new_one(wire):
    again = asked_for_input(wire, {})
    del again["inputResponses"]
    assert not runs(wire, again)


def test_a_resend_whose_path_now_leads_elsewhere_is_decided_anew(wire, tmp_path):
    again = asked_for_input(wire, {}, path=str(tmp_path / "a"))
    (tmp_path / "a").symlink_to("b")
    assert not runs(wire, again)


def test_a_resend_that_brings_other_roots_is_decided_anew(machine, tmp_path):
    machine.up("validators: {once: {use: limit, with: {calls: 1, per: 1h, by: [session]}}}")
    with Wire(machine, "--root", machine.folder) as wire:
        again = asked_for_input(wire, {})
        assert not runs(wire, again | {"inputResponses": {"q": {"roots": [{"uri": tmp_path.parent.as_uri()}]}}})
