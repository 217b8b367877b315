"""A real OpenClaw gateway, set up by `busmw install`, judged by its effects. The last two tests stop things."""

import json
import re
import shutil
from contextlib import suppress
from functools import partial

import httpx
import pytest

from bus_middleware.transport.server import free_port
from tests import support
from tests.hosts.openclaw.outside import CHILD_TASK, USER, Outside
from tests.hosts.openclaw.support import HERE, LONG_MS, NODE_24, OPENCLAW, SECRET, isolated, noted, start_bus
from tests.hosts.support import ask, logged, pending
from tests.support import Machine, until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

TOKEN = "-".join(["gateway", "token", "for", "tests"])


class Gateway:
    def __init__(self, machine, outside):
        self.machine, self.outside, self.port = machine, outside, free_port()
        self.workspace = machine.folder / "workspace"
        self.workspace.mkdir()
        self.bus = start_bus(machine)
        machine.write("state/openclaw.json", f"// a comment\n{json.dumps(self._config(), indent=2)}")
        self._add_neighbour()
        assert machine.run("install", "openclaw", env=isolated(machine.folder)).returncode == 0
        self.process = self.start("gateway", "run")
        until(self._ready, "the gateway")

    def start(self, *arguments):
        variables = [f"{name}={value}" for name, value in isolated(self.machine.folder).items()]
        program = OPENCLAW / "node_modules/openclaw/openclaw.mjs"
        return self.machine.spawn("env", "-i", *variables, NODE_24, program, *arguments)

    def begin(self, *script, prompt="Go on."):
        """The user writes, and the model will answer by the script."""
        self.outside.script[:] = script
        self.outside.delivered.clear()
        self.outside.write_to_bot(prompt)

    def delivered(self, text):
        return until(lambda: next((each for each in self.outside.delivered if text in each), None), f"{text!r} in chat")

    def turn(self, *calls, prompt="Go on."):
        """Returns what the model was told of each call."""
        self.begin(*calls, "Finished.", prompt=prompt)
        self.delivered("Finished.")
        return self.told()[-len(calls) :]

    def told(self):
        return [str(message["content"]) for message in self.outside.prompts[-1] if message["role"] == "tool"]

    def read(self, name):
        return (self.workspace / name).read_text() if (self.workspace / name).exists() else None

    def _ready(self):
        assert self.process.popen.poll() is None, self.process.output
        with suppress(httpx.HTTPError):
            return httpx.get(f"http://127.0.0.1:{self.port}/readyz").is_success

    def _add_neighbour(self):
        manifest = {"id": "neighbour", "activation": {"onStartup": True}, "configSchema": {"type": "object"}}
        self.machine.write("neighbour/openclaw.plugin.json", json.dumps(manifest))
        shutil.copy(HERE / "neighbour.mjs", self.machine.folder / "neighbour/index.mjs")

    def _config(self):
        off, folder, url = {"enabled": False}, self.machine.folder, self.outside.url
        model = {"id": "script", "name": "script", "contextWindow": 500_000, "maxTokens": 1000}
        provider = {"api": "openai-completions", "baseUrl": f"{url}/v1", "apiKey": "none", "models": [model]}
        agent = {"model": {"primary": "outside/script"}, "workspace": str(self.workspace), "skipBootstrap": True}
        chat = {"apiRoot": url, "botToken": "1:none", "dmPolicy": "allowlist", "allowFrom": [str(USER["id"])]}
        listen = {"mode": "local", "bind": "loopback", "port": self.port}
        return {
            "gateway": listen | {"auth": {"mode": "token", "token": TOKEN}, "controlUi": off},
            "models": {"mode": "replace", "catalogRefresh": off, "providers": {"outside": provider}},
            "agents": {"defaults": agent | {"heartbeat": {"every": "0m"}}},
            "channels": {"telegram": chat | {"enabled": True}},
            "commands": {"ownerAllowFrom": [f"telegram:{USER['id']}"]},
            "plugins": {
                "allow": ["telegram", "neighbour"],
                "load": {"paths": [str(folder / "neighbour")]},
                "entries": {"busmw": {"config": {"timeoutMs": LONG_MS}}},
                "slots": {"memory": "none"},
            },
            "logging": {"file": str(folder / "openclaw.log")},
            "update": {"checkOnStart": False, "auto": off},
            "discovery": {"mdns": {"mode": "off"}},
            "telemetry": off,
        }


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with (
        Machine(tmp_path_factory.mktemp("gateway")) as machine,
        Outside() as outside,
        pytest.MonkeyPatch.context() as p,
    ):
        p.setattr(support, "PATIENCE_S", 120)  # a gateway is slow to start, and so is its first turn
        gateway = Gateway(machine.use(p), outside)
        yield gateway
        gateway.process.stop()
        outside.shutdown()


