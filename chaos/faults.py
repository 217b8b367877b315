"""What goes wrong. Each fault ends by giving back what it took, as a supervisor would, and mends nothing else."""

import signal
import time
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from bus_middleware.cli.common import run
from chaos.cluster import NODES
from chaos.garbage import strew
from chaos.world import HOSTS, SERVICES, WORKERS, World
from tests.support import Process, until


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
    world.wires[name].whole.clear()
    time.sleep(seconds)
    world.wires[name].whole.set()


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


def restart_everything(world: World, rng: Random) -> None:
    for name, process in world.processes().items():
        if name not in HOSTS:
            process.kill()
    world.cluster.start(*NODES)
    world.start(*SERVICES, *WORKERS)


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


class Fault(NamedTuple):
    strike: Callable[[World, Random], None]
    share: int
    """Of a hundred faults."""
    may_refuse: tuple[str, ...] = ()
    """The hosts that it can leave with no replica to answer them."""

    @property
    def name(self) -> str:
        return self.strike.__name__.replace("_", "-")


FAULTS = {
    fault.name: fault
    for fault in [
        Fault(kill_replica, 24),
        Fault(freeze_replica, 18),
        Fault(cut_replica, 5),
        Fault(kill_plugin, 4, tuple(HOSTS)),
        Fault(kill_service, 10),
        Fault(freeze_service, 6),
        Fault(cut_service, 3),
        Fault(kill_services, 3, ("thin",)),
        Fault(cut_host, 4, ("edge",)),
        Fault(kill_node, 5),
        Fault(freeze_node, 4, tuple(HOSTS)),  # a host, or both replicas of a plugin, may be on that node
        Fault(roll_parts, 3),
        Fault(roll_nodes, 2),
        Fault(restart_everything, 2, tuple(HOSTS)),
        Fault(fill_store, 2),
        Fault(send_garbage, 5),
    ]
}


def deal(names: list[str], rng: Random) -> Iterator[Fault]:
    """Every fault once, and then all of them by their shares, for ever."""
    faults = [FAULTS[name] for name in names]
    while True:
        rest = [fault for fault in faults for _ in range(fault.share - 1)]
        yield from rng.sample(faults, len(faults))
        yield from rng.sample(rest, len(rest))
