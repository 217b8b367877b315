import json
import os
from pathlib import Path

from tests.support import until

HERE = Path(__file__).parent
TOOLS = HERE.parents[2] / ".tools"
NODE_24 = TOOLS / "node24/bin/node"
OPENCLAW = TOOLS / "openclaw"
SECRET = "ghp" + "_" + "aB3dE6gH9" * 4
LONG_MS = 500_000
"""So that no deadline can pass for a cancellation."""

POLICY = """
validators:
  files: {use: paths, with: {deny: ["**/private/**"], read: ["/"], write: ["/"]}}
  commands: {use: shell, with: {deny: [touch banned]}}
  secrets: {use: secrets}
  links: {use: provenance, with: {guard: {write: []}, vouch: {exec: aggregated}, timeout: 1s}}
plugins:
  entries:
    checks: {hooks: {allowConversationAccess: true}}
"""


def start_bus(machine):
    up = machine.up(POLICY)
    machine.worker(HERE / "checks.py")
    return up


def isolated(folder):
    """The whole environment of an OpenClaw that keeps to `folder`, and asks nothing of the network."""
    (folder / "tmp").mkdir(parents=True, exist_ok=True)
    on = ("OPENCLAW_NO_AUTO_UPDATE", "DO_NOT_TRACK", "OPENCLAW_DISABLE_BONJOUR", "OPENCLAW_OFFLINE")
    return dict.fromkeys((*on, "OPENCLAW_NO_RESPAWN"), "1") | {
        "OPENCLAW_EXEC_SHELL_SNAPSHOT": "0",
        "PATH": f"{NODE_24.parent}:{os.environ['PATH']}",
        "HOME": str(folder),
        "TMPDIR": str(folder / "tmp"),
        "OPENCLAW_STATE_DIR": str(folder / "state"),
        "OPENCLAW_CONFIG_PATH": str(folder / "state/openclaw.json"),
    }


def noted(machine, name, entry):
    """Waits until checks.py has written that down."""
    path = machine.folder / name
    until(lambda: path.exists() and json.dumps(entry) in path.read_text(), f"{entry} in {name}")
