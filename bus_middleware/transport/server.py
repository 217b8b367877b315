"""The private nats-server of `busmw up`: on loopback, behind generated roles, with its data in BUSMW_HOME."""

import os
import shutil
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import get_args

from bus_middleware.errors import BusError
from bus_middleware.runtime.children import Child
from bus_middleware.runtime.home import home_folder, read_home, sole_use, write_home
from bus_middleware.transport.address import chosen_namespace
from bus_middleware.transport.roles import Role, User, write_roles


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


def has_private_store() -> bool:
    return (home_folder() / "jetstream").is_dir()


@asynccontextmanager
async def private_server() -> AsyncIterator[Child]:
    """Keeps its port and credentials from run to run, so that workers and hosts reconnect by themselves.

    bus.json is the address together with the credentials of a user who may serve any plugin: all that a worker needs.
    """
    program = find_server()
    with sole_use() as home:
        port = free_port(read_home("bus.json").get("port", 0))
        write_roles(home / "roles", chosen_namespace(), [*map(User, get_args(Role)), User("plugin", "policy")])
        write_home("bus.json", {"url": f"nats://127.0.0.1:{port}", "port": port} | read_home("roles/plugin.json"))
        command = [program, "--config", str(home / "roles/nats.conf"), "--addr", "127.0.0.1", "--port", str(port)]
        command += ["--jetstream", "--store_dir", str(home)]
        async with Child("nats-server", command, lambda line: "Server is ready" in line, stop_s=5).running() as server:
            yield server