def write(path, content):
    return "write", {"path": path, "content": content}


def test_a_blocked_file_is_not_written_and_the_model_is_told_why(gateway):
    told = gateway.turn(write("bad.txt", "forbidden"), write("good.txt", "fine"))
    assert (gateway.read("bad.txt"), gateway.read("good.txt")) == (None, "fine")
    assert "that word is forbidden" in told[0]


def test_each_call_is_recorded_once_with_its_context(gateway):
    gateway.turn(write("once.txt", "once"))
    until(lambda: "once.txt" in str(logged("after_tool_call")))
    [record] = [record for record in logged("before_tool_call") if "once.txt" in str(record["event"]["params"])]
    assert (record["ctx"]["host"], record["ctx"]["cwd"]) == ("openclaw", str(gateway.workspace))
    assert record["ctx"]["workspaceDir"] == logged("before_prompt_build")[0]["ctx"]["workspaceDir"]
    assert record["ctx"]["workspaceDir"] == str(gateway.workspace)
    assert record["ctx"]["trace"]["traceId"]
    assert logged("gateway_start") and TOKEN not in str(ask("log", limit=5000))
    assert "Today is a freeze." in str(gateway.outside.prompts[-1])


def test_a_rewrite_lands_and_another_plugins_unchecked_one_does_not(gateway):
    gateway.turn(write("ours.txt", "a draft"), write("theirs.txt", "meddle"))
    assert (gateway.read("ours.txt"), gateway.read("theirs.txt")) == ("a final", "meddle")


def test_the_users_message_and_a_named_field_vouch_and_what_a_plugin_adds_does_not(gateway):
    names = ("typed", "vouched", "recalled")
    writes = [write(f"{name}.link", f"https://{name}.example") for name in names]
    gateway.turn(("exec", {"command": "printf https://vouched.example"}), *writes, prompt="Save typed.example, please.")
    assert "Recalled: " in str(gateway.outside.prompts)
    assert [name for name in names if gateway.read(f"{name}.link")] == ["typed", "vouched"]


def test_a_symlink_in_the_workspace_is_followed(gateway):
    (gateway.workspace / "private").mkdir()
    (gateway.workspace / "door").symlink_to("private")
    assert "is denied by" in gateway.turn(write("door/x.txt", "x"))[0]
    assert gateway.read("private/x.txt") is None
    assert "is denied by" in gateway.turn(write("detour", "x"))[0]
    assert gateway.read("private/detour") is None


def test_a_command_typed_in_pieces_is_refused_and_ordinary_keys_are_not(gateway):
    started = gateway.turn(("exec", {"command": "sh", "background": True, "pty": True}))[0]
    session = {"action": "send-keys", "sessionId": re.search(r"session ([\w-]+)", started)[1]}
    refused = session | {"literal": "tou", "hex": ["63", "68"], "keys": ["Space", "banned", "Enter"]}
    allowed = session | {"literal": "touch", "keys": ["Space", "typed", "Enter", "exit", "Enter"]}
    assert 'matches "touch banned"' in gateway.turn(("process", refused), ("process", allowed))[0]
    until(lambda: gateway.read("typed") is not None)
    assert gateway.read("banned") is None


