"""One process that hosts a script, and the lines of JSON that it speaks.

To it:    the script's source, then `[id, arguments, bigIntegers]` for a call and `[]` for a ping.
From it:  `[0, {}]` once loaded, `[id, answer]`, `[id]` for a call that has begun and now waits, and `[]` for a ping.
An answer is `{valid, error, suggestion}` or `{failure}`. Calls begin in the order sent.
"""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent


class Process(asyncio.Protocol):
    """Lines may be sent at once. `on_exit` gets the cause, unless `kill` was it. Raises OSError if it cannot start."""

    def __init__(self, script: Path, on_message: Callable[[list[Any]], None], on_exit: Callable[[str], None]) -> None:
        self._on_message, self._on_exit = on_message, on_exit
        self._transport: asyncio.Transport | None = None
        self._unsent: list[bytes] = []
        self._unread = b""
        self._killed = False
        python = [sys.executable, "-P", "-u", _HERE / "host.py"]
        command = python if script.suffix == ".py" else ["node", _HERE / "host.mjs"]
        # A script that spins cannot notice that the worker has gone. This shell can, even after kill -9, because its
        # input closes. It then ends its process group: the script, and whatever the script started.
        self._keeper = subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0)
        self._socket, theirs = socket.socketpair()
        with theirs:
            try:
                self._child = subprocess.Popen(
                    [*command, script, str(theirs.fileno())],  # type: ignore[list-item]
                    stdin=subprocess.DEVNULL,
                    stdout=2,  # standard output may be carrying verdicts
                    pass_fds=[theirs.fileno()],
                    process_group=self._keeper.pid,
                )
            except OSError:
                self._socket.close()
                self._keeper.communicate()
                raise
        loop = asyncio.get_running_loop()
        self._connecting = loop.create_task(loop.create_unix_connection(lambda: self, sock=self._socket))

    def send(self, line: bytes) -> None:
        if self._transport is None:
            self._unsent.append(line)
        elif not self._transport.is_closing():
            self._transport.write(line)

    def kill(self) -> None:
        if self._killed:
            return
        self._killed = True
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._keeper.pid, signal.SIGKILL)
        self._child.kill()
        self._child.wait()
        self._keeper.communicate()
        if self._transport:
            self._transport.abort()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        if self._killed:
            transport.abort()
        else:
            transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def data_received(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            if not self._killed:
                self._on_message(json.loads(line))

    def connection_lost(self, exc: Exception | None) -> None:
        if not self._killed:
            self.kill()
            code = self._child.returncode
            self._on_exit(f"exited with code {code}" if code >= 0 else f"was ended by signal {-code}")
