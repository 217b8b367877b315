import json

import pytest

from bus_middleware import Refused
from bus_middleware.hosts.python.checked_call import CheckedCall
from bus_middleware.hosts.python.shared_bus import context


def call(text="risky"):
    return CheckedCall("say", {"text": text}, context({}, {"host": "python"}))


@pytest.fixture
def ticket(bus, monkeypatch):
    bus.use(monkeypatch)
    return json.loads(json.dumps(call().decide("ask").get()))


def test_one_yes_runs_one_call_however_often_its_run_is_resumed(ticket):
    claimed = call().resume(ticket, "allow-once").get()
    with pytest.raises(Refused, match="has been used already"):
        call().resume(ticket, "allow-once").get()
    assert call().resume(claimed, "allow-once").get() == claimed


def test_a_ticket_runs_no_other_call(ticket):
    with pytest.raises(Refused, match="has changed since"):
        call("risky, and more").resume(ticket, "allow-once").get()
