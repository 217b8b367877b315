import asyncio
import json
import resource
import sys

import httpx
import pytest

from bus_middleware import connect
from bus_middleware.runtime.children import Child
from bus_middleware.storage.watchdog import StoreProbe, StoreWatchdog
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link, store_apart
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


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit the files of a running process")
async def test_a_failing_store_on_an_outside_nats_is_reported_while_calls_are_decided(machine):
    nats, policy = machine.nats(), machine.write("busmw.yaml", POLICY)
    machine.serve(policy)
    machine.worker(policy)
    host = json.loads((machine.home / "host.json").read_text())
    async with httpx.AsyncClient(base_url=host["url"], headers={"authorization": f"Bearer {host['token']}"}) as client:

        async def is_ok():
            call = {"event": tool_call("exec", command="ls " + "a" * 500)}
            assert (await client.post("/v1/hooks/before_tool_call", json=call, timeout=30)).json()["outcome"] == "allow"
            return (await client.get("/readyz")).raise_for_status().json()["ok"]

        async def is_not_ok():
            return not await is_ok()

        assert await is_ok()
        resource.prlimit(nats.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        await eventually(is_not_ok)
        assert (await client.get("/readyz/store")).status_code == 503
        [problem] = [each for each in machine.status()["problemDetails"] if each["kind"] == "store-unavailable"]
        assert "make room" in problem["remedy"]
        nats.kill()
        machine.nats(port=machine.nats_port)

        async def is_mended():
            return (await client.get("/readyz/store")).is_success

        await eventually(is_mended)


async def test_a_connection_that_drops_is_no_answer_from_the_store(machine):
    machine.nats()
    async with open_link(locate("service")) as link:
        probe = StoreProbe(link)
        probe.silences = 2
        async with store_apart(link):
            pass
        await probe.check()
        assert probe.silences == 2
        async with store_apart(link):
            await probe.check()
        assert probe.silences == 0


async def test_a_server_whose_store_is_silent_is_restarted(machine, monkeypatch):
    monkeypatch.setattr("bus_middleware.storage.watchdog.SILENCES", 1)
    port = free_port()
    command = [find_server(), "--addr", "127.0.0.1", "--port", str(port)]
    async with Child("nats-server", command, lambda line: "Server is ready" in line).running() as server:
        await server.ready()
        async with open_link(locate("service", url=f"nats://127.0.0.1:{port}")) as link:
            probe = StoreProbe(link)
            first, watchdog = server.process, StoreWatchdog(probe, server, machine.folder)
            await probe.check()  # no store at all is not a silent one
            await watchdog.check()
            await link.subscribe("$JS.API.>", lambda _: None)
            await link.sync()
            assert first.returncode is None
            await probe.check()
            await watchdog.check()
            await eventually(lambda: server.process is not first)


def test_up_starts_with_every_file_of_the_home_empty(machine):
    machine.up(POLICY).stop()
    for path in [*machine.home.glob("*.*"), *machine.home.glob("roles/*")]:
        path.write_bytes(b"")
    machine.up()
    assert machine.status()["ok"]
