"""A fresh `busmw up`, with default settings, for each part."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bus_middleware import connect
from tests.support import Machine

ROOT = Path(__file__).parents[1]


@asynccontextmanager
async def stage(*plugins, policy=None, files=None, env=None):
    """Yields the machine and a connected bus. Each of `plugins`, a name in benchmarks/plugins.py, gets a process."""
    with TemporaryDirectory() as folder, Machine(Path(folder)) as machine:
        machine.env |= {"PYTHONPATH": str(ROOT)} | (env or {})
        os.environ["BUSMW_HOME"] = str(machine.home)
        os.environ.pop("BUSMW_URL", None)
        for name, text in (files or {}).items():
            machine.write(name, text)
        await asyncio.to_thread(machine.up, policy)
        await start(machine, *plugins)
        async with connect() as bus:
            yield machine, bus


async def start(machine, *plugins):
    workers = [machine.start("worker", f"benchmarks.plugins:{name}") for name in plugins]
    return [await asyncio.to_thread(worker.ready) for worker in workers]


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
