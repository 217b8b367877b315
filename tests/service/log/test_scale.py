"""100,000 decisions. Counts and memory are asserted; times are printed, for `make test-scale` to show."""

import asyncio
import os
import subprocess
import time

import pytest

from bus_middleware import connect
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import BUSMW, Machine, tool_call

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

DECISIONS = 100_000
CHECKS = """
    from bus_middleware import Plugin
    plugin = Plugin("checks")

    async def check(event, ctx):
        return {"block": True, "blockReason": "negative"} if event.params["n"] < 0 else None

    for tier in range(5):
        plugin.on("before_tool_call", name=f"check{tier}", priority=tier)(check)
"""
NEW_POLICY = """
    validators:
      round: {use: rule, with: {deny: "event.params.n % 10000 == 0"}}
      secrets: {use: secrets}
"""
STATEFUL_POLICY = "validators: {rate: {use: limit, with: {calls: 99, per: 1h}}}"


async def decide(numbers):
    async with connect() as bus:
        ids = []

        async def lane():
            for n in numbers:
                ctx = {"agentId": "main", "sessionKey": f"session-{n % 1000}"}
                ids.append((await bus.emit("before_tool_call", tool_call(n=n, text=f"row {n} " * 40), ctx)).id)

        await asyncio.gather(*(lane() for _ in range(64)))
    return ids


def timed(machine, *arguments):
    """The lines that a command prints, and the most memory that it held."""
    output, started = machine.folder / "output", time.monotonic()
    with output.open("w") as file:
        process = subprocess.Popen([BUSMW, *arguments], env=machine.env, cwd=machine.folder, stdout=file)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(f"\nbusmw {' '.join(arguments)}: {seconds:.2f} s, {cpu:.2f} s of CPU", end="")
    assert status == 0
    with output.open() as file:
        return [line[:200] for line in file], usage.ru_maxrss


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("scale")) as machine, pytest.MonkeyPatch.context() as monkeypatch:
        machine.use(monkeypatch).write("new.yaml", NEW_POLICY)
        machine.write("stateful.yaml", STATEFUL_POLICY)
        up = machine.up("plugins: {entries: {checks: {}}}")
        machine.worker(machine.write("checks.py", CHECKS))
        ids = asyncio.run(decide(iter(range(DECISIONS // 10))))
        _, memory_for_a_tenth = timed(machine, "replay", "-c", "new.yaml")
        started = time.monotonic()
        ids += asyncio.run(decide(iter(range(DECISIONS // 10, DECISIONS))))
        print(f"\n{0.9 * DECISIONS / (time.monotonic() - started):,.0f} decisions a second", end="")
        yield machine, ids, memory_for_a_tenth
        up.stop()


def test_replay_judges_them_all_in_flat_memory(full):
    machine, _, memory_for_a_tenth = full
    lines, memory = timed(machine, "replay", "-c", "new.yaml")
    assert lines[-1].startswith("10 of 100,000 verdicts would change")
    assert memory < 1.3 * memory_for_a_tenth
    assert timed(machine, "replay", "-c", "stateful.yaml")[0][-1].startswith("1,000 of 100,000 verdicts would change")


def test_the_log_finds_one_record_or_none(full):
    machine, ids, _ = full
    assert len(timed(machine, "log")[0]) == 50
    assert len(timed(machine, "log", ids[0], "--json")[0]) == 1
    assert len(timed(machine, "log", "--session", "session-7", "--limit", "200")[0]) == 100
    assert timed(machine, "log", "--agent", "main", "--tool", "unheard-of", "--json")[0] == []


async def test_every_decision_is_one_record(full):
    machine, ids, _ = full
    logged, page = [], {"cursor": 0, "end": None}
    async with open_link(locate("operator")) as link:
        while page["cursor"] != page["end"]:
            page = await link.request(link.subjects.service("log"), {"after": page["cursor"], "limit": 5000}, 60)
            logged += [record["id"] for record in page["records"]]
    assert len(set(ids)) == DECISIONS
    assert sorted(logged) == sorted(ids)
    assert machine.status()["droppedRecords"] == 0


async def test_a_tight_loop_of_observations_loses_none(machine):
    machine.up()
    async with connect() as bus:
        for _ in range(3000):
            await bus.emit("after_tool_call", {"toolName": "read", "result": "x" * 60_000})
    assert machine.status()["droppedRecords"] == 0
