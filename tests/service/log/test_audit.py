"""Records of what is done to the bus, the export and the check of the chain, across processes and restarts."""

import asyncio
import json
import shutil
import subprocess

import pytest

from bus_middleware import connect
from bus_middleware.cli.common import user_name
from chaos.cluster import NODES, Cluster
from tests.support import BUSMW, tool_call, until

pytestmark = pytest.mark.restarts

POLICY = """
    toolValidationHooks: {build: {after: ./complain.py}}
    log: {maxAge: 2d}
"""
SCRIPT = "def validate(tool_name, params, context):\n    return {'valid': False, 'error': 'it is empty'}\n"


async def emit(count, hook="session_start", event=None):
    sent = []
    for _ in range(count):
        async with connect() as bus:
            sent.append((await bus.emit(hook, event or {}, {"sessionKey": "s"})).id)
    return sent


def test_each_change_is_one_record_with_two_services(machine):
    def audited(count):
        until(lambda: len(machine.json("log", "--hook", "audit")) >= count, "the records")
        return [record["event"] for record in machine.json("log", "--hook", "audit")]

    machine.write("complain.py", SCRIPT)
    policy = machine.write("busmw.yaml", POLICY)
    machine.nats()
    services = [machine.serve(policy), machine.serve(policy)]
    worker = machine.worker(policy)
    [result] = asyncio.run(emit(1, "after_tool_call", tool_call("build")))
    [complaint] = audited(1)
    assert (complaint["action"], complaint["subject"]) == ("script-complained", result)
    assert "it is empty" in machine.run("log", result).stdout
    for action in ("disable", "disable", "enable"):
        machine.json("plugins", action, "policy")
    machine.write("busmw.yaml", POLICY.replace("2d", "3d"))
    audited(4)
    for process in (worker, *services):
        process.stop()
    machine.write("busmw.yaml", POLICY.replace("2d", "4d"))
    machine.serve(policy), machine.serve(policy)
    audited(5)
    machine.json("plugins", "remove", "policy")
    assert [(event["action"], event["by"]) for event in audited(6)[1:]] == [
        ("plugin-disabled", user_name()),
        ("plugin-enabled", user_name()),
        ("policy-changed", None),
        ("policy-changed", None),
        ("plugin-removed", user_name()),
    ]
    assert machine.json("replay", "-c", policy) == []
    assert machine.json("log", "--verify")[0]["damage"] == []


def test_two_services_on_a_cluster_write_one_chain(machine, monkeypatch):
    cluster = Cluster(machine)
    cluster.start(*NODES)
    until(cluster.healthy, "the cluster")
    machine.env |= cluster.env("service")
    machine.use(monkeypatch).serve(), machine.serve()
    machine.env |= cluster.env("operator")
    machine.use(monkeypatch)

    async def hosts():
        await asyncio.gather(*(emit(5) for _ in range(8)))

    asyncio.run(hosts())
    [found] = machine.json("log", "--verify")
    assert (found["records"], found["unchained"], found["damage"]) == (40, 0, [])


def test_an_export_has_no_gap_or_repeat_and_tells_of_a_new_store(machine):
    output, cursor = machine.folder / "export.jsonl", machine.folder / "cursor"

    def export():
        with output.open("a") as file:
            command = [BUSMW, "log", "--json", "--cursor", cursor]
            return subprocess.run(command, env=machine.env, stdout=file, stderr=subprocess.PIPE, text=True)

    up = machine.up()
    sent = asyncio.run(emit(2))
    assert export().returncode == 0
    saved = cursor.read_text()
    sent += asyncio.run(emit(2))
    export()
    cursor.write_text(saved)  # as if it had been killed in the middle of its last record
    output.write_text(output.read_text()[:-20])
    up.stop()
    up = machine.up()
    sent += asyncio.run(emit(1))
    assert export().returncode == 0
    up.stop()
    shutil.rmtree(next(machine.home.rglob("jetstream")))
    machine.up()
    sent += asyncio.run(emit(6))
    done = export()
    assert (done.returncode, "made anew" in done.stderr) == (1, True)
    assert [json.loads(line)["id"] for line in output.read_text().splitlines()] == sent


@pytest.mark.parametrize("how", ["edited", "cut short"])
def test_a_damaged_block_is_noticed(machine, how):
    up = machine.up()
    sent = asyncio.run(emit(6))
    assert machine.run("log", "--verify").returncode == 0
    up.stop()
    [block] = machine.home.rglob("busmw_log/msgs/*.blk")
    stored = block.read_bytes()
    block.write_bytes(stored.replace(sent[2].encode(), b"x" * len(sent[2])) if how == "edited" else stored[:-900])
    machine.up()
    asyncio.run(emit(1))
    done, listed = machine.run("log", "--verify"), machine.run("log")
    assert (done.returncode, "The log is damaged" in done.stdout) == (1, True)
    assert "the log is damaged" in listed.stderr