def test_a_scheduled_command_is_judged_in_each_form(gateway):
    schedule = {"kind": "stream", "command": ["touch", "banned"]}
    forms = [{"schedule": schedule}, {"job": schedule}, {"job": {"data": {"schedule ": schedule}}}]
    calls = [("tool_call", {"id": "automations", "args": {"action": "add"} | form}) for form in forms]
    assert all('matches "touch banned"' in told for told in gateway.turn(*calls))


def test_a_spawned_session_keeps_its_parents_workspace(gateway):
    elsewhere = gateway.machine.folder / "elsewhere"
    elsewhere.mkdir()
    gateway.outside.child_script[:] = [write("child.txt", "x")]
    spawn = {"task": CHILD_TASK, "cwd": str(elsewhere), "context": "isolated", "expectsCompletionMessage": False}
    gateway.turn(("tool_call", {"id": "sessions_spawn", "args": spawn}))
    [record] = until(lambda: [each for each in logged("before_tool_call") if "child.txt" in str(each["event"])])
    assert (record["ctx"]["cwd"], record["ctx"]["workspaceDir"]) == (str(elsewhere), str(gateway.workspace))
    until(lambda: "child.txt" in str(logged("after_tool_call")))


@pytest.mark.parametrize("where", ["chat", "bus"])
@pytest.mark.parametrize("decision", ["allow-once", "deny"])
def test_an_approval_is_answered_in_either_place(gateway, where, decision):
    content = f"risky {where} {decision}"
    gateway.begin(write(content, content), "Finished.")
    prompt = re.search(r"plugin:[\da-f-]{36}", gateway.delivered("Risky"))[0]
    assert gateway.read(content) is None
    if where == "chat":
        gateway.outside.write_to_bot(f"/approve {prompt} {decision}")
    else:
        ask("resolve", id=pending(content)[0]["id"], decision=decision)
    gateway.delivered("Finished.")
    assert gateway.read(content) == (None if decision == "deny" else content)
    assert ("Denied by user" in gateway.told()[-1]) == (decision == "deny")
    noted(gateway.machine, "resolutions", [content, decision])


def test_a_call_with_named_approvers_shows_no_prompt_and_waits_for_one_of_them(gateway):
    token = ask("named-token", role="approver", name="ann", groups=["finance"])["token"]
    for decision in ("deny", "allow-once"):
        content = f"risky costly {decision}"
        gateway.begin(write(content, content), f"Finished {decision}.")
        ask("resolve", id=until(partial(pending, content))[0]["id"], decision=decision, approverToken=token)
        gateway.delivered(f"Finished {decision}.")
        assert gateway.read(content) == (None if decision == "deny" else content)
        assert ("denied by ann" in gateway.told()[-1]) == (decision == "deny")
        assert "/approve" not in str(gateway.outside.delivered)


def test_an_approval_that_allows_on_timeout_does(gateway):
    gateway.turn(write("mild.txt", "risky but mild"))
    assert gateway.read("mild.txt") == "risky but mild"


def test_a_secret_in_a_reply_is_redacted(gateway):
    gateway.begin(f"The key is {SECRET} today.")
    assert "[REDACTED]" in gateway.delivered("The key is")
    assert SECRET not in str(gateway.outside.delivered)


def test_a_tool_result_is_screened_once_and_before_the_model_reads_it(gateway):
    files = {"notes.txt": "classified plans", "keys.txt": f"key {SECRET}", "deed.txt": "countersign"}
    for name, text in files.items():
        (gateway.workspace / name).write_text(text)
    told = gateway.turn(*(("read", {"path": name}) for name in files))
    assert told == ["that result is withheld", "key [REDACTED]", "countersign\nSeen."]
    gateway.turn(write("next.txt", "next"))
    assert gateway.told()[-4:-1] == told
    assert "classified plans" not in str(gateway.outside.prompts)
    stored = [each for each in logged("tool_result_persist") if each["event"]["toolName"] == "read"]
    assert len(stored) == len(files)


