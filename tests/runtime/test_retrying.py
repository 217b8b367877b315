"""Requests that are repeated through silence and outages. The loop's clock is a model, so no test waits."""

import asyncio
from itertools import count

import pytest

from bus_middleware.errors import RequestError, UnavailableError
from bus_middleware.runtime import retrying
from bus_middleware.runtime.retrying import first_reply


@pytest.fixture
def ask(monkeypatch):
    """Runs `first_reply` against `service(number, now)`. Returns the reply or error, and the seconds taken."""
    loop, now = asyncio.SelectorEventLoop(), 0

    def select(timeout):
        nonlocal now
        now += timeout
        return []

    monkeypatch.setattr(loop, "time", lambda: now)
    monkeypatch.setattr(loop._selector, "select", select)
    monkeypatch.setattr(retrying, "monotonic", loop.time)

    def ask(service):
        numbers = count(1)
        asking = loop.create_task(first_reply(lambda: service(next(numbers), now)))
        loop.run_until_complete(asyncio.wait([asking]))
        return asking.exception() or asking.result(), now

    yield ask
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()


async def time_out(seconds):
    await asyncio.sleep(seconds)
    raise UnavailableError("no answer")


@pytest.mark.parametrize("timeout_s", [2, 3, 5])
@pytest.mark.parametrize("election_s", [4, 7, 11])
def test_a_request_outlasts_an_election_and_is_answered_right_after_it(ask, election_s, timeout_s):
    async def service(_, now):
        return "yes" if now >= election_s else await time_out(timeout_s)

    reply, took_s = ask(service)
    assert reply == "yes"
    assert took_s < election_s + 0.5


def test_a_request_that_is_lost_ten_times_in_a_row_is_answered_within_a_hosts_six_seconds(ask):
    async def service(number, _):
        return "yes" if number > 10 else await time_out(3)

    reply, took_s = ask(service)
    assert reply == "yes"
    assert took_s < 5


def test_a_slow_reply_is_taken_though_a_repeat_has_failed(ask):
    async def service(number, _):
        return await (asyncio.sleep(3, "yes") if number == 1 else time_out(0))

    assert ask(service)[0] == "yes"


@pytest.mark.parametrize(("timeout_s", "most_s"), [(0, 1.2), (3, 14)], ids=["no service", "a silent service"])
def test_an_outage_that_lasts_is_raised(ask, timeout_s, most_s):
    error, took_s = ask(lambda *_: time_out(timeout_s))
    assert isinstance(error, UnavailableError)
    assert took_s < most_s


def test_any_other_error_is_raised_at_once(ask):
    async def service(*_):
        raise RequestError("malformed")

    error, took_s = ask(service)
    assert (type(error), took_s) == (RequestError, 0)
