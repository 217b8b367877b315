"""Carries lines between our own standard streams, the proxy and the server."""

import asyncio
import os
import select
import stat
import subprocess
import sys
from contextlib import suppress

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp.checks import Checks
from bus_middleware.hosts.mcp.messages import MAX_BYTES
from bus_middleware.hosts.mcp.pins import Pins
from bus_middleware.hosts.mcp.proxy import Proxy
from bus_middleware.hosts.mcp.root import Root
from bus_middleware.hosts.mcp.server import GRACE_S, Server, lines_of
from bus_middleware.hosts.mcp.tool_list import ToolList
from bus_middleware.hosts.reconnecting import ReconnectingBus


async def serve(server: Server, ctx: Json, root: Root, pins: Pins | None) -> int:
    """Returns the server's exit code. Cancelling this ends the server."""

    async def carry_requests() -> None:
        async for line in lines_of(await _open_stdin()):
            proxy.from_client(line)
            await server.drain()
        await _settle(proxy)
        await server.end_requests()

    bus = ReconnectingBus()
    tools = ToolList(server.send, pins, is_remote=server.is_remote)
    proxy = Proxy(Checks(bus, ctx, root), tools, root, _to_client, server.send)
    await server.start(tools)
    bus.join()
    try:
        async with asyncio.TaskGroup() as group:
            carrying = group.create_task(carry_requests())
            async for line in server.lines():
                proxy.from_server(line)
            carrying.cancel()
        tools.note_end()
        await _settle(proxy)
    except ExceptionGroup as faults:
        raise faults.exceptions[0] from None
    finally:
        for task in proxy.working:
            task.cancel()
        code, _ = await asyncio.gather(server.stop(), bus.close())
    return code


async def _settle(proxy: Proxy) -> None:
    if proxy.working:
        await asyncio.wait(proxy.working, timeout=GRACE_S)


async def _open_stdin() -> asyncio.StreamReader:
    mode = os.fstat(0).st_mode
    is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    # An event loop cannot watch a file.
    pipe = sys.stdin.buffer if is_pipe else subprocess.Popen(["cat"], stdout=subprocess.PIPE).stdout
    reader = asyncio.StreamReader(MAX_BYTES)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    return reader


def _to_client(line: bytes) -> None:
    """Blocks while the client is not reading, as the server itself would."""
    unsent = memoryview(line)
    with suppress(ConnectionError):
        while unsent:
            try:
                unsent = unsent[os.write(1, unsent) :]
            except BlockingIOError:  # stdout may share its file with stdin, which the loop has made non-blocking
                select.select([], [1], [])
