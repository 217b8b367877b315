"""What goes wrong. Each fault ends by giving back what it took, as a supervisor would, and mends nothing else."""

import json
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

from bus_middleware.cli.common import ask_service, run
from bus_middleware.errors import BusError
from bus_middleware.protocol.operations import ACCEPT_LOSS
from chaos.cluster import NODES
from chaos.garbage import strew
from chaos.host import HOOK
from chaos.wire import cut
from chaos.world import HERE, HOSTS, LIMITED, SERVICES, SMALL_DISK_NODE, WORKERS, World
from tests.support import Process, until

Hosts = tuple[str, ...]
ALL_HOSTS = (*HOSTS, LIMITED)
OBSERVED = 600
KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def _freeze(process: Process, seconds: float) -> None:
    process.signal(signal.SIGSTOP)
    time.sleep(seconds)
    process.signal(signal.SIGCONT)


def _kill(world: World, names: list[str], seconds: float) -> None:
    for name in names:
        world.parts[name].kill()
    time.sleep(seconds)
    world.start(*names)


def _roll(world: World, names: list[str]) -> None:
    for name in names:
        assert world.parts[name].stop() == 0, f"{name} did not stop cleanly"
        world.start(name)


def _cut(world: World, name: str, seconds: float) -> None:
    with cut(world.wires[name]):
        time.sleep(seconds)


def _set_quota(world: World, max_bytes: int) -> None:
    """With the writers paused, since a follower on another quota than its leader's drops what that one stores."""
    for name in SERVICES:
        world.parts[name].signal(signal.SIGSTOP)
    time.sleep(0.1)
    world.cluster.limit_store(max_bytes)
    for name in SERVICES:
        world.parts[name].signal(signal.SIGCONT)


def _spell(rng: Random) -> float:
    """Mostly too short for NATS and the service to give a peer up, and sometimes long enough."""
    return rng.choice([1.1, 1.1, 1.5, 4.5])


def kill_replica(world: World, rng: Random) -> None:
    _kill(world, [rng.choice(WORKERS)], 0)


def freeze_replica(world: World, rng: Random) -> None:
    _freeze(world.parts[rng.choice(WORKERS)], _spell(rng))


def cut_replica(world: World, rng: Random) -> None:
    _cut(world, "gate-0", _spell(rng))


def kill_plugin(world: World, rng: Random) -> None:
    _kill(world, ["gate-0", "gate-1"], 1)


def kill_service(world: World, rng: Random) -> None:
    _kill(world, [rng.choice(SERVICES)], 0)


def freeze_service(world: World, rng: Random) -> None:
    _freeze(world.parts[rng.choice(SERVICES)], _spell(rng))


def cut_service(world: World, rng: Random) -> None:
    _cut(world, "service-0", _spell(rng))


def kill_services(world: World, rng: Random) -> None:
    _kill(world, SERVICES, 3)


def cut_host(world: World, rng: Random) -> None:
    _cut(world, "edge", _spell(rng))


def kill_node(world: World, rng: Random) -> None:
    node = rng.choice(NODES)
    world.cluster.nodes[node].kill()
    time.sleep(1)
    world.cluster.start(node)


def freeze_node(world: World, rng: Random) -> None:
    _freeze(world.cluster.nodes[rng.choice(NODES)], rng.uniform(2, 6))


def roll_parts(world: World, rng: Random) -> None:
    _roll(world, rng.sample([*WORKERS, *SERVICES], 6))


def roll_nodes(world: World, rng: Random) -> None:
    for node in rng.sample(NODES, 3):
        until(world.cluster.healthy, "the last node to catch up")
        world.cluster.nodes[node].stop()
        world.cluster.start(node)


def cut_node(world: World, rng: Random) -> Hosts:
    """A node loses its routes and keeps its clients. The other two must go on, once they have elected leaders."""
    stranded = {node: _stranded(world.cluster.users(node)) for node in rng.sample(NODES, 3)}
    node = min(stranded, key=lambda node: LIMITED in stranded[node])
    with cut(*world.cluster.wires_of(node)):
        since = time.monotonic()
        if LIMITED not in stranded[node]:
            until(lambda: world.limited.is_served(since), "the majority to count calls again")
        time.sleep(5)
    return stranded[node]


