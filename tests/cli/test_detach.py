import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bus_middleware.runtime.detached import running_pid
from bus_middleware.runtime.output_file import MAX_BYTES
from bus_middleware.runtime.presence import is_gone
from tests.cli.adapters import Host, hook
from tests.cli.test_up import alive, children
from tests.support import until

pytestmark = pytest.mark.restarts

POLICY = """
validators:
  commands: {use: shell}
  secrets: {use: secrets, with: {env: [DB_PASSWORD]}}
"""
PASSWORD = "correct-horse-battery"
GOOD, BAD = "ls", "git push --force"
each_adapter = pytest.mark.parametrize("adapter", ["hook", "guard", "mcp", "openclaw"])


@pytest.fixture
def laptop(machine):
    machine.write("busmw.yaml", POLICY)
    yield machine
    machine.run("down")


def detach(machine, *arguments, env=None):
    done = machine.run("up", "--detach", "--port", "0", *arguments, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def crash(machine):
    pid = running_pid(machine.home)
    family = [pid, *children(pid)]
    os.kill(pid, signal.SIGKILL)
    until(lambda: not any(map(alive, family)), "the bus to end")


def starts(machine):
    return (machine.home / "detached.log").read_text().count("starting at")


def is_policy_refusal(reason):
    return "force" in reason and "outage" not in reason


def http_port(machine):
    return int(json.loads((machine.home / "host.json").read_text())["url"].rpartition(":")[2])


@each_adapter
def test_an_adapter_starts_a_bus_that_is_gone_until_down(laptop, adapter):
    link = detach(laptop).splitlines()[1]
    crash(laptop)
    with Host(laptop, adapter) as host:
        assert host.call(GOOD) == ""
        crash(laptop)
        assert host.call(GOOD) == ""
        crash(laptop)
        assert is_policy_refusal(host.call(BAD))
        assert starts(laptop) == 4
        assert detach(laptop).splitlines()[:2] == [f"already running: enforcing {laptop.folder}/busmw.yaml", link]
        family = children(running_pid(laptop.home))
        assert laptop.run("down").returncode == 0
        assert not any(map(alive, family))
        assert "outage" in host.call(GOOD)
    assert (running_pid(laptop.home), starts(laptop)) == (None, 4)
    assert link.partition("#")[2] not in (laptop.home / "detached.log").read_text()


def test_racing_adapters_start_one_bus_and_each_gets_its_verdict(laptop):
    detach(laptop)
    crash(laptop)

    def call(adapter, command):
        with Host(laptop, adapter) as host:
            return host.call(command)

    adapters = ["hook"] * 24 + ["guard", "guard", "mcp", "mcp", "openclaw", "openclaw"]
    with ThreadPoolExecutor(len(adapters)) as pool:
        reasons = list(pool.map(call, adapters, [GOOD, BAD] * 15))
    assert set(reasons[::2]) == {""}
    assert all(map(is_policy_refusal, reasons[1::2]))
    assert starts(laptop) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_bus_has_nothing_of_the_agent_that_started_it(laptop):
    kept = {"FOR_A_SCRIPT": "kept", "OTEL_SERVICE_NAME": "bus", "BUSMW_TRACE_SLOW_MS": "200"}
    detach(laptop, "--env", "FOR_A_SCRIPT", env=kept | {"OTHER": "x"})
    crash(laptop)
    with laptop.write("agent/open.txt", "").open() as file:
        env = laptop.env | {"OF_THE_AGENT": "1", "OTEL_SERVICE_NAME": "agent"}
        assert hook(laptop, GOOD, env=env, cwd=laptop.folder / "agent", pass_fds=[file.fileno()]) == ""
    pid = running_pid(laptop.home)
    process = Path(f"/proc/{pid}")
    variables = dict(pair.split("=", 1) for pair in (process / "environ").read_text().split("\0") if pair)
    assert variables.items() >= kept.items()
    assert not variables.keys() & {"OF_THE_AGENT", "OTHER"}
    assert (process / "cwd").resolve() == laptop.folder
    assert "open.txt" not in [each.resolve().name for each in (process / "fd").iterdir()]
    assert os.getsid(pid) != os.getsid(0)


def test_a_named_secret_stays_guarded_after_a_restart_and_is_forgotten_by_down(laptop):
    assert "not guarded: DB_PASSWORD" in detach(laptop)
    assert "the values of DB_PASSWORD are in" in detach(laptop, env={"DB_PASSWORD": PASSWORD})
    settings = laptop.home / "detached.json"
    assert stat.S_IMODE(settings.stat().st_mode) == 0o600
    assert "already running" in detach(laptop)
    crash(laptop)
    assert "guarded environment variable" in hook(laptop, f"echo {PASSWORD}")
    laptop.run("down")
    assert not settings.exists()


@each_adapter
def test_a_broken_policy_is_refused_with_its_cause_and_not_tried_for_each_call(laptop, adapter):
    detach(laptop)
    with Host(laptop, adapter) as host:
        assert host.call(GOOD) == ""
        crash(laptop)
        laptop.write("busmw.yaml", "validators: {commands: {use: shel}}")
        for _ in range(5):
            assert "did you mean shell" in host.call(GOOD)
        assert starts(laptop) < 5
        (laptop.folder / "busmw.yaml").unlink()
        until(lambda: "busmw.yaml, is gone; put it back" in host.call(GOOD))
        laptop.write("busmw.yaml", POLICY)
        until(lambda: host.call(GOOD) == "")


def test_the_cause_of_a_failed_start_shows_no_secret(laptop):
    laptop.write("busmw.yaml", POLICY + "toolValidationHooks: {write: {before: ./check.py}}")
    laptop.write("check.py", "import os\nraise ValueError(os.environ['DB_PASSWORD'])")
    done = laptop.run("up", "--detach", "--port", "0", env={"DB_PASSWORD": PASSWORD})
    assert done.returncode == 1 and "ValueError" in done.stderr and PASSWORD not in done.stderr
    assert not (laptop.home / "detached.json").exists()


@pytest.mark.parametrize("adapter", ["hook", "openclaw"])
def test_a_moved_python_or_damaged_settings_are_named_with_a_remedy_that_works(laptop, adapter):
    detach(laptop)
    crash(laptop)
    settings = laptop.home / "detached.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"python": str(laptop.folder / "moved")}))
    with Host(laptop, adapter) as host:
        assert "moved, is gone; run `busmw up --detach` again" in host.call(GOOD)
        detach(laptop)
        assert host.call(GOOD) == ""
        crash(laptop)
        settings.write_text("{")
        assert "damaged; run `busmw down`" in host.call(GOOD)
    assert laptop.run("down").returncode == 0


@each_adapter
def test_a_program_that_took_our_ports_is_sent_nothing(laptop, adapter):
    detach(laptop)
    ports = http_port(laptop), json.loads((laptop.home / "bus.json").read_text())["port"]
    crash(laptop)
    with (
        socket.create_server(("127.0.0.1", ports[0])) as http,
        socket.create_server(("127.0.0.1", ports[1])) as nats,
        Host(laptop, adapter) as host,
    ):
        assert is_policy_refusal(host.call(BAD))
        assert http_port(laptop) != ports[0]
        for stranger in (http, nats):
            assert_no_visitor(stranger)


@pytest.mark.parametrize("adapter", ["hook", "openclaw"])
def test_after_down_the_old_port_is_sent_nothing(laptop, adapter):
    detach(laptop)
    port = http_port(laptop)
    laptop.run("down")
    with socket.create_server(("127.0.0.1", port)) as stranger, Host(laptop, adapter) as host:
        assert "busmw up" in host.call(GOOD)
        assert_no_visitor(stranger)


def assert_no_visitor(listener):
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_down_on_a_copy_of_the_home_signals_nobody(laptop):
    """The copy's files are as after a reboot: whatever they say of a process is about another's."""
    detach(laptop)
    copy = shutil.copytree(laptop.home, laptop.folder / "copy", ignore=shutil.ignore_patterns("*.pipe", "jetstream"))
    pid = running_pid(laptop.home)
    assert laptop.run("down", env={"BUSMW_HOME": str(copy)}).returncode == 0
    assert (hook(laptop, GOOD), running_pid(laptop.home)) == ("", pid)


@pytest.mark.parametrize("part", ["nats-server --config", "bus_middleware worker", "read -r"])
def test_the_bus_outlasts_the_kill_of_any_part_and_still_stops(laptop, part):
    detach(laptop)
    pid = running_pid(laptop.home)
    victim = next(child for child, command in children(pid).items() if part in command)
    os.kill(victim, signal.SIGKILL)
    assert hook(laptop, BAD)
    until(lambda: hook(laptop, GOOD) == "")
    assert running_pid(laptop.home) == pid
    family = [pid, *children(pid)]
    assert laptop.run("down").returncode == 0
    until(lambda: not any(map(alive, family)), "the bus to end")


def test_a_call_waits_while_the_worker_is_replaced_but_not_for_one_that_cannot_start(laptop):
    def kill_worker():
        family = children(running_pid(laptop.home))
        os.kill(next(pid for pid, command in family.items() if "bus_middleware worker" in command), signal.SIGKILL)
        until(lambda: is_gone(str(laptop.home)), "the bus to notice")

    detach(laptop)
    kill_worker()
    assert hook(laptop, GOOD) == ""
    laptop.write("busmw.yaml", "validators: [")
    kill_worker()
    assert "no live replica" in hook(laptop, GOOD)
    assert not is_gone(str(laptop.home))


def test_a_frozen_bus_refuses_and_can_be_replaced_or_stopped(laptop):
    detach(laptop)
    os.kill(frozen := running_pid(laptop.home), signal.SIGSTOP)
    assert "restart it with `busmw up --detach`" in hook(laptop, GOOD)
    assert detach(laptop).startswith("ready")
    assert hook(laptop, GOOD) == "" and not alive(frozen)
    os.kill(running_pid(laptop.home), signal.SIGSTOP)
    assert laptop.run("down").returncode == 0
    assert running_pid(laptop.home) is None


def test_a_plain_up_is_neither_replaced_nor_stopped_nor_started(laptop):
    up = laptop.up()
    for command in (["up", "--detach"], ["down"]):
        done = laptop.run(*command)
        assert done.returncode == 1 and "Ctrl-C" in done.stderr
    assert hook(laptop, GOOD) == ""
    up.stop()
    assert "outage" in hook(laptop, GOOD)
    assert running_pid(laptop.home) is None


def test_a_plain_up_can_stand_in_only_for_a_detached_bus_that_is_gone(laptop):
    detach(laptop)
    assert "stop it with `busmw down`" in laptop.run("up", "--port", "0").stderr
    crash(laptop)
    assert "busmw up --detach" in laptop.run("status").stderr
    up = laptop.up()
    assert (hook(laptop, GOOD), starts(laptop)) == ("", 1)
    up.stop()
    assert (hook(laptop, GOOD), starts(laptop)) == ("", 2)


def test_another_policy_does_not_replace_the_one_in_force_unasked(laptop):
    detach(laptop)
    done = laptop.run("up", "--detach", laptop.write("other.yaml", POLICY))
    assert done.returncode == 1 and "run `busmw down` first" in done.stderr


def test_the_output_stays_bounded(laptop):
    detach(laptop)
    output = laptop.home / "detached.log"
    with output.open("a") as file:
        file.write("x" * 3 * MAX_BYTES)
    until(lambda: output.stat().st_size < MAX_BYTES, "the file to be emptied")
    assert output.with_name("detached.log.1").stat().st_size == MAX_BYTES


def test_the_hook_loads_nothing_slow_while_a_detached_bus_is_up(laptop):
    detach(laptop)
    code = "import sys; from bus_middleware.hosts.agents.client import Client; Client(sys.argv[1]); print(*sys.modules)"
    env = laptop.env | {"PYTHONPATH": str(Path(__file__).parents[2])}
    loaded = subprocess.check_output([sys.executable, "-S", "-c", code, laptop.home], env=env, text=True).split()
    assert not {"re", "json", "typing", "enum", "socket", "fcntl"} & set(loaded)
