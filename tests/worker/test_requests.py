"""State requests that come together share a message, and each still gets its own reply or error."""

import asyncio

import pytest

from bus_middleware.errors import ProtocolError, RequestError, UnavailableError
from bus_middleware.protocol.roster import Overrides
from bus_middleware.protocol.state import MAX_BATCH
from bus_middleware.state.plugin_state import PluginState
from bus_middleware.state.session import key_for
from bus_middleware.storage.store import MemoryStore
from bus_middleware.transport.memory import MemoryLink
from bus_middleware.worker.requests import ServiceRequests


async def serve(before=lambda body: None, store=None):
    """A function that asks, and the messages that the service has heard. If `before` returns true, it stays silent."""
    link, state, heard = MemoryLink(), PluginState(store or MemoryStore(), Overrides), []

    async def answer(subject, body):
        heard.append(body)
        return None if before(body) else await state.answer(subject, body) | {"service": "one"}

    await link.respond(link.subjects.plugin("*", "state"), answer)
    requests = ServiceRequests(link, "p")
    return lambda body: requests.repeating("state", body), heard


def counting(event, **fields):
    origin = {"hook": "before_tool_call", "eventId": f"e{event}", "now": 1}
    return origin | {"op": "count", "key": "k", "most": 2, "windowMs": 1000, **fields}


async def test_many_requests_travel_in_batches_and_each_gets_its_own_reply():
    ask, heard = await serve()
    replies = await asyncio.gather(*(ask(counting(event)) for event in range(MAX_BATCH + 2)))
    assert replies == [{"retryMs": ms, "service": "one"} for ms in [0, 0] + [1000] * MAX_BATCH]
    assert [len(body["requests"]) for body in heard[:2]] == [MAX_BATCH, 2]


@pytest.mark.parametrize(("fields", "error"), [({"most": 0}, RequestError), ({"key": object()}, TypeError)])
async def test_a_bad_request_fails_alone(fields, error):
    ask, _ = await serve()
    good, bad = await asyncio.gather(ask(counting(1)), ask(counting(2, **fields)), return_exceptions=True)
    assert (good["retryMs"], type(bad)) == (0, error)


async def test_a_service_that_knows_no_batches_is_asked_singly():
    def refuse_batches(body):
        if body["op"] == "batch":
            raise ProtocolError("not a valid Request message")

    ask, _ = await serve(refuse_batches)
    replies = await asyncio.gather(*(ask(counting(event)) for event in range(3)))
    assert [reply["retryMs"] for reply in replies] == [0, 0, 1000]


async def test_an_outage_reaches_every_request():
    requests = ServiceRequests(MemoryLink(), "p")
    asking = (requests.repeating("state", counting(event)) for event in range(2))
    assert list(map(type, await asyncio.gather(*asking, return_exceptions=True))) == [UnavailableError] * 2


async def test_a_batch_that_meets_silence_is_repeated_without_what_was_cancelled():
    ask, heard = await serve(lambda _: len(heard) == 1 and cancelled.cancel())
    cancelled, kept = (asyncio.create_task(ask(counting(event))) for event in (1, 2))
    assert (await kept)["retryMs"] == 0
    assert [[each["eventId"] for each in body["requests"]] for body in heard[:2]] == [["e1", "e2"], ["e2"]]


async def test_a_slow_session_does_not_hold_up_the_rest_of_its_batch():
    freed = asyncio.Event()

    class SlowStore(MemoryStore):
        async def get(self, key):
            if key_for("slow") in key:
                await freed.wait()
            return await super().get(key)

    ask, _ = await serve(store=SlowStore())
    slow, quick = (asyncio.create_task(ask(counting(1, session=name, most=1))) for name in ("slow", "quick"))
    assert (await quick)["retryMs"] == 0
    freed.set()
    assert (await slow)["retryMs"] == 0