def _stranded(users: list[str]) -> Hosts:
    """The hosts that may be refused while the node that has these users is cut off."""
    if users.count("plugin-gate") > 1 or users.count("plugin-policy") > 1:
        return ALL_HOSTS
    hosts = {host for host, (_, user) in HOSTS.items() if user in users}
    if "service" in users:
        hosts.add("thin")  # half of its requests go to that service, and it has time for only a few
    if "coordinator" in users or users.count("service") > 1:
        hosts.add(LIMITED)
    return tuple(hosts)


def _kill_everything(world: World) -> None:
    for name, process in world.processes().items():
        if name not in HOSTS:
            process.kill()


def restart_everything(world: World, rng: Random) -> None:
    _kill_everything(world)
    world.cluster.start(*NODES)
    world.start(*SERVICES, *WORKERS)


def _tear(store: Path) -> None:
    """Cuts the last write short, both in the bucket of plugin state and in the journal that replicates it."""
    folders = [folder for folder in store.rglob("msgs") if any(folder.glob("*.blk"))]
    newest = [max(folder.glob("*.blk"), key=lambda block: int(block.stem)) for folder in folders]
    blocks = [block for block in newest if re.search(rb"\$KV\.busmw_state\.\w", block.read_bytes())]
    assert blocks, "the store holds no plugin state to tear"
    for block in blocks:
        os.truncate(block, block.stat().st_size - 10)


def tear_store(world: World, rng: Random) -> None:
    """A power cut tears the last write of plugin state on every node. If the bus says so, the operator accepts it.

    Only the service that made a write knows of it, and only once it is acknowledged. So that one comes back first.
    """

    def is_served_or_accepted() -> bool:
        with suppress(BusError):
            if any(problem["kind"] == "writes-lost" for problem in world.status()["problemDetails"]):
                world.limited.losses.append(time.monotonic())
                ask_service(ACCEPT_LOSS, {})
        return world.limited.is_served(since)

    first, second = rng.sample(SERVICES, 2)
    world.parts[second].kill()
    since = time.monotonic()
    until(lambda: world.limited.is_served(since), "the other service to count a call")
    with world.limited.paused():
        _kill_everything(world)
    since = time.monotonic()
    for node in NODES:
        _tear(world.cluster.store(node))
    world.cluster.start(*NODES)
    world.start(first, *WORKERS)
    until(is_served_or_accepted, "calls to be counted again")
    world.start(second)


def fill_disk(world: World, rng: Random) -> None:
    """One node's disk has no byte left. Its store hangs or shuts down, so the operator makes room and restarts it."""
    with world.disk.full():
        time.sleep(3)
    world.cluster.nodes[SMALL_DISK_NODE].kill()
    world.cluster.start(SMALL_DISK_NODE)


def fill_store(world: World, rng: Random) -> None:
    """The account's quota falls below what it holds."""

    def refusals() -> int:
        return sum(node.output.count("resource limits exceeded") for node in world.cluster.nodes.values())

    before = refusals()
    _set_quota(world, 1024)
    time.sleep(2)
    assert refusals() > before, "the store refused no write"
    _set_quota(world, -1)


def send_garbage(world: World, rng: Random) -> None:
    coordinators = {note.last_id[:12] for notes in world.notes.values() for note in notes[-20:] if note.last_id}
    run(strew(sorted(coordinators), rng))


