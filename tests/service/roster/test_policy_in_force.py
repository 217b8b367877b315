"""Only the policy that the service holds may serve, and no revision gets ahead by its own clock."""

import asyncio

import pytest

from bus_middleware import Plugin, connect
from bus_middleware.service.roster.stored import StoredRoster
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import eventually, tool_call, until

pytestmark = pytest.mark.restarts

PASSWORD = "-".join(["correct", "horse", "battery"])
BASE = """
    validators:
      commands: {use: shell, with: {protect: [./notes.txt]}}
      secrets: {use: secrets, with: {env: [BANK_PASSWORD]}}
      script: {use: ./check.py, tools: [refund]}
"""
CHECK = "def validate(*_): return {'valid': %s}"


def policy(word):
    return f"validators: {{v: {{use: rule, tools: [bad], with: {{deny: true, message: {word}}}}}}}"


async def test_no_other_policy_serves_beside_the_operators(machine):
    machine.env["BANK_PASSWORD"] = PASSWORD
    machine.write("check.py", CHECK % False)
    machine.up(BASE)
    machine.write("same/check.py", CHECK % False)
    scripts = machine.write("lax.py", CHECK % True)
    others = [
        machine.start("worker", machine.write("other.yaml", policy("other"))),
        machine.start("worker", machine.write("same/busmw.yaml", BASE)),
        machine.start("worker", machine.write("lax.yaml", BASE.replace("check.py", scripts.name))),
        machine.start("worker", "busmw.yaml", env={"BANK_PASSWORD": ""}),
    ]
    impostor = machine.write("impostor.py", "from bus_middleware import Plugin\nplugin = Plugin('policy')")
    assert "belongs to the policy file" in machine.run("worker", impostor).stderr
    for worker in others:
        worker.ready("only the policy that the service holds may serve")
        assert "worker ready" not in worker.output

    calls = [tool_call("exec", command=text) for text in ("git push --force", f"cat {machine.folder}/notes.txt")]
    calls += [tool_call("refund"), tool_call("post", text=PASSWORD)]
    async with connect() as bus:
        verdicts = [await bus.emit("before_tool_call", call) for call in calls * 10]
    assert {verdict.reason.partition(":")[0] for verdict in verdicts} == {"commands", "script", "secrets"}
    assert [(plugin["replicas"], plugin["problems"]) for plugin in machine.status()["plugins"]] == [(1, [])]


async def test_a_worker_with_the_same_text_and_other_scripts_stands_by(machine):
    text = "validators: {script: {use: ./check.py}}"
    machine.write("check.py", CHECK % False)
    machine.up(text)
    machine.write("lax/check.py", CHECK % True)
    machine.start("worker", machine.write("lax/busmw.yaml", text)).ready("stands by")
    async with connect() as bus:
        assert not await bus.emit("before_tool_call", tool_call())


@pytest.mark.parametrize("first", ["services", "workers"])
async def test_a_rolling_change_of_policy_refuses_no_good_call(machine, first):
    machine.nats()
    old, new = (machine.write(f"{word}.yaml", policy(word)) for word in ("old", "new"))
    services = [machine.serve(old), machine.serve(old)]
    old_worker = machine.worker(old)
    reasons = []

    async def traffic():
        while True:
            reasons.append((await bus.emit("before_tool_call", tool_call("bad"))).reason)
            reasons.append((await bus.emit("before_tool_call", tool_call("good"))).reason)

    def roll():
        new_worker = machine.start("worker", new).ready("stands by") if first == "workers" else None
        assert set(reasons) <= {None, "v: old"}
        for service in services:
            machine.serve(new)
            service.stop()
        return new_worker.ready("worker ready") if new_worker else machine.worker(new)

    async with connect() as bus:
        load = asyncio.create_task(traffic())
        new_worker = await asyncio.to_thread(roll)
        await eventually(lambda: "v: new" in reasons)
        load.cancel()
        assert set(reasons) == {None, "v: old", "v: new"}

        await asyncio.to_thread(new_worker.stop)
        await asyncio.to_thread(old_worker.ready, "stands by")
        assert "no live replica" in (await bus.emit("before_tool_call", tool_call("bad"))).reason


async def test_an_edit_that_only_the_worker_sees_waits_for_the_service(machine):
    machine.nats()
    machine.serve(machine.write("service.yaml", policy("old")))
    machine.worker(machine.write("worker.yaml", policy("old")))
    machine.write("worker.yaml", policy("first"))
    until(lambda: any("does not hold this worker's edit" in problem for problem in machine.status()["problems"]))
    async with connect() as bus:

        async def says(word):
            return (await bus.emit("before_tool_call", tool_call("bad"))).reason == f"v: {word}"

        assert await says("old")
        for name in ("worker.yaml", "service.yaml"):
            machine.write(name, policy("second"))
        await eventually(lambda: says("second"))
    until(lambda: machine.status()["ok"])


def manifest(version):
    plugin = Plugin("p", version=version)
    plugin.on("before_tool_call", name="check")(lambda event, ctx: None)
    return plugin.manifest()


async def test_a_replica_that_comes_back_is_never_the_newest_whatever_age_it_reports(machine):
    machine.up()
    async with open_link(locate("plugin", plugin="p")) as link:
        for version, more in (("2", {}), ("1", {"ageMs": 0})):
            body = {"replica": f"r{version}", "manifest": manifest(version).wire()} | more
            await link.request(link.subjects.plugin("p", "register"), body)
    assert machine.status()["plugins"][0]["revision"] == manifest("2").revision


def test_two_revisions_that_come_back_to_an_empty_store_are_an_outage_until_one_starts_anew():
    ledger = StoredRoster().appear(manifest("1"), 0)
    assert ledger.missing({}) == []
    ledger = ledger.appear(manifest("2"), 0)
    assert ledger.missing({}) == ["p"]
    assert ledger.appear(manifest("2"), 1).roster({}).manifests == [manifest("2")]
    assert ledger.appear(manifest("2"), 1).missing({}) == []
