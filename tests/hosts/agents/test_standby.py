import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from bus_middleware.hosts.agents.standby import SILENCE_S
from bus_middleware.hosts.agents.wiring import FRONT, HAS_STANDBY, START
from tests.cli.test_up import children
from tests.hosts.agents.test_command_hook import call, denial
from tests.support import until

NO_PYTHON = "/no/such/python"
NOT_TAKEN = 127


def via_standby(home, python=START[0]):
    """The command, once a slot is free. With NO_PYTHON, only the standby can answer."""
    if not HAS_STANDBY:
        pytest.skip("there is a standby only on Linux")
    until(lambda: any("claimed" not in names for _, names in slots(home)), "a free slot")
    return [*FRONT, python, *START[1:], "claude-code", "--home", str(home)]


def slots(home):
    return [(path, names) for path, _, names in os.walk(home / "standby") if names and "/standby/." not in path]


def taken(home, *words, text="", **options):
    """Tries again, since on a loaded machine the standby may be too late."""

    def attempt():
        command = [*via_standby(home, NO_PYTHON), *words]
        done = subprocess.run(command, input=text, capture_output=True, text=True, **options)
        return done.returncode != NOT_TAKEN and done

    return until(attempt, "the standby to take a call")


@contextmanager
def standing_by(bus, home):
    """A standby for the same bus in another home, to be stopped or killed."""
    shutil.copy(bus.home / "host.json", home)
    with subprocess.Popen([*START, "--standby", str(home)], stdout=subprocess.DEVNULL) as standby:
        try:
            via_standby(home)
            yield standby
        finally:
            standby.kill()


@pytest.fixture
def own(bus, tmp_path):
    with standing_by(bus, tmp_path) as standby:
        yield standby


def test_the_standby_gives_the_hooks_answers_and_exit_codes(bus):
    assert taken(bus.home, text=call("claude-code", "你好")).stdout == "{}\n"
    assert denial("claude-code", json.loads(taken(bus.home, text=call("claude-code", "forbidden")).stdout))
    assert "final" + "é" * 99_999 in str(json.loads(taken(bus.home, text=call("", "draft" + "é" * 99_999)).stdout))
    broken = taken(bus.home, text="[]")
    assert (broken.returncode, broken.stdout) == (2, "") and "not a JSON object" in broken.stderr


def test_it_takes_on_each_callers_folder_and_variables(bus, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "link").symlink_to("private")
    text = call("claude-code", "", tool_name="Read", tool_input={"file_path": "link/a"}, cwd=None)
    for options in ({"cwd": tmp_path, "env": {}}, {"cwd": "/", "env": {"CLAUDE_PROJECT_DIR": str(tmp_path)}}):
        assert "private" in denial("claude-code", json.loads(taken(bus.home, text=text, **options).stdout))
    assert taken(bus.home, text=text, cwd="/", env={}).stdout == "{}\n"


def test_a_filtered_command_keeps_its_variables_and_descriptors(bus, tmp_path):
    env = {"code": "1", "signal": "2", "BASH_FUNC_kept%%": "() { echo swordfish; }", "POSIXLY_CORRECT": "1"}
    with (tmp_path / "extra").open("w") as extra:
        line = f"kept; echo $code$signal >&{extra.fileno()}"
        done = taken(bus.home, "--filter", "shell", "--", "bash", "-c", line, env=env, pass_fds=[extra.fileno()])
    assert (done.stdout, (tmp_path / "extra").read_text()) == ("***\n", "12\n")


@pytest.mark.parametrize("by_standby", [True, False])
def test_exported_shell_options_reach_the_command_as_they_were(bus, tmp_path, by_standby):
    env = {"SHELLOPTS": "pipefail", "BASHOPTS": "nullglob"}
    words = ["--filter", "shell", "--", "printenv", *env]
    if by_standby:
        printed = taken(bus.home, *words, env=env).stdout
    else:
        shutil.copy(bus.home / "host.json", tmp_path)
        printed = subprocess.check_output([*via_standby(bus.home)[:-1], tmp_path, *words], env=env, text=True)
    assert printed == "pipefail\nnullglob\n"


