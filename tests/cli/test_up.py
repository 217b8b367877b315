import json
import os
import signal
import stat
import subprocess
from pathlib import Path

from tests.support import tool_call, until

POLICY = "validators: {dates: {use: timestamp, with: {fields: [date]}}}"
WRONG_YEAR = json.dumps({"hook": "before_tool_call", "event": tool_call(date="2020-01-02")})


def children(pid):
    listed = subprocess.run(["ps", "-Aww", "-o", "pid=,ppid=,args="], capture_output=True, text=True, check=True).stdout
    rows = (line.split(maxsplit=2) for line in listed.splitlines())
    return {int(child): command for child, parent, command in rows if int(parent) == pid}


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_up_restarts_its_children_and_leaves_none_behind_when_killed(machine):
    up = machine.up(POLICY)
    assert stat.S_IMODE(machine.home.stat().st_mode) == 0o700
    second = machine.run("up", "--port", "0")
    assert second.returncode == 1 and "another `busmw up`" in second.stderr

    for name in ("nats-server", "worker"):
        victim = next(pid for pid, command in children(up.pid).items() if name in command)
        os.kill(victim, signal.SIGKILL)
        until(lambda: "dates: date is" in machine.run("check", input=WRONG_YEAR).stdout, f"a new {name}")

    family = children(up.pid)
    up.kill()
    until(lambda: not any(map(alive, family)), "the children to end")


def test_up_stops_cleanly(machine):
    up = machine.up(POLICY)
    family = children(up.pid)
    assert up.stop() == 0
    assert not any(map(alive, family))
    assert "Traceback" not in up.output


def test_up_with_a_missing_script_says_so_in_one_line(machine):
    machine.write("busmw.yaml", "toolValidationHooks: {write: {before: ./gone.js}}")
    done = machine.run("up", "--port", "0")
    assert (done.returncode, done.stdout) == (1, "")
    assert len(done.stderr.splitlines()) == 1 and "gone.js" in done.stderr


def test_several_replicas_start_with_one_command(machine):
    machine.up()
    puppets = Path(__file__).parents[1] / "coordinator" / "puppets.py"
    machine.start("worker", puppets, "--replicas", "2", env={"PUPPET": "a"}).ready()
    assert [(plugin["name"], plugin["replicas"]) for plugin in machine.json("plugins")] == [("a", 2)]
