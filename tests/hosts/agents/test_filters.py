import json
import signal
import subprocess
import sys

import pytest

from tests.agents.drivers import SERVER
from tests.hosts.agents.test_command_hook import HOOK, WITHHELD
from tests.hosts.agents.test_standby import via_standby


@pytest.fixture(autouse=True)
def _in_use(bus, monkeypatch):
    bus.use(monkeypatch)


@pytest.fixture(params=["python", "standby"])
def shell(request, bus):
    def start(command):
        words = [HOOK, "claude-code"] if request.param == "python" else via_standby(bus.home)
        words += ["--filter", "shell", "--", "sh", "-c", command]
        return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    return start


def test_both_streams_are_redacted_and_the_input_and_exit_code_are_kept(shell):
    process = shell("cat; echo bad swordfish >&2; exit 3")
    assert (process.communicate(b"a swordfish"), process.returncode) == ((b"a ***", b"bad ***\n"), 3)


def test_output_that_no_handler_changes_keeps_every_byte(shell):
    program = "import sys; sys.stdout.buffer.write(bytes(range(256)))"
    assert shell(f"{sys.executable} -c '{program}'").communicate()[0] == bytes(range(256))


def test_a_line_is_shown_while_the_command_runs_and_a_word_is_never_split(shell):
    with shell("printf 'first\\nsword'; read -r _; echo fish") as process:
        assert process.stdout.readline() == b"first\n"
        assert process.communicate(b"\n")[0] == b"***\n"


def test_a_pem_block_is_screened_whole(shell):
    with shell("printf 'first\\n-----BEGIN X\\nbody\\n'; read -r _; echo '-----END X classified'") as process:
        assert process.stdout.readline() == b"first\n"
        assert process.communicate(b"\n")[0].decode() == f"{WITHHELD}\n"


def test_the_filter_ends_with_its_command_and_what_that_left_running_is_still_redacted(shell):
    with shell("exec 3<&0; (read -r _ <&3; echo late swordfish) &") as process:
        assert process.wait(30) == 0
        assert process.communicate(b"\n")[0] == b"late ***\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_command(shell, number):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its children
    with shell("echo ready; exec sleep 60") as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == 128 + number


@pytest.mark.parametrize(("agent", "mark"), [("claude-code", "SANDBOX_RUNTIME"), ("codex", "CODEX_SANDBOX")])
def test_with_no_bus_output_is_withheld_except_in_a_sandbox(tmp_path, monkeypatch, agent, mark):
    words = [HOOK, agent, "--home", str(tmp_path), "--filter", "shell", "--", "echo", "swordfish"]
    assert (printed := subprocess.check_output(words)).startswith(b"Validator outage") and b"swordfish" not in printed
    monkeypatch.setenv(mark, "1")
    assert subprocess.check_output(words) == b"swordfish\n"


def test_an_inline_shell_is_judged_first_and_is_not_run_with_no_bus(tmp_path):
    def run(line, *options):
        words = [HOOK, "opencode", *options, "--filter", "inline", "--", "sh", "-c", line]
        return subprocess.run(words, capture_output=True, text=True, cwd=tmp_path).stdout

    assert run("echo sword''fish") == "***\n"
    assert "was not run: Validator outage" in run("touch made", "--home", str(tmp_path))
    assert not (tmp_path / "made").exists()


def replies(agent, tmp_path, *options):
    (tmp_path / "a").write_text("a swordfish")
    calls = [{"name": tool, "arguments": {"path": str(tmp_path / "a")}} for tool in ("show", "fail", "crash")]
    lines = [json.dumps({"id": number, "method": "tools/call", "params": call}) for number, call in enumerate(calls)]
    words = [HOOK, agent, *options, "--filter", "server", "--", SERVER["command"], *SERVER["args"]]
    return subprocess.check_output(words, input="\n".join(lines) + "\n", text=True).splitlines()


@pytest.mark.parametrize(("agent", "redacted"), [("claude-code", [False, True, True]), ("codex", [True, True, True])])
def test_a_servers_errors_are_redacted_and_its_successes_too_where_no_hook_can(tmp_path, agent, redacted):
    assert ["a ***" in line for line in replies(agent, tmp_path)] == redacted


def test_with_no_bus_a_servers_errors_are_withheld(tmp_path):
    errors = replies("codex", tmp_path, "--home", str(tmp_path))[1:]
    assert ["outage" in line and "swordfish" not in line for line in errors] == [True, True]
