"""What `backup` and `restore` share."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from time import monotonic

from bus_middleware.cli.common import run_until_stopped
from bus_middleware.errors import BusError
from bus_middleware.service.backup import Progress
from bus_middleware.storage.backup_file import BackupContents


def copy_with_progress(copy: Callable[[Progress], Awaitable[BackupContents]], if_stopped: str) -> BackupContents:
    """Prints a line to standard error for each stream, and each second for a long one."""
    copied: list[BackupContents] = []
    due = monotonic() + 1

    def show(label: str, done: int, size: int | None) -> None:
        nonlocal due
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError  # Python 3.11's wait_for, in nats-py, swallows one that comes with a chunk
        if done == size or monotonic() > due:
            due = monotonic() + 1
            rest = "" if done == size else f" of {_size(size)}" if size else " so far"
            print(f"{label}: {_size(done)}{rest}", file=sys.stderr, flush=True)

    async def main() -> None:
        copied.append(await copy(show))

    run_until_stopped(main())
    if not copied:
        raise BusError(if_stopped)
    return copied[0]


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
