import os
import pty
import subprocess
from pathlib import Path

import pytest

from bus_middleware.runtime.detached import running_pid
from bus_middleware.transport.server import find_server
from tests.support import BUSMW

pytestmark = pytest.mark.restarts


@pytest.fixture
def newcomer(machine):
    """Has Claude Code and Gemini CLI, and no other agent."""
    for program in ("claude", "gemini"):
        machine.write(f"bin/{program}", "#!/bin/sh\n").chmod(0o755)
    (machine.folder / "bin/nats-server").symlink_to(find_server())
    path = f"{machine.folder / 'bin'}{os.pathsep}{Path(BUSMW).parent}"
    machine.env = {"BUSMW_HOME": str(machine.home), "HOME": str(machine.folder / "user"), "PATH": path}
    yield machine
    machine.run("down")


def wired(machine):
    return sorted(folder.name for folder in (machine.folder / "user").glob(".*"))


def test_setup_guards_the_agents_that_it_finds_and_is_safe_to_run_twice(newcomer):
    done = newcomer.run("setup", "--yes", "--port", "0")
    assert done.stdout.count("a probe went to policy/") == 2, done.stdout + done.stderr
    assert wired(newcomer) == [".claude", ".gemini"]
    policy, pid = newcomer.folder / "busmw.yaml", running_pid(newcomer.home)
    policy.write_text(edited := policy.read_text() + "# mine\n")
    again = newcomer.run("setup")
    assert again.returncode == done.returncode
    assert "wrote" not in again.stdout and again.stdout.count("already wired") == 2
    assert (policy.read_text(), running_pid(newcomer.home)) == (edited, pid)


def test_with_no_terminal_and_no_yes_nothing_is_wired(newcomer):
    done = newcomer.run("setup", "--port", "0", input="y\ny\n")
    assert done.returncode == 1 and "no terminal" in done.stdout and "nothing is guarded" in done.stdout
    assert wired(newcomer) == []


def test_at_a_terminal_each_agent_is_asked_about(newcomer):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\ny\n")
    subprocess.run([BUSMW, "setup", "--port", "0"], env=newcomer.env, cwd=newcomer.folder, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert wired(newcomer) == [".gemini"]


def test_one_agent_with_broken_settings_does_not_stop_the_others(newcomer):
    newcomer.write("user/.claude/settings.json", "{")
    done = newcomer.run("setup", "--yes", "--port", "0")
    assert done.returncode == 1 and "claude-code is not wired" in done.stdout
    assert wired(newcomer) == [".claude", ".gemini"]


def test_in_a_second_project_the_policy_in_force_stays(newcomer):
    newcomer.run("setup", "--port", "0")
    other = newcomer.write("other/busmw.yaml", "validators: {commands: {use: shell}}").parent
    said = subprocess.run([BUSMW, "setup", "--yes"], env=newcomer.env, cwd=other, capture_output=True, text=True).stdout
    assert f"enforcing {newcomer.folder}/busmw.yaml" in said and "busmw.yaml is not in force" in said


def test_a_plain_up_that_is_running_is_used(newcomer):
    newcomer.up("validators: {commands: {use: shell}}")
    assert "a probe went to policy/" in newcomer.run("setup", "--yes").stdout
    assert running_pid(newcomer.home) is None
