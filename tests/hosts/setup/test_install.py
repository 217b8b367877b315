import json
import subprocess
from pathlib import Path

import pytest

from bus_middleware.errors import BusError
from bus_middleware.hosts.setup import doctor
from bus_middleware.hosts.setup.hosts import find_installer
from tests.hosts.support import ask

FILES = {"claude-code": "claude/settings.json", "codex": "codex/hooks.json", "gemini": ".gemini/settings.json"}
THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo busmw-hook"}]}


@pytest.fixture(autouse=True)
def home(bus, user, monkeypatch, tmp_path):
    bus.use(monkeypatch)
    monkeypatch.chdir(tmp_path)
    for key, value in user.items():
        monkeypatch.setenv(key, value)
    return Path(user["HOME"])


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def apply(changes):
    for change in changes:
        change.apply()


def broken():
    return [
        f"{each.text}: {each.remedy}"
        for each in doctor.examine(lambda: ask("status"))
        if not each.ok and each.subject in FILES
    ]


@pytest.mark.parametrize("host", FILES)
def test_installing_keeps_what_is_there_can_be_repeated_and_can_be_undone(home, host):
    event = "BeforeTool" if host == "gemini" else "PreToolUse"
    before = json.dumps({"model": "é", "hooks": {event: [THEIRS]}}, indent=4)
    path = write(home / FILES[host], before)
    apply(find_installer(host).install())
    theirs, ours = json.loads(path.read_text())["hooks"][event]
    assert theirs == THEIRS
    assert ours["hooks"][0]["timeout"] == (600_000 if host == "gemini" else 600)
    assert find_installer(host).install() == []
    apply(find_installer(host).remove())
    assert path.read_text() == before


def test_the_command_has_a_dry_run_and_writes_through_a_symlink_keeping_comments_and_mode(bus, home, user):
    before = '{\n  "theme": "dark" // mine\n}\n'
    real = write(home / "dotfiles/gemini.json", before)
    real.chmod(0o640)
    (link := home / FILES["gemini"]).parent.mkdir()
    link.symlink_to(real)
    assert '+    "BeforeTool": [' in bus.run("install", "gemini", "--dry-run", env=user).stdout
    assert real.read_text() == before
    assert bus.run("install", "gemini", env=user).returncode == 0
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert "// mine" in real.read_text() and "busmw-hook" in real.read_text()
    bus.run("install", "gemini", "--remove", env=user)
    assert real.read_text() == before


def test_an_unknown_host_is_named():
    with pytest.raises(BusError, match="did you mean claude-code"):
        find_installer("claude")


def test_installing_again_follows_a_new_home_whatever_its_name(home, monkeypatch):
    apply(find_installer("codex").install())
    monkeypatch.setenv("BUSMW_HOME", str(home / "it's $HOME"))
    apply(find_installer("codex").install())
    [group] = json.loads((home / FILES["codex"]).read_text())["hooks"]["PreToolUse"]
    call = '{"hook_event_name": "PreToolUse", "tool_name": "a", "tool_input": {}}'
    assert "it's $HOME" in subprocess.check_output(group["hooks"][0]["command"], shell=True, input=call, text=True)


def test_a_hook_that_cannot_start_still_refuses(home):
    apply(find_installer("codex").install())
    command = json.loads((home / FILES["codex"]).read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    done = subprocess.run(f"{home}/gone{command}", shell=True, capture_output=True, text=True)
    assert done.returncode == 2 and "busmw doctor" in done.stderr


def test_doctor_follows_each_installed_host_to_a_worker(bus, home, user):
    write(home / "codex/config.toml", '[hooks.state."hooks.json:pre_tool_use:0:0"]\n')
    for host in FILES:
        apply(find_installer(host).install())
    diagnoses = [json.loads(line) for line in bus.run("doctor", "--json", env=user).stdout.splitlines()]
    assert [each["subject"] for each in diagnoses if each["ok"] and "and came back" in each["text"]] == list(FILES)
    assert broken() == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("/busmw-hook", "/gone/busmw-hook", "cannot be run: run `busmw install claude-code`"),
        ('"PreToolUse"', '"Other"', "PreToolUse in"),
        ('"hooks": [', '"matcher": "Bash", "hooks": [', "matcher"),
        ('"timeout": 600', '"timeout": 5', "timeout is shorter"),
        ("--home ", "--home /other", "uses the bus of /other"),
        ("--timeout 600", "--timeout 600 >/dev/null", "gave no verdict"),
        ('"hooks": {', '"disableAllHooks": true, "hooks": {', "disableAllHooks"),
        ('"hooks": {', '"hooks": {{', "not valid JSON"),
    ],
)
def test_doctor_says_how_to_mend_a_broken_link(home, old, new, said):
    apply(find_installer("claude-code").install())
    path = home / FILES["claude-code"]
    write(path, path.read_text().replace(old, new))
    assert said in "\n".join(broken())


def test_doctor_sees_hooks_that_are_switched_off(home):
    write(home / "codex/config.toml", "[features]\nhooks = false\n")
    write(home / FILES["gemini"], '{"hooksConfig": {"enabled": false}}')
    apply(find_installer("codex").install() + find_installer("gemini").install())
    assert ["turns hooks off" in diagnosis for diagnosis in broken()] == [True, True]


def test_doctor_fails_when_no_bus_runs(machine, user):
    done = machine.run("doctor", env=user)
    assert done.returncode == 1
    assert "busmw up" in done.stdout and "nothing is guarded" in done.stdout
