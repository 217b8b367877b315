"""Namespaces on one NATS, and threefold replication on a cluster."""

import asyncio
import json
from functools import partial
from time import monotonic

import pytest

from bus_middleware import connect
from bus_middleware.runtime.retrying import ELECTION_S, retry
from bus_middleware.storage.buckets import Bucket
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from chaos.cluster import NODES, Cluster, WiredCluster
from chaos.wire import cut
from tests.support import PATIENCE_S, eventually, tool_call, until

pytestmark = pytest.mark.restarts

CALL = json.dumps({"hook": "before_tool_call", "event": tool_call("launch")})
REFUSER = """
    from bus_middleware import Plugin

    plugin = Plugin("refuser")

    @plugin.on("before_tool_call")
    async def refuse(event, ctx):
        return {"block": True, "blockReason": "not here"}
"""


@pytest.mark.parametrize("accounts", [False, True], ids=["open server", "an account each"])
def test_two_namespaces_share_no_plugin_and_no_log(machine, accounts):
    names = ["team", "team-2"]
    if accounts:
        for name in names:
            machine.run("roles", name, "--namespace", name, "--plugin", "refuser")
        includes = "".join(f"include {name}/account.conf\n" for name in names)
        machine.nats("-c", machine.write("nats.conf", f"accounts {{\n{includes}}}\n"))
    else:
        machine.nats()
    strict, lax = ({"BUSMW_CREDS" if accounts else "BUSMW_NAMESPACE": name} for name in names)
    parts = [machine.start("serve", "--port", "0", env=env) for env in (strict, lax)]
    for part in [*parts, machine.start("worker", machine.write("refuser.py", REFUSER), env=strict)]:
        part.ready()

    assert [machine.run("check", input=CALL, env=env).returncode for env in (strict, lax)] == [2, 0]
    for env, outcome in ((strict, "block"), (lax, "allow")):
        logged = until(lambda env=env: machine.run("log", "--json", env=env).stdout)
        assert [json.loads(line)["outcome"] for line in logged.splitlines()] == [outcome]


def test_a_cluster_keeps_every_stream_and_bucket_on_three_nodes(machine):
    cluster = Cluster(machine, "--plugin=refuser")
    cluster.start(*NODES)
    worker = machine.start("worker", machine.write("refuser.py", REFUSER), env=cluster.env("plugin-refuser"))
    machine.serve(env=cluster.env("service"))
    worker.ready()
    assert machine.run("check", input=CALL, env=cluster.env("coordinator")).returncode == 2
    until(lambda: machine.run("log", "--json", env=cluster.env("operator")).stdout)

    streams = cluster.streams()
    assert {name.startswith("KV_") for name in streams} == {True, False}
    assert {(s["config"]["num_replicas"], len(s["cluster"]["replicas"])) for s in streams.values()} == {(3, 2)}

    is_old = any(f"Version:  2.{minor}." in cluster.nodes[0].output for minor in (9, 10))
    assert ("an old cluster" in machine.run("doctor", env=cluster.env("operator")).stdout) == is_old


async def test_removing_a_key_takes_no_other_with_it_when_the_cluster_restarts(machine, monkeypatch):
    cluster = Cluster(machine)
    machine.env |= cluster.env("service")
    machine.use(monkeypatch)
    cluster.start(*NODES)
    until(cluster.healthy)
    async with open_link(locate("service")) as link:
        bucket = Bucket(link, "things")
        for key in ("kept", "removed", "later"):
            await bucket.swap(key, key, 0)
            await bucket.remove("removed")
    until(lambda: cluster.healthy() and cluster.streams(), "every node to have the bucket")
    for node in cluster.nodes.values():
        node.kill()
    cluster.start(*NODES)
    until(cluster.streams, "the bucket to have a leader")
    async with open_link(locate("service")) as link:
        reads = [partial(Bucket(link, "things").get, key) for key in ("kept", "removed")]
        assert [(await retry(read, PATIENCE_S))[0] for read in reads] == ["kept", None]


async def test_when_the_node_that_leads_plugin_state_is_cut_off_the_majority_waits_and_goes_on(machine, monkeypatch):
    cluster = WiredCluster(machine)
    cluster.start(*NODES)
    policy = """
        validators:
          mail: {use: limit, tools: [mail], with: {calls: 1000, per: 1h}}
          deploys: {use: approval, tools: [deploy]}
    """
    machine.write("busmw.yaml", policy)

    def on(node, user):
        return cluster.env(user) | {"BUSMW_URL": f"nats://127.0.0.1:{cluster.ports[node]}"}

    for service in [machine.start("serve", "busmw.yaml", "--port", "0", env=on(node, "service")) for node in NODES]:
        service.ready()
    leader = int(until(lambda: cluster.streams().get("KV_busmw_state"))["cluster"]["leader"][-1])
    other = (leader + 1) % 3
    machine.worker("busmw.yaml", env=on(other, "plugin-policy"))
    machine.env |= on(other, "coordinator")
    machine.use(monkeypatch)

    async with connect() as bus:

        async def is_answered(tool):
            start = monotonic()
            verdict = await bus.emit("before_tool_call", tool_call(tool), approval="ask")
            # An election that needs a second round takes longer than a call waits.
            assert verdict.outcome != "block" or monotonic() - start > ELECTION_S, verdict.reason
            return verdict.outcome != "block"

        async def are_all_answered():
            return all(await asyncio.gather(*map(is_answered, ["mail", "deploy"] * 10)))

        assert await are_all_answered()
        with cut(*cluster.wires_of(leader)):
            await eventually(are_all_answered)
            assert await are_all_answered()
