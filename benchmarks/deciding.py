"""Decisions through `connect()`: beside the peers, in other shapes, and at other sizes."""

import asyncio
import os
import time
from statistics import median

from benchmarks import peers as others
from benchmarks.stage import stage, start
from benchmarks.timing import CTX, YEAR_MS, compare, drive, emitter, http_emitter, show, target, workload

SCRIPT = f"""
module.exports = async (tool, params) =>
  Math.abs(params.fields.date - Date.now()) > {YEAR_MS} ? {{ valid: false, error: "stale" }} : {{ valid: true }};
"""


async def peers():
    """Five checks on a 500-byte tool call, one at a time and 64 at once."""
    async with (
        stage("five", "one") as (machine, bus),
        others.bare_nats(machine) as bare,
        others.opa(machine) as opa,
        others.cpex(machine) as cpex,
    ):
        events = workload("five")
        timings = await compare(
            {
                "bus-middleware": (emitter(bus), events),
                "bus-middleware, one check": (emitter(bus), workload("one")),
                "bus-middleware, bare client, TCP": (http_emitter(machine), events),
                "bare nats-py request, one check": (bare, events),
                **{name: (decide, events) for name, decide in opa.items()},
                "cpex, Unix socket": (cpex, events),
            }
        )
        await asyncio.sleep(1)
        dropped = (await asyncio.to_thread(machine.status))["droppedRecords"]
    show(timings)
    ours, one, http, bare, opa_unix, _, opa_tcp, opa_usual, cpex = timings.values()
    target("throughput over OPA's best", ours.rate / max(opa_unix.rate, opa_tcp.rate), at_least=3)
    target("throughput over cpex's", ours.rate / cpex.rate, at_least=15)
    target("median over a bare request's", ours.p50 / bare.p50, at_most=1.25)
    target("p99 over that of OPA with aiohttp", ours.p99 / opa_usual.p99, at_most=0.5)
    target("throughput over HTTP, over OPA's with the same client", http.rate / opa_tcp.rate, at_least=1)
    target("records dropped from the log", dropped, at_most=0, unit="")
    if path := os.environ.get("PLOT"):
        from benchmarks.plot import plot

        plot({name: timing for name, timing in timings.items() if timing is not one}, path)


async def shapes():
    """Tiers, plugins side by side, a script, a large roster, and observation."""
    policy = "toolValidationHooks: {script: {before: ./year.js}}"
    slow = [f"slow{n}" for n in range(5)]
    async with stage("one", "five", "tiers", *slow, policy=policy, files={"year.js": SCRIPT}) as (machine, bus):
        decide = emitter(bus)
        names = {
            "one": "one Python handler",
            "script": "one JavaScript script",
            "five": "five in one tier",
            "tiers": "five in five tiers",
        }
        timings = await compare({name: (decide, workload(tool)) for tool, name in names.items()}, rounds=3)
        show(timings)
        one, script, five, tiers = timings.values()
        target("five tiers over one tier, median", tiers.p50 / five.p50, at_most=1.2)
        target("one tier over five tiers, throughput", five.rate / tiers.rate, at_most=1.2)
        target("a script over a Python handler, median", script.p50 / one.p50, at_most=2)
        latencies, _ = await drive(decide, workload("slow"), 1.5)
        target("five 10 ms handlers in five plugins", median(latencies) * 1000, at_most=12, unit=" ms")

        await start(machine, "crowd")
        medians = {"disable": [], "enable": []}
        for action in [*medians] * 4:
            await asyncio.to_thread(machine.run, "plugins", action, "crowd")
            medians[action] += (await drive(decide, workload("five"), 0.6))[0]
        target(
            "five of 1,000 handlers over five alone",
            median(medians["enable"]) / median(medians["disable"]),
            at_most=1.1,
        )

        events, before = [event | {"result": "done"} for event, _ in workload()], time.process_time()
        for _ in range(10):
            for event in events:
                await bus.emit("after_tool_call", event, CTX)
            await asyncio.sleep(0.1)
        cost_us = (time.process_time() - before) / len(events) / 10 * 1e6
        target("an observation event's cost to its host, sending included", cost_us, at_most=20, unit=" µs")


def large(size):
    event, good = workload("one", 1)[0]
    text = event["params"]["fields"]["note"]
    event["params"]["fields"]["note"] = (text * (size // len(text) + 1))[:size]
    return [(event, good)]


async def sizes():
    """Large events, and what they do to small ones."""
    async with stage("one") as (machine, bus), others.bare_nats(machine) as bare:
        medians = {}
        for megabytes in (1, 8, 33):
            events, latencies = large(megabytes * 10**6), {emitter(bus): [], bare: []}
            for _ in range(40 if megabytes == 1 else 6):
                for decide, found in latencies.items():
                    found += (await drive(decide, events, 0.005))[0]
                    await asyncio.sleep(0.03 * megabytes)  # for the log to store it
            medians[megabytes] = ours, floor = [median(found) * 1000 for found in latencies.values()]
            print(f"  {megabytes:>2} MB: {ours:.1f} ms; a bare request {floor:.1f} ms")
        target("1 MB over a bare request", medians[1][0] / medians[1][1], at_most=1.5)
        target("time per MB at 33 MB over that at 1 MB", medians[33][0] / 33 / medians[1][0], at_most=2)
        small, _ = await asyncio.gather(drive(emitter(bus), workload("one"), 1.5), drive(emitter(bus), events, 0.005))
        print(f"  the longest that a small call waited beside a 33 MB one: {max(small[0]) * 1000:.0f} ms")
