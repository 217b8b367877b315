"""Tells a client that its call is still being decided, so that it does not give up while a person is asked."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp.messages import encode, id_of, object_at

EVERY_S = 2


@contextmanager
def sending_progress(request: Json, to_client: Callable[[bytes], None]) -> Iterator[None]:
    if (token := id_of(object_at(request, "params", "_meta"), "progressToken")) is None:
        yield
        return
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def send(number: int) -> None:
        nonlocal timer
        # Progress must always rise, and the server's own may start at 0.
        params = {"progressToken": token, "progress": -1 / number, "message": "Waiting for approval"}
        to_client(encode({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
        timer = loop.call_later(EVERY_S, send, number + 1)

    timer = loop.call_later(EVERY_S, send, 1)
    try:
        yield
    finally:
        timer.cancel()
