"""What the proxy needs of a server, and the one that runs as our child."""

import asyncio
import subprocess
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Protocol

from bus_middleware.errors import BusError, LimitError
from bus_middleware.hosts.mcp.messages import MAX_BYTES
from bus_middleware.hosts.mcp.tool_list import ToolList

GRACE_S = 15
"""For the work under way when either side has finished."""
STOP_S = 2
TOO_LONG = f"a message is past the limit of {MAX_BYTES:,} bytes"


class Server(Protocol):
    is_remote: bool

    async def start(self, tools: ToolList) -> None: ...

    def send(self, line: bytes) -> None: ...

    async def drain(self) -> None:
        """Waits while the server is behind."""

    async def end_requests(self) -> None: ...

    def lines(self) -> AsyncIterator[bytes]:
        """All that it says, until it has finished."""

    async def stop(self) -> int:
        """Gives its exit code."""


class ChildServer:
    is_remote = False
    _process: asyncio.subprocess.Process
    _requests: asyncio.StreamWriter
    _responses: asyncio.StreamReader

    def __init__(self, command: list[str]) -> None:
        self._command = command

    async def start(self, tools: ToolList) -> None:
        try:
            self._process = await asyncio.create_subprocess_exec(
                *self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, limit=MAX_BYTES
            )
        except OSError as error:
            raise BusError(f"cannot start {self._command[0]}: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        self._requests, self._responses = self._process.stdin, self._process.stdout

    def send(self, line: bytes) -> None:
        if not self._requests.is_closing():
            self._requests.write(line)

    async def drain(self) -> None:
        if not self._requests.is_closing():
            with suppress(ConnectionError):
                await self._requests.drain()

    async def end_requests(self) -> None:
        self._requests.close()

    def lines(self) -> AsyncIterator[bytes]:
        return lines_of(self._responses)

    async def stop(self) -> int:
        if self._responses.at_eof():
            await self._exits()
        with suppress(ProcessLookupError):
            self._process.terminate()
            if not await self._exits():
                self._process.kill()
                await self._exits()
        code = self._process.returncode
        return 1 if code is None else code if code >= 0 else 128 - code

    async def _exits(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), STOP_S)
        return self._process.returncode is not None


async def lines_of(source: asyncio.StreamReader) -> AsyncIterator[bytes]:
    while True:
        try:
            line = await source.readline()
        except ValueError:
            raise LimitError(TOO_LONG) from None
        if not line:
            return
        if not line.isspace():
            yield line if line.endswith(b"\n") else line + b"\n"
