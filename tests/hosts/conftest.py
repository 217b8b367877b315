from pathlib import Path

import pytest

from tests.support import Machine

POLICY = """
validators:
  files: {use: paths, with: {deny: ["**/private/**"], read: ["/"], write: ["/"]}}
plugins:
  entries:
    checks: {hooks: {allowConversationAccess: true}}
"""


@pytest.fixture(scope="package")
def bus(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("bus")) as machine:
        machine.up(POLICY)
        machine.worker(Path(__file__).with_name("checks.py"))
        yield machine


@pytest.fixture
def user(tmp_path):
    """The variables by which hosts find their settings, all pointing into a scratch folder."""
    folders = {"CLAUDE_CONFIG_DIR": "claude", "CODEX_HOME": "codex", "OPENCLAW_STATE_DIR": "openclaw"}
    home = tmp_path / "user"
    return {"HOME": str(home), "GEMINI_CLI_HOME": str(home)} | {key: str(home / name) for key, name in folders.items()}
