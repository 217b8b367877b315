"""Three NATS nodes on loopback, on deploy/cluster.conf and what `busmw roles` writes."""

import json
import re
import shutil
import signal
import socket
import sys
from http.client import HTTPConnection
from itertools import permutations
from pathlib import Path
from typing import Any

from bus_middleware.transport.roles import AUTHORITY_FILE, NODE_FILE, has_tls
from bus_middleware.transport.server import find_server
from chaos.wire import Wire
from tests.support import Machine, Process, until

CONFIG = Path(__file__).parent.parent / "deploy/cluster.conf"
NODES = range(3)
_LOST_READER = re.compile(rb"consumer '[^']* \w{8}' is not current")
"""After a cut, nats-server 2.9.10 can go on missing a consumer that served one read of the log. Nothing needs it."""
_holders: list[socket.socket] = []


def fetch(port: int, path: str) -> tuple[int, bytes]:
    """A GET on loopback. The status is 0 if nothing answers."""
    connection = HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()
    except OSError:
        return 0, b""
    finally:
        connection.close()


def free_ports(count: int) -> list[int]:
    """They stay bound, so that the system gives none to another socket while its server is down.

    Linux lets a server listen on such a port. Other systems do not, and there the ports are let go.
    """
    holders = [socket.socket() for _ in range(count)]
    for holder in holders:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
    if sys.platform == "linux":
        _holders.extend(holders)
    return [holder.getsockname()[1] for holder in holders]


class Cluster:
    def __init__(self, machine: Machine, *options: str) -> None:
        """`options` are those of `busmw roles`."""
        self.machine = machine
        self.roles = machine.folder / "roles"
        ports = free_ports(9)
        self.ports, self._routes, self._monitors = ports[:3], ports[3:6], ports[6:]
        self.url = ",".join(f"nats://127.0.0.1:{port}" for port in self.ports)
        done = machine.run("roles", self.roles, *options, *(f"--peer=127.0.0.1:{port}" for port in self._routes))
        assert not done.returncode, done.stderr
        shutil.copy(CONFIG, self.roles)
        self.nodes: dict[int, Process] = {}

    def env(self, user: str) -> dict[str, str]:
        env = {"BUSMW_URL": self.url, "BUSMW_CREDS": str(self.roles / f"{user}.json")}
        return env | ({"BUSMW_TLS_CA": str(self.roles / AUTHORITY_FILE)} if has_tls(self.roles) else {})

    def store(self, node: int) -> Path:
        return self.machine.folder / f"store-{node}"

    def start(self, *nodes: int) -> None:
        for node in nodes:
            env = {
                "NATS_NAME": f"nats-{node}",
                "NATS_LISTEN": f"127.0.0.1:{self.ports[node]}",
                "NATS_CLUSTER_LISTEN": f"127.0.0.1:{self._routes[node]}",
                "NATS_MONITOR": f"127.0.0.1:{self._monitors[node]}",
                "NATS_STORE": json.dumps(str(self.store(node))),
                "NATS_CERTIFICATE": json.dumps(str(self.roles / NODE_FILE)),
                "NATS_CA": json.dumps(str(self.roles / AUTHORITY_FILE)),
            }
            self.nodes[node] = self.machine.spawn(find_server(), *self._arguments(node), env=env)
        for node in nodes:
            self.nodes[node].ready("Server is ready")

    def _arguments(self, node: int) -> list[object]:
        return ["--config", self.roles / CONFIG.name]

    def healthy(self) -> bool:
        """Whether every node knows the leaders and has caught up."""
        answers = (fetch(port, "/healthz") for port in self._monitors)
        return all(status == 200 or _LOST_READER.search(body) for status, body in answers)

    def streams(self) -> dict[str, Any]:
        """By name, as their leaders describe them."""
        streams = {}
        for node in NODES:
            status, body = fetch(self._monitors[node], "/jsz?streams=true&config=true")
            for account in json.loads(body).get("account_details", ()) if status == 200 else ():
                for stream in account.get("stream_detail", ()):
                    if stream.get("cluster", {}).get("leader") == f"nats-{node}":
                        streams[stream["name"]] = stream
        return streams

    def users(self, node: int) -> list[str]:
        """The identity of each client of the node."""
        connections = json.loads(fetch(self._monitors[node], "/connz")[1])["connections"]
        return [connection.get("name", "").removeprefix("busmw ") for connection in connections]

    def limit_store(self, max_bytes: int) -> None:
        """Sets the account's JetStream quota; -1 lifts it."""
        path = self.roles / "account.conf"
        config = json.loads(path.read_bytes())
        config["busmw"]["jetstream"] = {"max_file": max_bytes}
        path.write_text(json.dumps(config, indent=2))
        for node in self.nodes.values():
            before = node.output.count("Reloaded server configuration")
            node.signal(signal.SIGHUP)
            until(lambda: node.output.count("Reloaded server configuration") > before, "NATS to reload")  # noqa: B023


class WiredCluster(Cluster):
    """Each route runs through a wire, so that a node can be cut off from the others while it keeps its clients."""

    def __init__(self, machine: Machine, *options: str) -> None:
        super().__init__(machine, *options)
        self._wires = {(near, far): Wire([self._routes[far]]) for near, far in permutations(NODES, 2)}
        # Nodes tell each other of their peers, and would dial past the wires. They get a port that never listens.
        self._dead_end = f"127.0.0.1:{free_ports(1)[0]}"

    def wires_of(self, node: int) -> list[Wire]:
        return [wire for ends, wire in self._wires.items() if node in ends]

    def _arguments(self, node: int) -> list[object]:
        routes = json.loads((self.roles / "routes.conf").read_bytes())["routes"]
        for far in set(NODES) - {node}:
            routes[far] = f"{routes[far].rpartition(':')[0]}:{self._wires[node, far].port}"
        return [*super()._arguments(node), "--routes", ",".join(routes), "--cluster_advertise", self._dead_end]
