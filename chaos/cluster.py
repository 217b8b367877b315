"""Three NATS nodes on loopback, on deploy/cluster.conf and what `busmw roles` writes."""

import json
import shutil
import signal
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from bus_middleware.transport.server import find_server, free_port
from tests.support import Machine, Process, until

CONFIG = Path(__file__).parent.parent / "deploy/cluster.conf"
NODES = range(3)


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
    ports: set[int] = set()
    while len(ports) < count:
        ports.add(free_port())
    return list(ports)


class Cluster:
    def __init__(self, machine: Machine, *users: str) -> None:
        """`users` are options of `busmw roles`."""
        self.machine = machine
        self.roles = machine.folder / "roles"
        ports = free_ports(9)
        self.ports, self._routes, self._monitors = ports[:3], ports[3:6], ports[6:]
        self.url = ",".join(f"nats://127.0.0.1:{port}" for port in self.ports)
        done = machine.run("roles", self.roles, *users, *(f"--peer=127.0.0.1:{port}" for port in self._routes))
        assert not done.returncode, done.stderr
        shutil.copy(CONFIG, self.roles)
        self.nodes: dict[int, Process] = {}

    def env(self, user: str) -> dict[str, str]:
        return {"BUSMW_URL": self.url, "BUSMW_CREDS": str(self.roles / f"{user}.json")}

    def start(self, *nodes: int) -> None:
        for node in nodes:
            env = {
                "NATS_NAME": f"nats-{node}",
                "NATS_LISTEN": f"127.0.0.1:{self.ports[node]}",
                "NATS_CLUSTER_LISTEN": f"127.0.0.1:{self._routes[node]}",
                "NATS_MONITOR": f"127.0.0.1:{self._monitors[node]}",
                "NATS_STORE": json.dumps(str(self.machine.folder / f"store-{node}")),
            }
            self.nodes[node] = self.machine.spawn(find_server(), "--config", self.roles / CONFIG.name, env=env)
        for node in nodes:
            self.nodes[node].ready("Server is ready")

    def healthy(self) -> bool:
        """Whether every node knows the leaders and has caught up."""
        return all(fetch(port, "/healthz")[0] == 200 for port in self._monitors)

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
