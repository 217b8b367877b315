"""A store that has lost acknowledged writes, as in a power cut, loosens nothing in silence."""

import asyncio
import os
import shutil
from unittest.mock import AsyncMock

import pytest

from bus_middleware import connect
from bus_middleware.cli.common import user_name
from bus_middleware.errors import UnavailableError
from bus_middleware.storage.buckets import Bucket, jetstream
from bus_middleware.storage.marks import MarkedBucket
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.stateful.support import operator_link, pay
from tests.support import eventually

pytestmark = pytest.mark.restarts

POLICY = """
    validators:
      mail: {use: limit, tools: [mail], with: {calls: 1, per: 1h, by: [agent]}}
      deploys: {use: approval, tools: [deploy]}
"""
PLUGIN = """
    from bus_middleware import Plugin
    plugin = Plugin("p")
    plugin.on("before_tool_call", tools="drop", name="no")(lambda event, ctx: {"block": True})
"""
CTX = {"agentId": "main"}


async def outcomes(bus):
    return {tool: (await pay(bus, CTX, "nobody", tool)).outcome for tool in ("drop", "mail", "deploy", "read")}


async def use_up(machine, bus, operator, before_the_last_writes):
    """Returns a token that has been rotated since."""
    await bus.report_approval(await pay(bus, CTX, "ask", "deploy"), "allow-always")
    old_token = (await operator("token", role="host"))["token"]
    before_the_last_writes()
    worker = await asyncio.to_thread(machine.worker, machine.write("p.py", PLUGIN))
    await operator("revoke", id=(await operator("grants"))["grants"][0]["id"])
    await operator("token", role="host", rotate=True)
    assert await pay(bus, CTX, tool="mail")
    worker.kill()
    return old_token


@pytest.mark.parametrize("damage", ["torn", "never written"])
async def test_a_restart_after_lost_writes_refuses_until_the_operator_accepts_it(machine, damage):
    store, copy = machine.folder / "store", machine.folder / "copy"
    parts = [machine.nats(), machine.serve(machine.write("busmw.yaml", POLICY))]
    machine.worker("busmw.yaml")
    async with connect() as bus, operator_link() as operator:
        old_token = await use_up(machine, bus, operator, lambda: shutil.copytree(store, copy))
    for part in parts:
        part.kill()
    if damage == "torn":
        for block in store.rglob("KV_*/msgs/*.blk"):
            os.truncate(block, max(0, block.stat().st_size - 10))
    else:
        shutil.rmtree(store)
        copy.rename(store)
    machine.nats(port=machine.nats_port)
    machine.serve("busmw.yaml").stop()
    machine.serve("busmw.yaml")

    async with connect() as bus, operator_link() as operator:
        assert set((await outcomes(bus)).values()) == {"block"}
        assert "busmw accept-loss" in (await pay(bus, CTX, tool="read")).reason
        assert sum("busmw accept-loss" in problem for problem in (await operator("status"))["problems"]) == 2
        assert (await operator("token", role="host"))["token"] != old_token

        assert machine.json("accept-loss") == [{"accepted": ["roster", "state"]}]
        [noted] = (await operator("log", hook="audit", subject="roster, state"))["records"]
        assert (noted["event"]["action"], noted["event"]["by"]) == ("loss-accepted", user_name())
        await eventually(lambda: pay(bus, CTX, tool="mail"))
        assert (await pay(bus, CTX, "ask", "deploy")).outcome == "ask"
        assert await bus.report_approval(await pay(bus, CTX, "ask", "deploy"), "allow-always")
        assert await pay(bus, CTX, "nobody", "deploy")


async def test_a_running_service_restores_what_it_has_in_memory_and_refuses_what_needs_the_rest(machine):
    store, copy = machine.folder / "store", machine.folder / "copy"
    nats = machine.nats()
    machine.serve(machine.write("busmw.yaml", POLICY))
    machine.worker("busmw.yaml")
    async with connect() as bus, operator_link() as operator:
        old_token = await use_up(machine, bus, operator, lambda: shutil.copytree(store, copy))
        nats.kill()
        shutil.rmtree(store)
        copy.rename(store)
        await asyncio.to_thread(machine.nats, port=machine.nats_port)

        async def refuses_for_the_loss():
            verdict = await pay(bus, CTX, tool="mail")
            assert not verdict
            return "busmw accept-loss" in verdict.reason

        await eventually(refuses_for_the_loss)
        assert await outcomes(bus) == {"drop": "block", "mail": "block", "deploy": "block", "read": "allow"}
        assert (await operator("token", role="host"))["token"] != old_token


async def test_a_kill_that_loses_nothing_needs_no_operator(machine):
    up = machine.up(POLICY)
    async with connect() as bus:
        assert await pay(bus, CTX, tool="mail")
    up.kill()
    machine.up()
    async with connect() as bus:
        assert "limit of 1 call" in (await pay(bus, CTX, tool="mail")).reason
    assert machine.status()["problems"] == []


async def test_a_service_notices_the_loss_of_another_services_writes(machine):
    store, copy, other_home = machine.folder / "store", machine.folder / "copy", machine.folder / "other-home"
    nats, policy = machine.nats(), machine.write("busmw.yaml", POLICY)
    writer = machine.serve(policy)
    machine.worker(policy)
    shutil.copytree(store, copy)
    async with connect() as bus:
        assert await pay(bus, CTX, tool="mail")
    writer.kill()
    other = machine.serve(policy, env={"BUSMW_HOME": str(other_home)})
    await eventually(lambda: any(any(mark.read_bytes()) for mark in other_home.glob("marks/*/state")))
    other.kill()
    nats.kill()
    shutil.rmtree(store)
    copy.rename(store)
    machine.nats(port=machine.nats_port)
    machine.serve(policy, env={"BUSMW_HOME": str(other_home)})
    lost = [problem["subject"] for problem in machine.status()["problemDetails"] if problem["kind"] == "writes-lost"]
    assert "state" in lost


async def test_a_write_that_shows_the_store_to_be_behind_does_not_count_even_if_others_catch_it_up(machine):
    """As when a node that lacks some writes becomes the leader, and no connection or request fails."""
    machine.nats()
    repair = AsyncMock()
    async with open_link(locate("service")) as link:
        bucket, other = MarkedBucket(link, "scratch", repair), Bucket(link, "scratch")
        await bucket.swap("group.first", 1, 0)
        await jetstream(link).delete_key_value("busmw_scratch")
        await other.get("group.first")
        with pytest.raises(UnavailableError, match="lost writes"):
            await bucket.swap("group.first", 1, 0)
        await other.swap("group.second", 1, 0)
        assert await bucket.swap("group.third", 1, 0)
    repair.assert_awaited_once()
