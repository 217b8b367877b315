"""The same five checks in OPA and cpex, and one in a bare nats-py responder. As a program, it is a peer's server."""

import asyncio
import json
import logging
import socket
import sys
from contextlib import asynccontextmanager

import msgpack
import nats
import uvloop

from benchmarks.bare_http import poster
from benchmarks.timing import CTX, YEAR_MS, is_stale
from bus_middleware.transport.server import find_server, free_port
from tests.support import eventually, until

OPA_PATH = "/v1/data/hooks/deny"
REGO = """
deny contains "check %d: the date is more than a year off" if {
    abs(input.event.params.fields.date - time.now_ns() / 1000000) > %d
}
"""


def listens(family, address):
    with socket.socket(family) as probe:
        return probe.connect_ex(address) == 0


@asynccontextmanager
async def bare_nats(machine):
    """The floor: one request to a responder that makes one check, on a server of its own."""
    port = free_port()
    config = machine.write("bare.conf", f"listen: 127.0.0.1:{port}\nmax_payload: 40MB")
    await asyncio.to_thread(machine.spawn(find_server(), "-c", config).ready)
    await asyncio.to_thread(machine.spawn(sys.executable, "-m", __name__, "nats", port).ready)
    client = await nats.connect(f"nats://127.0.0.1:{port}")

    async def decide(event):
        reply = await client.request("check", msgpack.packb({"event": event, "ctx": CTX}), timeout=10)
        return msgpack.unpackb(reply.data) is None

    yield decide
    await client.close()


async def _respond(port):
    client = await nats.connect(f"nats://127.0.0.1:{port}")

    async def check(message):
        stale = is_stale(msgpack.unpackb(message.data)["event"]["params"]["fields"]["date"])
        await client.publish(message.reply, msgpack.packb({"block": True} if stale else None))

    await client.subscribe("check", "workers", check)
    await client.flush()
    await client.flush()
    print("ready", flush=True)
    await asyncio.Future()


def _start_opa(machine, *options):
    rules = machine.write("hooks.rego", "package hooks\n" + "".join(REGO % (n, YEAR_MS) for n in range(5)))
    port = free_port()
    path = str(machine.folder / f"opa-{port}.sock")
    addresses = [f"--addr=127.0.0.1:{port}", f"--addr=unix://{path}"]
    machine.spawn("opa", "run", "--server", "--skip-version-check", "--log-level=error", *addresses, *options, rules)
    until(lambda: listens(socket.AF_UNIX, path) and listens(socket.AF_INET, ("127.0.0.1", port)))
    return port, path


@asynccontextmanager
async def opa(machine):
    """Yields the ways to decide, by name."""
    import aiohttp
    import orjson

    port, path = await asyncio.to_thread(_start_opa, machine)
    _, logging_path = await asyncio.to_thread(_start_opa, machine, "--set=decision_logs.console=true")

    def through(post):
        async def decide(event):
            return not orjson.loads(await post(orjson.dumps({"input": {"event": event, "ctx": CTX}})))["result"]

        return decide

    async def usual(body):
        async with session.post(f"http://127.0.0.1:{port}{OPA_PATH}", data=body) as response:
            return await response.read()

    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield {
            "OPA, bare client, Unix socket": through(poster(path, OPA_PATH)),
            "OPA, the same, its decision log on": through(poster(logging_path, OPA_PATH)),
            "OPA, bare client, TCP": through(poster(port, OPA_PATH)),
            "OPA, aiohttp": through(usual),
        }


@asynccontextmanager
async def cpex(machine):
    """Five plugins in one other process, over its fastest transport."""
    from cpex.framework import GlobalContext, PluginManager
    from cpex.framework.hooks.tools import ToolPreInvokePayload

    logging.getLogger("cpex").setLevel(logging.ERROR)
    path = str(machine.folder / "cpex.sock")
    plugins = [
        {"name": f"check{n}", "hooks": ["tool_pre_invoke"], "mode": "sequential", "on_error": "fail"} for n in range(5)
    ]

    def config(name, **fields):
        return str(machine.write(name, json.dumps({"plugins": [plugin | fields for plugin in plugins]})))

    machine.spawn(
        sys.executable, "-m", __name__, "cpex", config("server.yaml", kind="benchmarks.cpex_check.Year"), path
    )
    await eventually(lambda: listens(socket.AF_UNIX, path))
    manager = PluginManager(config("host.yaml", kind="external", unix_socket={"path": path}))
    await manager.initialize()

    async def decide(event):
        payload = ToolPreInvokePayload(name=event["toolName"], args=event["params"])
        context = GlobalContext(request_id=CTX["runId"], user=CTX["agentId"], server_id=CTX["sessionKey"])
        return (await manager.invoke_hook("tool_pre_invoke", payload, context))[0].continue_processing

    yield decide
    await manager.shutdown()


if __name__ == "__main__":
    if sys.argv[1] == "nats":
        uvloop.run(_respond(sys.argv[2]))
    else:
        from cpex.framework.external.unix.server.server import run_server

        logging.disable(logging.WARNING)
        uvloop.run(run_server(*sys.argv[2:]))