def test_a_withheld_results_details_reach_neither_model_nor_transcript(gateway):
    (gateway.workspace / "plans.txt").write_text("classified blueprint")
    assert gateway.turn(("exec", {"command": "cat plans.txt"})) == ["that result is withheld"]
    assert "blueprint" not in str(gateway.outside.prompts)
    stored = [file.read_bytes() for file in (gateway.machine.folder / "state/agents").rglob("*") if file.is_file()]
    assert any(b"that result is withheld" in data for data in stored)
    assert not any(b"classified blueprint" in data for data in stored)


def test_a_refused_prompt_never_reaches_the_model(gateway):
    asked = len(gateway.outside.prompts)
    gateway.outside.write_to_bot("This is heresy")
    gateway.delivered("not that prompt")
    assert len(gateway.outside.prompts) == asked


def test_stopping_the_turn_cancels_the_handler(gateway):
    gateway.begin(write("stalled.txt", "stall"))
    noted(gateway.machine, "stalls", ["stall", "started"])
    gateway.outside.write_to_bot("/stop")
    noted(gateway.machine, "stalls", ["stall", "cancelled"])
    gateway.delivered("aborted")
    assert gateway.read("stalled.txt") is None


def test_a_call_with_no_model_is_guarded(gateway):
    def invoke(text):
        url, body = f"http://127.0.0.1:{gateway.port}/tools/invoke", {"tool": "sessions_list", "args": {"label": text}}
        return httpx.post(url, json=body, headers={"authorization": f"Bearer {TOKEN}"}, timeout=60).status_code

    assert (invoke("plain"), invoke(SECRET)) == (200, 403)


def test_the_guard_outlasts_a_reload(gateway):
    reload = gateway.start("plugins", "reload", "busmw")
    assert reload.popen.wait() == 0, reload.output
    assert "that word is forbidden" in gateway.turn(write("bad.txt", "forbidden"))[0]


def test_the_bus_took_every_event_and_saw_no_unguarded_tool(gateway):
    assert not re.findall(r".*busmw: .*|.*unknown typed hook.*", gateway.process.output)
    assert gateway.machine.run("doctor", env=isolated(gateway.machine.folder)).returncode == 0


def test_nothing_passes_with_the_bus_stopped(gateway):
    gateway.begin(write("held.txt", "stall held"), write("after.txt", "fine"), "Finished.")
    noted(gateway.machine, "stalls", ["stall held", "started"])
    gateway.bus.kill()
    until(lambda: not gateway.outside.script, "the model's last answer")
    assert all("Validator outage" in text for text in gateway.told()[-2:])
    assert (gateway.read("held.txt"), gateway.read("after.txt")) == (None, None)

    send = gateway.start("message", "send", "--channel", "telegram", "--target", USER["id"], "-m", "Hello", "--json")
    send.popen.wait()
    assert "cancelled_by_message_sending_hook" in send.output
    assert not [text for text in gateway.outside.delivered if "Hello" in text or "Finished" in text]


def test_a_run_with_no_gateway_is_guarded_in_the_agents_own_folder_and_exits(gateway):
    gateway.process.stop()
    gateway.machine.up()
    project, path = gateway.machine.folder / "project", gateway.machine.folder / "state/openclaw.json"
    (project / "private").mkdir(parents=True)
    (project / "side").symlink_to("private")
    path.write_text(path.read_text().replace('"skipBootstrap"', f'"cwd": "{project}", "skipBootstrap"'))
    gateway.machine.worker(HERE / "checks.py")
    gateway.outside.script[:] = [write("side/x.txt", "x"), write("local.txt", "a draft"), "Finished."]
    run = gateway.start("agent", "--local", "--session-id", "local", "-m", "Go on.")
    assert run.popen.wait() == 0, run.output
    assert not (project / "private/x.txt").exists()
    assert (project / "local.txt").read_text() == "a final"
