"""Runs an agent's own program to ask it about its settings."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from select import select
from time import monotonic

PATIENCE_S = 8


def printed_lines(
    command: list[str], said: str, cwd: str, env: Mapping[str, str], ending: bytes = b"\n"
) -> Iterator[str]:
    """Raises TimeoutError after PATIENCE_S. The program, and all that it started, ends when the iterator is closed."""
    end, pending = monotonic() + PATIENCE_S, b""
    stdin = subprocess.PIPE if said else subprocess.DEVNULL
    with subprocess.Popen(
        command, 0, None, stdin, subprocess.PIPE, subprocess.DEVNULL, cwd=cwd, env=env, start_new_session=True
    ) as process:
        try:
            assert process.stdout
            if process.stdin:
                process.stdin.write(said.encode())
            while monotonic() < end and select([process.stdout], [], [], max(end - monotonic(), 0))[0]:
                if not (data := process.stdout.read(1 << 16)):
                    return
                *lines, pending = (pending + data).split(ending)
                yield from (line.decode(errors="replace") for line in lines)
            raise TimeoutError
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