def test_callers_at_once_each_get_their_own_answer(bus):
    command, pipe = via_standby(bus.home), subprocess.PIPE
    hooks = [subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) for _ in range(6)]
    for number, hook in enumerate(hooks):
        assert f"final {number}" in hook.communicate(call("claude-code", f"draft {number}"))[0]


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.restarts)])
def test_with_a_dead_or_frozen_standby_the_hook_runs_by_itself(own, tmp_path, number):
    command, [fork] = via_standby(tmp_path), until(lambda: children(own.pid))
    for pid in (own.pid, fork):
        with suppress(ProcessLookupError):
            os.kill(pid, number)
    try:
        printed = subprocess.check_output(command, input=call("claude-code", "forbidden"), text=True)
    finally:
        if number == signal.SIGSTOP:
            os.kill(fork, signal.SIGKILL)
    assert denial("claude-code", json.loads(printed)) == "that word is forbidden"


def held(home, text, has_arrived, *options):
    """A hook that the standby has taken, and that has no answer yet."""

    def attempt():
        words, pipe = [*via_standby(home, NO_PYTHON), *options], subprocess.PIPE
        hook = subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True)
        with suppress(BrokenPipeError), hook.stdin:
            hook.stdin.write(text)
        until(lambda: has_arrived() or hook.poll() is not None)
        return has_arrived() and hook

    return until(attempt)


def stalled(home, *options):
    """A hook whose handler never answers, and the file that says how that is doing."""
    marker = home / "marker"
    return held(home, call("claude-code", f"stall {marker}"), marker.exists, *options), marker


def test_when_the_agent_kills_the_hook_the_handler_is_cancelled(own, tmp_path):
    hook, marker = stalled(tmp_path)
    with hook:
        hook.kill()
    until(lambda: marker.read_text() == "cancelled")


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.restarts)])
def test_a_call_is_refused_if_the_standby_dies_or_freezes_over_it(own, tmp_path, number):
    hook, _ = stalled(tmp_path)
    own.send_signal(signal.SIGSTOP)
    for pid in (victims := children(own.pid)):
        os.kill(pid, number)
    try:
        with hook:
            hook.wait(60)
            printed = hook.stdout.read()
    finally:
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    assert (hook.returncode, printed) == (2, "") or denial("claude-code", json.loads(printed))


def filtered(home, line):
    """A command that the standby has taken."""

    def attempt():
        words = [*via_standby(home, NO_PYTHON), "--filter", "shell", "--", "sh", "-c", f"echo first; read -r _; {line}"]
        command = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return command.stdout.readline() == b"first\n" and command

    return until(attempt)


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.restarts)])
def test_a_command_whose_filter_dies_or_freezes_is_said_to_be_cut_short(own, tmp_path, number):
    with filtered(tmp_path, "exec yes") as command:
        for pid in children(own.pid):
            if Path(f"/proc/{pid}/fd/1").samefile(f"/proc/{command.pid}/fd/1"):
                os.kill(pid, number)
        assert b"the command was cut short" in command.communicate(b"\n", 60)[0]


@pytest.mark.restarts
def test_a_quiet_command_and_a_slow_verdict_outlast_the_wait_for_a_pulse(own, tmp_path):
    hook, _ = stalled(tmp_path, "--timeout", str(SILENCE_S + 10))
    with hook, filtered(tmp_path, f"sleep {SILENCE_S + 2}; echo swordfish") as command:
        assert command.communicate(b"\n")[0] == b"***\n"
        assert denial("claude-code", json.loads(hook.stdout.read()))


def test_a_filtered_command_outlives_the_standby_and_is_still_redacted(own, tmp_path):
    words = [*via_standby(tmp_path), "--filter", "shell", "--", "sh", "-c", "echo first; read -r _; echo swordfish"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as command:
        assert command.stdout.readline() == b"first\n"
        own.kill()
        own.wait()
        assert command.communicate(b"\n")[0] == b"***\n"


def test_a_caller_that_sees_other_files_is_not_taken(bus):
    apart = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*apart, "true"]).returncode:
        pytest.skip("this user may not make a mount namespace")
    command = [*apart, *via_standby(bus.home, NO_PYTHON)]
    assert subprocess.run(command, input=call("claude-code", "hello"), text=True).returncode == NOT_TAKEN
