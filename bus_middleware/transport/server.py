"""The private nats-server of `busmw up`: on loopback, behind generated credentials, with its data in BUSMW_HOME."""

import fcntl
import os
import secrets
import shutil
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from bus_middleware.errors import BusError
from bus_middleware.transport.children import Child
from bus_middleware.transport.home import make_home, read_home, write_home

_MIB = 1024 * 1024


def find_server() -> str:
    folders = [os.environ.get("PATH", ""), "/usr/sbin", str(Path(sys.executable).parent)]
    if path := shutil.which("nats-server", path=os.pathsep.join(folders)):
        return path
    raise BusError("nats-server is not installed: run `sudo apt install nats-server` or `brew install nats-server`")


def free_port(wanted: int = 0) -> int:
    """`wanted` if it is free, or else any port that is."""
    try:
        with socket.create_server(("127.0.0.1", wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not wanted:
            raise
        return free_port()


@contextmanager
def _sole_use(home: Path) -> Iterator[None]:
    with (home / "up.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BusError(f"another `busmw up` is running on {home}; stop it, or set BUSMW_HOME") from None
        yield


@asynccontextmanager
async def private_server() -> AsyncIterator[Child]:
    """Keeps its port and credentials from run to run, so that workers and hosts reconnect by themselves."""
    program, home = find_server(), make_home()
    with _sole_use(home):
        last = read_home("bus.json")
        port, password = free_port(last.get("port", 0)), last.get("password") or secrets.token_hex(24)
        config = {
            "listen": f"127.0.0.1:{port}",
            "authorization": {"user": "busmw", "password": password},
            "jetstream": {"store_dir": str(home)},
            "max_payload": 33 * _MIB,
            "max_pending": 256 * _MIB,
            "ping_interval": "2s",  # so that a frozen worker leaves its queue group in seconds
        }
        command = [program, "--config", str(write_home("nats.conf", config))]
        write_home("bus.json", {"url": f"nats://127.0.0.1:{port}", "port": port, "user": "busmw", "password": password})
        async with Child("nats-server", command, lambda line: "Server is ready" in line, stop_s=5).running() as server:
            yield server
