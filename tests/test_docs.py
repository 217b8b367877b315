"""The manual's examples are run as they stand."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import BUSMW

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture
def shell(machine):
    """Runs a line as a user would, in a home of its own. BUSMW_UNDER_TEST names another installation's command."""
    folder = Path(os.environ.get("BUSMW_UNDER_TEST", BUSMW)).parent
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "OPENCLAW_CONFIG_PATH", "OPENCLAW_STATE_DIR"):
        machine.env.pop(name, None)
    machine.env |= {"HOME": str(machine.folder), "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

    def run(script, code=0):
        done = subprocess.run(
            ["bash", "-c", script], env=machine.env, cwd=machine.folder, capture_output=True, text=True
        )
        assert done.returncode == code, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    return run


def test_the_readme_gets_a_first_block(machine, shell):
    _, first_block = blocks("README.md", "sh")
    assert '"outcome": "block"' in shell(first_block.partition("\n")[2], 2)
    machine.write("readme.yaml", blocks("README.md", "yaml")[0])
    shell("""echo '{"hook": "before_tool_call", "event": {"toolName": "pay"}}' | busmw check -c readme.yaml""", 3)


def test_getting_started_from_init_to_the_log(machine, shell):
    init, edit, up, wire, rash, approve, find = blocks("docs/getting-started.md", "sh")
    shell(init + edit)
    machine.spawn("bash", "-c", f"exec {up.strip()} --port 0").ready()
    shell(f"set -e\n{wire}")
    assert "force" in json.loads(shell(rash, 2))["reason"]
    ask, listing, resolve = approve.splitlines()
    approval = json.loads(shell(ask, 3))["approval"]["id"]
    assert approval in shell(listing)
    shell(resolve.replace("ID", approval))
    assert all("allow-once" in shell(line.replace("ID", approval)) for line in find.splitlines())


def test_the_plugin_guide(machine, shell):
    for code in blocks("docs/plugins.md", "python"):
        machine.write(code.partition("\n")[0].removeprefix("# "), code)
    shell("python -c 'import test_preflight as t; t.test_an_empty_search_is_blocked()'")
    machine.up()
    machine.spawn("bash", "-c", f"exec {blocks('docs/plugins.md', 'sh')[0]}").ready()
    assert shell("python agent.py") == "{'query': 'nats'}\n"
    assert machine.json("log")[0]["steps"][0]["handler"] == "no_empty_search"


def test_every_link_leads_to_a_file():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text(encoding="utf-8"))
    ]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not (page.parent / link).exists()] == []
