"""How long a small call waits beside one large event. Run as a program, this file sends the large one."""

import asyncio
import json
import sys
import time
from pathlib import Path

import httpx

from benchmarks.stage import ROOT, cpu_seconds, stage
from benchmarks.timing import CTX, target
from bus_middleware import connect
from bus_middleware.masking import MASK
from bus_middleware.runtime.home import read_home
from tests.cli.test_up import children

KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
SMALL = {"event": {"toolName": "exec", "params": {"command": "ls"}}, "ctx": CTX}


def tree(depth):
    return {"left": tree(depth - 1), "right": tree(depth - 1), "name": "node"} if depth else "a leaf of the tree"


SHAPES = {
    "one string": lambda: "an ordinary line of output\n" * 1_000_000,
    "small strings": lambda: [f"line {number}" for number in range(2_000_000)],
    "rows": lambda: [{"a": "x", "b": "y", "c": "z"}] * 1_000_000,
    "wide object": lambda: {f"key {number}": "some value" for number in range(1_000_000)},
    "deep object": lambda: tree(19),
}


def large_event(kind, shape):
    """A result and a refused call hold a key. A call holds none, so that every validator reads it."""
    bulk = SHAPES[shape]()
    if kind != "result":
        params = {"data": bulk, "note": KEY if kind == "refused call" else ""}
        return "before_tool_call", {"toolName": "save", "params": params}
    text, details = (f"{KEY} {bulk}", {}) if isinstance(bulk, str) else (KEY, {"data": bulk})
    message = {"role": "toolResult", "content": [{"type": "text", "text": text}], "details": details}
    return "tool_result_persist", {"toolName": "query", "message": message}


def http_client():
    host = read_home("host.json")
    return httpx.AsyncClient(base_url=host["url"], headers={"authorization": f"Bearer {host['token']}"}, timeout=90)


async def send(kind, shape, way):
    """Prints a line when it starts, and at the end the time to the verdict and any fault in it."""
    hook, event = large_event(kind, shape)
    body = json.dumps({"event": event}).encode() if way == "HTTP" else None
    async with connect() as bus, http_client() as client:
        print(flush=True)
        start = time.monotonic()
        if body:
            reply = await client.post(f"/v1/hooks/{hook}", content=body)
            spent, verdict = time.monotonic() - start, reply.json()
        else:
            verdict = (await bus.emit(hook, event)).to_json()
            spent = time.monotonic() - start
    is_right = verdict["steps"][-1]["status"] == "block" if kind == "refused call" else verdict["outcome"] == "allow"
    is_right = is_right and (kind != "result" or verdict["result"]["message"]["content"][0]["text"].startswith(MASK))
    print(json.dumps([spent, None if is_right else verdict["reason"] or "not redacted"]))


async def beside(machine, client, *case):
    """The longest wait of a small call, until the large event has been decided and logged.

    Also prints the most CPU time that one of the bus's processes used during one wait, which other load changes less.
    """
    sender = await asyncio.create_subprocess_exec(
        sys.executable, "-m", __name__, *case, env=machine.env, stdout=asyncio.subprocess.PIPE
    )
    await sender.stdout.readline()
    longest, busiest, refused, done = 0, 0, 0, None
    service = machine.processes[0].pid
    pids = [service, *children(service)]
    reading = asyncio.create_task(sender.communicate())
    while not (done and done.done()):
        start, before = time.monotonic(), list(map(cpu_seconds, pids))
        verdict = (await client.post("/v1/hooks/before_tool_call", json=SMALL)).json()
        longest, refused = max(longest, time.monotonic() - start), refused + (verdict["outcome"] != "allow")
        busiest = max(busiest, *(cpu_seconds(pid) - had for pid, had in zip(pids, before, strict=True)))
        if reading.done() and not done:
            done = asyncio.create_task(asyncio.to_thread(wait_for_record, machine, verdict["id"]))
        await asyncio.sleep(0.02)
    spent, fault = json.loads(reading.result()[0])
    figures = f"{spent:>10.1f}{longest * 1000:>12.0f}{busiest * 1000:>8.0f}{refused:>9}"
    print(f"  {', '.join(case):<36}{figures}  {fault or ''}", flush=True)
    return longest


def wait_for_record(machine, event_id):
    """The service stores its own records in order, so a later one shows that the large one is in."""
    while machine.run("log", event_id).returncode:
        time.sleep(0.2)


async def large(ways=("connect", "HTTP"), shapes=SHAPES):
    """Small calls over HTTP under the starter policy, beside one event of 13 to 27 MB from another process."""
    starter = Path(ROOT, "bus_middleware/cli/starter.yaml").read_text()
    async with stage(policy=starter) as (machine, _), http_client() as client:
        print(f"  {'':<36}{'verdict s':>10}{'longest ms':>12}{'CPU ms':>8}{'refused':>9}")
        cases = [(kind, shape, way) for way in ways for kind in ("result", "call") for shape in shapes]
        cases += [("refused call", "rows", way) for way in ways]
        waits = [await beside(machine, client, *case) for case in cases]
    target("the longest wait of a small call", max(waits) * 1000, at_most=250, unit=" ms")


if __name__ == "__main__":
    asyncio.run(send(*sys.argv[1:]))
