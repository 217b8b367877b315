import asyncio
from contextlib import suppress

import pytest

from bus_middleware import connect
from bus_middleware.errors import UnavailableError
from bus_middleware.transport.client import PatchedClient


async def test_connecting_gives_up_even_if_its_deadline_meets_a_refused_connection(monkeypatch):
    tries = []

    async def refused_at_the_deadline(*_):
        tries.append(None)
        if len(tries) > 1:
            pytest.fail("it tried again")
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        raise ConnectionRefusedError

    monkeypatch.setattr("bus_middleware.transport.connection.CONNECT_S", 0.05)
    monkeypatch.setattr(PatchedClient, "_connect_to_server", refused_at_the_deadline)
    with pytest.raises(UnavailableError, match="cannot reach NATS"):
        async with connect("nats://127.0.0.1:1"):
            pass
