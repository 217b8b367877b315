"""The deployment under test: three NATS nodes, two services, two replicas each of two plugins, and the hosts."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from bus_middleware.cli.common import ask_service
from bus_middleware.errors import BusError
from bus_middleware.protocol.operations import STATUS
from bus_middleware.protocol.status import BusStatus, StatusQuery
from chaos.approver import Approver
from chaos.cluster import NODES, WiredCluster, fetch, free_ports
from chaos.disk import Disk
from chaos.host import Json, Note
from chaos.limited import LimitedHost
from chaos.wire import Wire
from tests.support import PATIENCE_S, Machine, Process

HERE = Path(__file__).parent
POLICY = HERE / "busmw.yaml"
SERVICES = ["service-0", "service-1"]
WORKERS = ["gate-0", "gate-1", "policy-0", "policy-1"]
HOSTS = {"main": ("embedded", "coordinator-main"), "edge": ("embedded", "coordinator-edge"), "thin": ("thin", "host")}
"""Each one's kind and user."""
LIMITED = "limited"
"""The host whose calls need plugin state."""
WIRED = ["gate-0", "service-0", "edge"]
"""These reach NATS through a wire."""
SMALL_DISK_NODE = 0
SIDE_RATE = 50
"""Calls a second, of each host but the main one."""


class World:
    def __init__(self, machine: Machine, on_failure: str, seed: int) -> None:
        self.machine = machine
        machine.env |= {"CHAOS_ON_FAILURE": on_failure, "PYTHONPATH": str(HERE.parent)}
        self.cluster = WiredCluster(machine, "--tls", "--plugin=gate", "--coordinator=main", "--coordinator=edge")
        self.disk = Disk(self.cluster.store(SMALL_DISK_NODE))
        os.environ.pop("BUSMW_NAMESPACE", None)
        os.environ.update(self.cluster.env("operator"), BUSMW_CREDS=str(self.cluster.roles))
        self.limited = LimitedHost(POLICY, seed)
        self.approver = Approver(seed)
        self.wrong: list[str] = []
        """The wrong allows among the calls that faults make themselves."""
        self.wires = {name: Wire(self.cluster.ports) for name in WIRED}
        self.parts: dict[str, Process] = {}
        self.notes: dict[str, list[Note]] = {host: [] for host in HOSTS}
        self._read = dict.fromkeys(HOSTS, 0)
        self._http = dict(zip(SERVICES, free_ports(2), strict=True))

    def open(self, rate: int, seed: int) -> None:
        self.cluster.start(*NODES)
        self.start(*SERVICES, *WORKERS)
        for name, (kind, user) in HOSTS.items():
            arguments = [kind, rate if name == "main" else SIDE_RATE, f"{seed}-{name}", self.verdicts_file(name)]
            self._spawn(name, user, sys.executable, "-m", "chaos.host", *arguments)
        self.limited.start()
        self.approver.start()
        trouble = self.settle()
        assert not trouble, f"before any fault, {trouble}"

    def start(self, *names: str) -> None:
        busmw = sys.executable, "-m", "bus_middleware"
        for name in names:
            if name in SERVICES:
                self._spawn(name, "service", *busmw, "serve", POLICY, "--port", self._http[name])
            elif name.startswith("policy"):
                self._spawn(name, "plugin-policy", *busmw, "worker", POLICY)
            else:
                self._spawn(name, "plugin-gate", *busmw, "worker", HERE / "gate.py")
        for name in names:
            self.parts[name].ready()

    def _spawn(self, name: str, user: str, *command: object) -> None:
        env = self.cluster.env(user) | ({"BUSMW_URL": self.wires[name].url} if name in WIRED else {})
        self.parts[name] = self.machine.spawn(*command, env=env | {"BUSMW_HOME": str(self.machine.folder / name)})

    def check(self, *events: Json) -> list[Json]:
        """The verdicts of `busmw check`, which is one more host."""
        lines = "".join(f"{json.dumps(event)}\n" for event in events)
        done = self.machine.run("check", input=lines, env=self.cluster.env("coordinator"))
        assert done.returncode != 1, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def verdicts_file(self, host: str) -> Path:
        return self.machine.folder / f"{host}.verdicts"

    def processes(self) -> dict[str, Process]:
        return self.parts | {f"nats-{node}": process for node, process in self.cluster.nodes.items()}

    def listen(self) -> None:
        """Takes in what the hosts have printed."""
        for host, notes in self.notes.items():
            with self.parts[host].log.open("rb") as log:
                log.seek(self._read[host])
                lines = [line for line in log if line.endswith(b"\n")]
            self._read[host] += sum(map(len, lines))
            notes += [Note(**json.loads(line)) for line in lines if line.startswith(b'{"at"')]

    def decided(self) -> int:
        self.listen()
        return sum(note.decided for notes in self.notes.values() for note in notes)

    def settle(self) -> str | None:
        """Waits until all is well. Returns what is still wrong if that takes too long."""
        since = time.monotonic()
        while (trouble := self._trouble(since)) and time.monotonic() < since + PATIENCE_S:
            pass
        return trouble

    def _trouble(self, since: float) -> str | None:
        time.sleep(0.08)
        self.listen()
        for name, process in self.processes().items():
            assert process.popen.poll() is None, f"{name} ended by itself: {process.output[-500:]}"
        for host, notes in self.notes.items():
            last = [note for note in notes[-3:] if note.at > since]
            if len(last) < 3 or any(note.good_refused or note.slowest_s > 0.5 for note in last):
                return f"the {host} host is refused or kept waiting"
            if not any(note.good_allowed for note in last):
                return f"the {host} host is allowed nothing"
        if not self.limited.is_served(since):
            return "calls under a limit are refused or kept waiting"
        if not self.approver.is_served(since):
            return "no approval can be asked for"
        if not self.cluster.healthy():
            return "NATS is not healthy"
        if any(fetch(port, "/readyz")[0] != 200 for port in self._http.values()):
            return "a service is not ready"
        try:
            status = self.status()
        except BusError as error:
            return str(error)
        if any(plugin["replicas"] < 2 for plugin in status["plugins"]):
            return "a replica is not on the roster"
        return "; ".join(status["problems"]) or None

    def status(self) -> BusStatus:
        return ask_service(STATUS, StatusQuery())

    def memory(self) -> dict[str, float]:
        """Resident MiB, by process."""
        names = {str(process.pid): name for name, process in self.processes().items()}
        listing = subprocess.run(["ps", "-o", "pid=,rss=", "-p", ",".join(names)], capture_output=True, text=True)
        return {names[pid]: int(kib) / 1024 for pid, kib in map(str.split, listing.stdout.splitlines())}