def hang_observer(world: World, rng: Random) -> None:
    """The policy's after-script hangs on more events than its one live worker has places. None may be lost."""
    folder = world.machine.folder / f"observed-{rng.getrandbits(32)}"
    folder.mkdir()

    def run_tools(name: str) -> None:
        marks = [str(folder / f"{name}-{number}") for number in range(OBSERVED)]
        calls = [{"toolName": "fetch", "toolCallId": m, "params": {"target": "web", "mark": m}} for m in marks]
        world.check(*({"hook": hook, "event": call} for hook in (HOOK, "after_tool_call") for call in calls))

    def count(pattern: str) -> int:
        return len(list(folder.glob(pattern)))

    run_tools("first")  # the service sends an observer more events at once as it answers them
    until(lambda: count("first-*.done") == OBSERVED, "the observer to get each event")
    world.parts["policy-1"].stop()
    (folder / "hang").touch()
    run_tools("second")
    until(lambda: count("second-*.begun"), "the observer to hang")
    time.sleep(3)
    (folder / "hang").unlink()
    world.start("policy-1")
    until(lambda: count("second-*.done") == OBSERVED, "the observer to get each event that waited")


def send_huge_event(world: World, rng: Random) -> None:
    """A tool's result of 25 MB, with one key to redact at its end."""
    text = f"{'a line of an ordinary log' * 960_000} {KEY}"
    rows = [{"a": "x", "b": "y", "c": "z"}] * 30_000
    message = {"role": "toolResult", "content": [{"type": "text", "text": text}], "details": {"rows": rows}}
    (verdict,) = world.check({"hook": "tool_result_persist", "event": {"toolName": "query", "message": message}})
    assert verdict["outcome"] == "allow", f"a huge result within the limits was refused: {verdict['reason']}"
    if "message" not in verdict["result"] or KEY in json.dumps(verdict["result"]):
        world.wrong.append(f"{verdict['id']} let a key through in a huge result")


def start_stray_worker(world: World, rng: Random) -> Hosts:
    """A worker with a policy that allows everything. It must stand by, even while the right ones are dead."""
    stray = world.machine.start("worker", HERE / "stray.yaml", env=world.cluster.env("plugin-policy"))
    until(lambda: "stands by" in stray.output or "ready" in stray.output, "the service to answer the stray worker")
    is_left_alone = rng.random() < 0.5
    if is_left_alone:
        _kill(world, ["policy-0", "policy-1"], 1)
    else:
        _roll(world, ["policy-0", "policy-1"])
    stray.kill()
    return ALL_HOSTS if is_left_alone else ()


class Fault(NamedTuple):
    strike: Callable[[World, Random], Hosts | None]
    """Returns any more hosts that it may refuse this time."""
    share: int
    """Of a hundred faults."""
    may_refuse: Hosts = ()
    """The hosts that it can leave with no replica to answer them, or with no store."""

    @property
    def name(self) -> str:
        return self.strike.__name__.replace("_", "-")


FAULTS = {
    fault.name: fault
    for fault in [
        Fault(kill_replica, 18),
        Fault(freeze_replica, 14),
        Fault(cut_replica, 5),
        Fault(kill_plugin, 4, ALL_HOSTS),
        Fault(kill_service, 8),
        Fault(freeze_service, 6),
        Fault(cut_service, 3),
        Fault(kill_services, 3, ("thin", LIMITED)),
        Fault(cut_host, 4, ("edge",)),
        Fault(kill_node, 4, (LIMITED,)),
        Fault(freeze_node, 4, ALL_HOSTS),  # a host, or both replicas of a plugin, may be on that node
        Fault(cut_node, 3),
        Fault(roll_parts, 3),
        Fault(roll_nodes, 2, (LIMITED,)),
        Fault(restart_everything, 2, ALL_HOSTS),
        Fault(tear_store, 2, ALL_HOSTS),
        Fault(fill_store, 2, (LIMITED,)),
        Fault(fill_disk, 2, (LIMITED,)),
        Fault(send_garbage, 4),
        Fault(hang_observer, 2),
        Fault(send_huge_event, 2),
        Fault(start_stray_worker, 3),
    ]
}


def deal(names: list[str], rng: Random) -> Iterator[Fault]:
    """Every fault once, and then all of them by their shares, for ever."""
    faults = [FAULTS[name] for name in names]
    while True:
        rest = [fault for fault in faults for _ in range(fault.share - 1)]
        yield from rng.sample(faults, len(faults))
        yield from rng.sample(rest, len(rest))
