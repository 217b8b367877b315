"""Child processes that cannot outlive their parent, even if it is killed with -9."""

import asyncio
import logging
import os
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from bus_middleware.errors import BusError

log = logging.getLogger(__name__)

# Reading ends when the parent's end of the pipe closes, however that comes about.
_WATCHDOG = 'read -r _ || kill -KILL "$0" 2>/dev/null'
_UNREADY_STOP_S = 1
"""A child that is still starting has no work to finish, and may be stuck where no signal is handled."""


class ChildError(BusError):
    """A child ended before it was ready."""


class Child:
    """A program that is started again whenever it ends. It is ready once `is_ready` holds for a line that it prints."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        is_ready: Callable[[str], bool],
        *,
        env: Mapping[str, str] | None = None,
        stop_s: float = 35,
    ) -> None:
        self.name = name
        self.process: Process | None = None
        self.last_line = ""
        self.on_line: Callable[[str], None] = lambda line: None
        """Given what the program prints once it has been ready."""
        self.is_serving = False
        """Whether the current process has been ready."""
        self.on_lost: Callable[[], None] = lambda: None
        """Called when a process that was ready ends."""
        self._command, self._is_ready, self._stop_s = command, is_ready, stop_s
        self._env = os.environ | dict(env or {})
        self._ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def ready(self) -> None:
        await self._ready

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Child"]:
        keeper = asyncio.create_task(self._keep())
        try:
            yield self
        finally:
            keeper.cancel()
            await asyncio.wait([keeper])
            if not self._ready.cancel() and not self._ready.cancelled():
                self._ready.exception()  # seen, so that asyncio does not print it

    async def _keep(self) -> None:
        pause_s = 0.0
        while True:
            started = asyncio.get_running_loop().time()
            try:
                code = await self._run()
            except OSError as error:
                code, self.last_line = 127, str(error)
            if not self._ready.done():
                self._ready.set_exception(
                    ChildError(self.last_line.removeprefix("busmw: ") or f"{self.name} ended with {code}")
                )
                return
            if self.is_serving:
                self.is_serving = False
                self.on_lost()
            log.warning("%s ended with %s; starting it again", self.name, code)
            pause_s = min(2 * pause_s + 0.05, 2) if asyncio.get_running_loop().time() - started < 5 else 0
            await asyncio.sleep(pause_s)

    async def _run(self) -> int:
        # A session of its own keeps the terminal's Ctrl-C from it, so that children stop in the right order.
        self.process = process = await asyncio.create_subprocess_exec(
            *self._command,
            env=self._env,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        watchdog = await asyncio.create_subprocess_exec(
            "/bin/sh",
            "-c",
            _WATCHDOG,
            str(process.pid),
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            start_new_session=True,
        )
        reading = asyncio.create_task(self._read(process))
        try:
            return await process.wait()
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), self._stop_s if self.is_serving else _UNREADY_STOP_S)
                process.kill()
            await process.wait()
            await watchdog.communicate(b"\n")
            await asyncio.wait([reading], timeout=0.5)
            reading.cancel()

    async def _read(self, process: Process) -> None:
        assert process.stdout
        while not process.stdout.at_eof():
            with suppress(ValueError):  # a line too long to keep
                if line := (await process.stdout.readline()).decode(errors="replace").rstrip():
                    self.last_line = line
                    if not self._is_ready(line):
                        if self._ready.done():
                            self.on_line(line)
                    else:
                        self.is_serving = True
                        if not self._ready.done():
                            self._ready.set_result(None)
