import asyncio
import resource
import sys

import pytest

from bus_middleware import connect
from bus_middleware.runtime.children import Child
from bus_middleware.storage.watchdog import StoreWatchdog
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.server import find_server, free_port
from tests.cli.test_up import children
from tests.support import eventually, tool_call

pytestmark = pytest.mark.restarts

POLICY = "validators: {commands: {use: shell}}"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit the files of a running process")
async def test_the_log_comes_back_whole_after_writes_have_failed(machine):
    up = machine.up(POLICY)
    [nats] = [pid for pid, command in children(up.pid).items() if "--jetstream" in command]
    async with connect() as bus:
        await bus.emit("before_tool_call", tool_call("exec", command="ls"))
        await eventually(lambda: machine.json("log"))
        resource.prlimit(nats, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        for _ in range(30):
            assert (await bus.emit("before_tool_call", tool_call("exec", command="ls " + "a" * 500))).outcome == "allow"
        await asyncio.sleep(1)
        resource.prlimit(nats, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        await eventually(lambda: len(machine.run("log", "--json", "--limit", "50").stdout.splitlines()) == 31)


async def test_a_server_whose_store_is_silent_is_restarted(machine, monkeypatch):
    monkeypatch.setattr("bus_middleware.storage.watchdog.SILENCES", 1)
    port = free_port()
    command = [find_server(), "--addr", "127.0.0.1", "--port", str(port)]
    async with Child("nats-server", command, lambda line: "Server is ready" in line).running() as server:
        await server.ready()
        async with open_link(locate("service", url=f"nats://127.0.0.1:{port}")) as link:
            first, watchdog = server.process, StoreWatchdog(link, server, machine.folder)
            await watchdog.check()  # no store at all is not a silent one
            await link.subscribe("$JS.API.>", lambda _: None)
            await link.sync()
            assert first.returncode is None
            await watchdog.check()
            await eventually(lambda: server.process is not first)


def test_up_starts_with_every_file_of_the_home_empty(machine):
    machine.up(POLICY).stop()
    for path in [*machine.home.glob("*.*"), *machine.home.glob("roles/*")]:
        path.write_bytes(b"")
    machine.up()
    assert machine.status()["ok"]
