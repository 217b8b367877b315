"""The log when the service or NATS is killed, or the server is small."""

import asyncio
import shutil

import pytest

from bus_middleware import connect
from bus_middleware.coordinator import recorder
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.errors import EventError
from bus_middleware.protocol.codec import MAX_EVENT_BYTES
from bus_middleware.protocol.roster import Roster
from bus_middleware.service.log.records import ALREADY_SHOWN
from bus_middleware.transport.memory import MemoryLink
from tests.support import eventually, tool_call

REWRITER = """
    from bus_middleware import Plugin
    plugin = Plugin("rewriter")

    @plugin.on("before_tool_call")
    async def mark(event, ctx):
        return {"params": {"checked": True}}
"""


def logged(machine):
    return [record["id"] for record in machine.json("log", "--limit", 100_000)]


async def test_records_are_stored_exactly_once_over_the_death_of_a_service_and_of_nats(machine):
    server = machine.nats()
    first, _ = machine.serve(), machine.serve()
    sent = []
    async with connect() as bus:

        async def emit():
            while True:
                sent.append((await bus.emit("session_start", {})).id)
                sent.append((await bus.emit("after_tool_call", tool_call())).id)
                await asyncio.sleep(0.001)

        async def some_more():
            wanted = len(sent) + 300
            await eventually(lambda: len(sent) > wanted)

        emitting = asyncio.create_task(emit())
        await some_more()
        first.kill()
        await some_more()
        server.kill()
        await some_more()
        await asyncio.to_thread(machine.nats, port=machine.nats_port)
        await some_more()
        emitting.cancel()
    assert sorted(logged(machine)) == sorted(sent)
    assert machine.status()["droppedRecords"] == 0


async def test_records_past_the_queues_bound_are_counted_in_status(machine, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_QUEUED_BYTES", 10_000)
    machine.nats()
    service = machine.serve()
    async with connect() as bus:
        service.kill()
        sent = [(await bus.emit("session_start", {})).id for _ in range(500)]
        await asyncio.to_thread(machine.serve)
    kept, status = logged(machine), machine.status()
    assert 0 < len(kept) < 500
    assert kept == sent[: len(kept)]
    assert status["droppedRecords"] == 500 - len(kept)
    assert "dropped" in status["problems"][-1]


async def test_a_small_server_holds_a_log_that_cuts_large_records_and_comes_back_when_its_store_is_lost(machine):
    config = machine.write("small.conf", "jetstream: {max_file_store: 50MB}")
    server = machine.nats("-c", config)
    machine.serve()
    assert 0 < machine.status()["log"]["maxBytes"] < 25_000_000
    server.kill()
    shutil.rmtree(machine.folder / "store")
    machine.nats("-c", config, port=machine.nats_port)
    machine.worker(machine.write("rewriter.py", REWRITER))
    async with connect() as bus:
        for size in (900_000, 2_000_000, 100_000):  # a message holds 1 MiB, and the verdict repeats the parameters
            await bus.emit("before_tool_call", tool_call(text="x" * size))
    twice, too_large, whole = machine.json("log")
    assert (twice["cut"], twice["event"]) == (["result", "event"], tool_call(text="[cut: 900,000 characters]"))
    assert (too_large["cut"], too_large["outcome"]) == (["event"], "block")
    assert whole["result"] == {"params": {"text": "x" * 100_000, "checked": True}}


async def test_the_largest_event_and_the_record_after_it_are_both_kept(machine):
    machine.up()
    async with connect() as bus:
        large = await bus.emit("before_tool_call", tool_call(text="x" * (MAX_EVENT_BYTES - 150)))
        after = await bus.emit("before_tool_call", tool_call())
    assert large.allowed
    assert logged(machine) == [large.id, after.id]


async def test_a_batch_that_the_service_fails_on_is_sent_again():
    link, batches = MemoryLink(), []

    async def keep(_, batch):
        batches.append(batch["number"])
        if len(batches) < 3:
            raise KeyError
        return {}

    await link.respond(link.subjects.service("records"), keep)
    sender = recorder.Recorder(link)
    sender.add(Coordinator(link, Roster(manifests=[])).accept("before_tool_call", tool_call(), None))
    await sender.close()
    assert (batches, sender.dropped) == ([1, 1, 1], 0)


async def test_a_malformed_call_is_recorded_as_refused(machine):
    machine.up()
    async with connect() as bus:
        with pytest.raises(EventError):
            await bus.emit("before_tool_call", {"toolName": "exec", "params": "ls"}, {"agentId": "main"})
    [record] = machine.json("log")
    assert (record["outcome"], record["event"], record["ctx"]) == ("block", {"toolName": "exec"}, {"agentId": "main"})
    assert "params" in record["reason"]


async def test_a_verdict_on_output_that_the_model_has_seen_says_that_it_changed_nothing(machine):
    machine.up("validators: {secrets: {use: secrets}}")
    key = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    async with connect() as bus:
        for text, ctx in ((key, {"alreadyShown": True}), (key, {}), ("plain", {"alreadyShown": True})):
            await bus.emit("tool_result_persist", {"message": {"content": [{"type": "text", "text": text}]}}, ctx)
    assert [record["warnings"] for record in machine.json("log")] == [[ALREADY_SHOWN], [], []]
