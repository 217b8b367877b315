"""Runs the server as a child, and carries lines between it, the proxy and our own standard streams."""

import asyncio
import os
import select
import stat
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bus_middleware.errors import BusError, LimitError
from bus_middleware.hosts.mcp.proxy import Proxy
from bus_middleware.hosts.mcp.root import Root
from bus_middleware.hosts.reconnecting import ReconnectingBus

MAX_LINE_BYTES = 128 * 1024 * 1024
GRACE_S = 15
"""For the decisions under way when either side has finished."""
STOP_S = 2


async def serve(command: list[str], agent: str | None, root: Path | None) -> int:
    """Returns the server's exit code. Cancelling this ends the server."""
    try:
        server = await asyncio.create_subprocess_exec(
            *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, limit=MAX_LINE_BYTES
        )
    except OSError as error:
        raise BusError(f"cannot start {command[0]}: {error.strerror}") from None
    assert server.stdin and server.stdout
    requests, responses = server.stdin, server.stdout

    def to_server(line: bytes) -> None:
        if not requests.is_closing():
            requests.write(line)

    async def carry_requests() -> None:
        await _carry(await _open_stdin(), proxy.from_client, requests)
        await _settle(proxy)
        requests.close()

    bus = ReconnectingBus()
    bus.join()
    proxy = Proxy(bus, {"agentId": agent} if agent else {}, Root(root, command), _to_client, to_server)
    try:
        async with asyncio.TaskGroup() as group:
            carrying = group.create_task(carry_requests())
            await _carry(responses, proxy.from_server)
            carrying.cancel()
        await _settle(proxy)
        with suppress(TimeoutError):
            await asyncio.wait_for(server.wait(), STOP_S)
    except ExceptionGroup as faults:
        raise faults.exceptions[0] from None
    finally:
        for task in proxy.working:
            task.cancel()
        await asyncio.gather(_stop(server), bus.close())
    code = await server.wait()
    return code if code >= 0 else 128 - code


async def _carry(
    source: asyncio.StreamReader, take: Callable[[bytes], None], sink: asyncio.StreamWriter | None = None
) -> None:
    while True:
        try:
            line = await source.readline()
        except ValueError:
            raise LimitError(f"a message is past the limit of {MAX_LINE_BYTES:,} bytes") from None
        if not line:
            return
        if not line.isspace():
            take(line if line.endswith(b"\n") else line + b"\n")
        if sink and not sink.is_closing():
            with suppress(ConnectionError):
                await sink.drain()


async def _settle(proxy: Proxy) -> None:
    if proxy.working:
        await asyncio.wait(proxy.working, timeout=GRACE_S)


async def _stop(server: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        server.terminate()
        try:
            await asyncio.wait_for(server.wait(), STOP_S)
        except TimeoutError:
            server.kill()


async def _open_stdin() -> asyncio.StreamReader:
    mode = os.fstat(0).st_mode
    is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    # An event loop cannot watch a file.
    pipe = sys.stdin.buffer if is_pipe else subprocess.Popen(["cat"], stdout=subprocess.PIPE).stdout
    reader = asyncio.StreamReader(MAX_LINE_BYTES)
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
