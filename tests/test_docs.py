"""The manual's examples are run as they stand."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import bus_middleware
from bus_middleware.transport.server import find_server
from tests.support import BUSMW, tool_call, until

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

    yield run
    machine.run("down")


@pytest.fixture
def claude(machine, shell):
    """The only agent on PATH."""
    machine.write("bin/claude", "#!/bin/sh\n").chmod(0o755)
    for program in ("bash", "cat"):
        (machine.folder / "bin" / program).symlink_to(shutil.which(program))
    (machine.folder / "bin/nats-server").symlink_to(find_server())
    machine.env["PATH"] = f"{machine.env['PATH'].partition(os.pathsep)[0]}{os.pathsep}{machine.folder / 'bin'}"


def test_the_readme_gets_a_first_block(machine, shell, claude):
    setup, _, first_block = blocks("README.md", "sh")
    shell(f"{setup.strip()} --yes --port 0")
    assert '"outcome": "block"' in shell(first_block, 2)
    machine.write("readme.yaml", blocks("README.md", "yaml")[0])
    shell("""echo '{"hook": "before_tool_call", "event": {"toolName": "pay"}}' | busmw check -c readme.yaml""", 3)


def test_getting_started_from_setup_to_down(machine, shell, claude):
    setup, edit, rash, approve, find, stop = blocks("docs/getting-started.md", "sh")
    assert "a probe went to policy/" in shell(f"{setup.strip()} --yes --port 0")
    shell(edit)
    until(lambda: "releases" in shell("busmw plugins list"), "the edit to take effect")
    assert "force" in json.loads(shell(rash, 2))["reason"]
    ask, listing, resolve = approve.splitlines()
    approval = json.loads(shell(ask, 3))["approval"]["id"]
    assert approval in shell(listing)
    shell(resolve.replace("ID", approval))
    assert all("allow-once" in shell(line.replace("ID", approval)) for line in find.splitlines())
    assert "stopped" in shell(f"set -e\n{stop}")


def test_the_plugin_guide(machine, shell):
    for code in blocks("docs/plugins.md", "python"):
        machine.write(code.partition("\n")[0].removeprefix("# "), code)
    shell("python -c 'import test_preflight as t; t.test_an_empty_search_is_blocked()'")
    machine.up()
    machine.spawn("bash", "-c", f"exec {blocks('docs/plugins.md', 'sh')[0]}").ready()
    machine.write("agent.py", blocks("docs/python.md", "python")[0])
    assert shell("python agent.py") == "Hello\n"
    shell("""echo '{"hook": "before_tool_call", "event": {"toolName": "web_search"}}' | busmw check""", 2)
    assert machine.json("log")[-1]["steps"][0]["handler"] == "no_empty_search"


def test_the_support_agents_cases_hold_and_its_guide_shows_its_policy(shell):
    assert "20 passed, 0 failed" in shell(f"cd {ROOT} && {blocks('docs/support-agent.md', 'sh')[0]}")
    policy = [line.strip() for line in (ROOT / "examples/support_agent/busmw.yaml").read_text().splitlines()]
    shown = [line.strip() for block in blocks("docs/support-agent.md", "yaml") for line in block.splitlines()]
    assert [line for line in shown if line not in policy] == []


def test_the_example_of_a_built_in_needs_only_its_file_and_its_listing(machine, shell):
    package = shutil.copytree(ROOT / "bus_middleware", machine.folder / "copy/bus_middleware")
    (package / "validators/loud.py").write_text(blocks("docs/contributing.md", "python")[0])
    listing = package / "validators/__init__.py"
    listing.write_text(listing.read_text().replace("BUILT_INS = (", 'BUILT_INS = ("loud", '))
    machine.write("loud.yaml", "validators: {calm: {use: loud, with: {field: text}}}")
    event = json.dumps({"hook": "before_tool_call", "event": tool_call("say", text="NO")})
    assert "calm: write text" in shell(f"echo '{event}' | PYTHONPATH=copy busmw check -c loud.yaml", 2)


def test_the_python_api_names_all_that_the_package_exports():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in bus_middleware.__all__ if not re.search(rf"\b{name}\b", page, re.I)] == []


def test_every_file_in_the_walk_through_the_code_exists():
    text = (ROOT / "docs/architecture.md").read_text().partition("## The packages")[0]
    paths = re.findall(r"`(\w+/[\w/.]*)`", text)
    assert paths
    assert [path for path in paths if not (ROOT / "bus_middleware" / path).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_its_heading():
    broken = []
    for page in PAGES:
        for link, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / link if link else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}#{anchor}")
    assert broken == []
