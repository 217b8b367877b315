import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import BUSMW

PROBES = Path(__file__).with_name("probes")
WORKERS = Path(__file__).parents[2] / "workers"


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    """A user's folder, with the SDK installed from `npm pack`."""
    folder = tmp_path_factory.mktemp("node")
    tools = json.loads((WORKERS / "node/package.json").read_text())["devDependencies"]
    extras = [f"{name}@{version}" for name, version in tools.items() if name.startswith(("@opentelemetry", "@types"))]
    subprocess.run(["npm", "pack", "--silent", "--ignore-scripts", WORKERS / "node"], cwd=folder, check=True)
    (folder / "package.json").write_text('{"type": "module"}')
    install = ["npm", "install", "--engine-strict", "--prefer-offline", "--no-audit", *folder.glob("*.tgz"), *extras]
    subprocess.run(install, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def busmw_node(node_project):
    return node_project / "node_modules/.bin/busmw-node"


@pytest.fixture(scope="session")
def probe_commands(node_project, busmw_node, tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "probe"
    subprocess.run([WORKERS / "debian-go", "build", "-o", program, PROBES / "probe.go"], check=True)
    return {
        "python": [BUSMW, "worker", PROBES / "probe.py"],
        "node": [busmw_node, shutil.copy(PROBES / "probe.mjs", node_project)],
        "go": [program],
    }


@pytest.fixture
def probe(machine, probe_commands):
    def start(language, plugin="probe", handlers="check", priority=0, concurrency=256, budget_ms=15_000, **env):
        env |= {"PLUGIN": plugin, "HANDLERS": handlers, "PRIORITY": str(priority)}
        env |= {"CONCURRENCY": str(concurrency), "BUDGET_MS": str(budget_ms)}
        return machine.spawn(*probe_commands[language], env=env)

    return start
