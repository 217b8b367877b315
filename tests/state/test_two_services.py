"""What one service has seen of the state is never taken for current after another has changed it."""

import asyncio
from itertools import count

import pytest

from bus_middleware.errors import UnavailableError
from bus_middleware.protocol.operations import RESET_SESSION, UNCOUNT
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import eventually

NUMBERS = count()


def request(op, key="k", **fields):
    origin = {"hook": "before_tool_call", "eventId": f"e{next(NUMBERS)}", "now": clock_ms(), "session": "s"}
    return origin | {"op": op, "key": key, "windowMs": 3_600_000, **fields}


@pytest.fixture
async def link(machine):
    machine.nats()
    for _ in range(2):
        machine.serve()
    async with open_link(locate("service")) as link:
        yield link


@pytest.fixture
async def services(link):
    """For each, a function that sends it a request."""
    names = set()
    while len(names) < 2:
        names.add((await link.request(link.subjects.plugin("p", "state"), request("get")))["service"])
    subjects = (link.subjects.plugin("p", f"state-{name}") for name in names)
    return [lambda body, subject=subject: link.request(subject, body, 30) for subject in subjects]


async def test_each_sees_the_others_counts_values_and_take_backs(link, services):
    one, other = services
    assert not (await one(request("counted")))["counted"]
    taken = request("count", most=1)
    assert not (await other(taken))["retryMs"]
    assert (await one(request("counted")))["counted"]
    assert (await one(request("count", most=1)))["retryMs"]
    link.announce(UNCOUNT, {"ids": [taken["eventId"]]})

    async def has_room():
        return not (await one(request("count", most=1)))["retryMs"]

    await eventually(has_room)
    assert (await other(request("count", most=1)))["retryMs"]

    first = await one(request("swap", value=1, revision=0))
    assert (await other(request("swap", value=2, revision=first["revision"])))["swapped"]
    assert not (await one(request("swap", value=3, revision=first["revision"])))["swapped"]
    assert (await one(request("get")))["value"] == 2


async def test_after_a_reset_both_count_in_the_new_session(link, services):
    for number in range(12):  # either may be given the reset, and either may count first
        await link.call(RESET_SESSION, {"session": "s", "eventId": f"reset{number}", "now": clock_ms()})
        one, other = services[:: 1 if number % 2 else -1]
        replies = [await ask(request("count", f"k{number // 2}", most=2)) for ask in (one, other, one, other)]
        assert [bool(reply["retryMs"]) for reply in replies] == [False, False, True, True]


async def test_batches_that_race_for_one_count_fill_it_exactly(services):
    async def admitted(ask):
        total = 0
        for _ in range(10):
            requests = [request("count", most=250) for _ in range(10)]
            replies = (await ask({"op": "batch", "requests": requests}))["replies"]
            for body, reply in zip(requests, replies, strict=True):
                total += not (reply or await ask(body))["retryMs"]
        return total

    assert sum(await asyncio.gather(*map(admitted, services * 2))) == 250


async def reset(link, event_id, now):
    await link.call(RESET_SESSION, {"session": "s", "eventId": event_id, "now": now})


async def test_a_late_reset_takes_away_only_the_counts_of_earlier_events(link, services):
    ask, then = services[0], clock_ms() - 1000
    for now in (then - 1, then + 1):
        assert not (await ask(request("count", most=2, now=now)))["retryMs"]
    await reset(link, "late", then)
    assert [bool((await ask(request("count", most=2)))["retryMs"]) for _ in range(2)] == [False, True]


async def test_a_coordinators_earlier_reset_changes_nothing_after_its_later_one_whatever_its_clock(link, services):
    ask, coordinator = services[0], "0123456789ab"
    await reset(link, f"{coordinator}10", clock_ms() - 1000)
    await ask(request("swap", value="tainted", revision=0))
    await reset(link, f"{coordinator}f", clock_ms())
    assert (await ask(request("get")))["value"] == "tainted"
    await reset(link, "another", clock_ms() - 5000)
    assert (await ask(request("get")))["value"] is None


async def test_an_event_gets_no_state_until_the_reset_before_it_is_stored(link, services):
    ask, coordinator = services[0], "0123456789ab"
    await reset(link, f"{coordinator}1", clock_ms())
    await ask(request("swap", value="tested", revision=0))
    later = request("get", eventId=f"{coordinator}3-after-{coordinator}2")
    with pytest.raises(UnavailableError, match="reset"):
        await ask(later)
    await reset(link, f"{coordinator}2", clock_ms())
    assert (await ask(later))["value"] is None
