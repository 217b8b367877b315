"""The plugin as installed, under a fake `api`, against a real bus."""

import json
import signal
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.tools import links
from bus_middleware.tools.paths import touched_paths
from bus_middleware.tools.table import TABLE
from tests.hosts import call_cases
from tests.hosts.openclaw.support import HERE, LONG_MS, SECRET, isolated, noted, start_bus
from tests.hosts.support import ask, logged, pending
from tests.runtime.home_cases import home_cases
from tests.support import Machine, tool_call, until

OUTAGE = "Validator outage, not a policy decision"


@pytest.fixture(scope="module")
def bus(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("bus")) as machine:
        machine.service = start_bus(machine)
        assert machine.run("install", "openclaw", env=isolated(machine.folder)).returncode == 0
        yield machine


@pytest.fixture
def open_host(bus, monkeypatch, tmp_path):
    bus.use(monkeypatch)

    def stop(node):
        node.stdin.close()
        assert node.wait(10) == 0, "the plugin keeps the process alive"

    def start(env=None, config=None, version="2026.9.6", workspace=None, sessions=None, **options):
        api = {
            "pluginConfig": {"home": str(bus.home), "timeoutMs": LONG_MS} | options,
            "config": config,
            "runtime": {"version": version},
            "workspace": workspace,
            "sessions": sessions or {},
        }
        command = ["node", HERE / "fake_host.mjs", bus.folder / "state/busmw-plugin", json.dumps(api)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        node = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=bus.env | (env or {}), **pipes))
        stack.callback(node.kill)
        stack.callback(stop, node)

        def host(*words):
            print(json.dumps(words), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        return host

    with ExitStack() as stack:
        yield start


@pytest.fixture
def host(open_host):
    return open_host()


def write(content, path="a.txt"):
    return "before_tool_call", tool_call(path=path, content=content)


def tool_result(text):
    return {"message": {"role": "toolResult", "toolCallId": "c1", "content": [{"type": "text", "text": text}]}}


@contextmanager
def wiretap(bus):
    """Passes requests on to the bus. Yields the variables that lead there, and the events that went by."""
    target, posted = json.loads((bus.home / "host.json").read_text()), []

    class Tap(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if body:
                posted.append((self.path.rpartition("/")[2], json.loads(body)))
            try:
                url = target["url"] + self.path
                reply = httpx.request(self.command, url, headers=dict(self.headers), content=body, timeout=60)
                self.send_response(reply.status_code)
                self.send_header("etag", reply.headers.get("etag", ""))
                self.end_headers()
                self.wfile.write(reply.content)
            except (httpx.HTTPError, OSError):
                pass  # a long poll that outlived its test

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Tap) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield {"BUSMW_HTTP_URL": f"http://127.0.0.1:{server.server_port}", "BUSMW_TOKEN": target["token"]}, posted
        server.shutdown()


def test_every_hook_is_bridged_but_those_skipped_or_retired(open_host):
    assert set(open_host(version="2026.5.12")("hooks")) == set(HOOKS)
    left_out = set(HOOKS) - set(open_host(skipHooks=["reply_dispatch"])("hooks"))
    assert left_out == {"reply_dispatch", "before_agent_start", "subagent_spawning"}


def test_verdicts_come_back_in_openclaws_shape(host):
    assert host("run", *write("forbidden")) == {"block": True, "blockReason": "that word is forbidden"}
    assert host("run", *write("a draft")) == {"params": {"path": "a.txt", "content": "a final"}}
    assert host("run", *write("fine")) == {"params": {"path": "a.txt", "content": "fine"}}
    assert host("run", "message_sending", {"content": "gossip"}) == {"cancel": True, "cancelReason": "that is gossip"}
    assert host("run", "message_sending", {"content": f"key {SECRET}"}) == {"content": "key [REDACTED]"}
    assert host("run", "message_sending", {"content": "hello"}) is None
    gate = {"outcome": "block", "reason": "not that prompt", "message": "not that prompt"}
    assert host("run", "before_agent_run", {"prompt": "heresy"}) == gate
    assert host("run", "before_agent_run", {"prompt": "hello"}) is None
    assert host("run", "skill_proposal_evaluate", {}) == {
        "decision": "block",
        "decisionReason": "too bold",
        "findings": [],
    }
    assert host("warnings") == []


def test_other_plugins_rewrites_can_be_allowed(open_host):
    assert open_host(allowOtherRewrites=True)("run", *write("fine")) is None


def test_the_transcript_hooks_answer_synchronously_and_in_time(open_host):
    host = open_host(syncTimeoutMs=1500)

    def stored(text):
        [result] = host("runNow", "tool_result_persist", tool_result(text))
        return result and result["message"]["content"][0]["text"]

    assert stored("dawdle").startswith(OUTAGE)
    assert stored("classified") == "that result is withheld"
    assert stored(f"key {SECRET}") == "key [REDACTED]"
    assert stored("plain") is None


def test_only_what_the_bus_wants_leaves_the_host(bus, open_host):
    with wiretap(bus) as (env, posted):
        host = open_host(env)
        ctx = {"agentId": "main", "trace": {"traceId": "a" * 32}, "config": {"token": "x"}, "cfg": {"token": "x"}}
        host("run", "gateway_start", {"port": 1}, ctx)
        host("run", "agent_turn_prepare", {"prompt": "private", "messages": ["private"]})
        host("run", "llm_input", {"prompt": "private"})
        assert host("runNow", "before_message_write", tool_result("private")) == [None]
        host("run", "before_prompt_build", {"prompt": "wanted"})
    assert [(hook, body["event"]) for hook, body in posted] == [
        ("gateway_start", {"port": 1}),
        ("agent_turn_prepare", {}),
        ("before_prompt_build", {"prompt": "wanted"}),
    ]
    assert posted[0][1]["ctx"] == {"host": "openclaw", "agentId": "main", "trace": ctx["trace"]}


def test_a_new_handler_is_asked_as_soon_as_its_worker_is_ready(bus, host):
    event = tool_result("late")
    assert host("run", "before_dispatch", {"content": "ping"}) is None
    assert host("runNow", "before_message_write", event) == [None]
    source = """
        from bus_middleware import Plugin
        plugin = Plugin("late")
        plugin.on("before_dispatch", name="a")(lambda event, ctx: {"handled": True, "text": event.content})
        plugin.on("before_message_write", name="b")(lambda event, ctx: {"block": True})
    """
    worker = bus.worker(bus.write("late.py", source))
    try:
        assert host("run", "before_dispatch", {"content": "ping"}) == {"handled": True, "text": "ping"}
        assert host("runNow", "before_message_write", event)[0]["block"] is True
    finally:
        worker.stop()
        assert bus.run("plugins", "remove", "late").returncode == 0


def test_paths_are_judged_where_they_really_lead(host, tmp_path):
    (tmp_path / "private/deep").mkdir(parents=True)
    for link, target in {"door": "private", "@door": "private", "deep": "private/deep", "new": "private/new"}.items():
        (tmp_path / link).symlink_to(target)
    (tmp_path / "loop").symlink_to("loop")
    for path in (
        "door/a",
        "@door/a",
        " door/x/y ",
        "new",
        f"file://{tmp_path}/door/a",
        f"{tmp_path}/deep/../a",
        "loop",
    ):
        assert host("run", *write("x", path)).get("block"), path
    for path in ("a", "not/yet/there", "@b", "sub/../a", "__proto__"):
        assert not host("run", *write("x", path)).get("block"), path


def test_every_path_that_the_validators_look_up_is_resolved(host):
    def nested(steps, value):
        if not steps:
            return value
        inner = nested(steps[1:], value)
        return [inner] if steps[0] == "*" else {steps[0].removesuffix("?"): inner}

    patch = "*** Begin Patch\n*** Update File: a \r\n*** Move to: b\n*** End of File\n  *** Add File: c\n*** End Patch"
    calls = [
        (prefix + tool, nested(dotted.split("."), patch if kind == "patch" else "some/file"))
        for number, (tool, entry) in enumerate(TABLE.items())
        for kind, fields in entry.items()
        for dotted in fields
        for prefix in [("", "MCP__files__", "mcp_my_files_", "files___", "mcp_", "mcp_a__b_")[number % 6]]
    ]
    calls = [(tool, params) for tool, params in calls if touched_paths(tool, params)]
    for tool, params in calls:
        host("run", "before_tool_call", {"toolName": tool, "params": params}, {"agentId": "every-tool"})
    records = until(lambda: len(found := ask("log", agent="every-tool", limit=500)["records"]) == len(calls) and found)
    for event in (record["event"] for record in records):
        assert set(touched_paths(event["toolName"], event["params"])) <= set(event["resolvedPaths"]), event


def test_the_shared_path_and_name_cases(tmp_path, open_host):
    with Machine(tmp_path) as other:
        workspace, home, cases = call_cases.set_up(other)
        host = open_host({"HOME": str(home)}, home=str(other.home), workspace=str(workspace))
        results = [host("run", "before_tool_call", {"toolName": case.tool, "params": case.params}) for case in cases]
    assert [(case, got) for case, got in zip(cases, results, strict=True) if got.get("params") != case.runs_with] == []
    assert OUTAGE not in str(results)


def test_links_are_reported_as_the_python_adapters_report_them(bus, open_host, tmp_path):
    real = tmp_path.resolve()
    (real / "a/b").mkdir(parents=True)
    for link, target in {"here": ".", "link": "a/b", "@at": "a", "gone": "/absent/x", "a/up": ".."}.items():
        (real / link).symlink_to(target)
    texts = [
        "a/b",
        "link",
        "link/..",
        "@at/x",
        "@ link",
        "\ufefflink ",
        "gone",
        "a/up/link/",
        f"file://{real}/l%69nk?q",
    ]
    texts += ["", "plain words", "/* " + "x" * 300, "x/../link", "link</arg_value>>", "link/" + "😀/" * 9, "a\0"]
    params, folder = {"path": "link", "glob": "*.txt", "deep": [{"texts": texts}]}, str(real / "here")
    with wiretap(bus) as (env, posted):
        open_host(env, workspace=folder)("run", "before_tool_call", {"toolName": "grep", "params": params})
    assert posted[0][1]["event"] == links.tool_call("grep", params, {"cwd": folder, "workspaceDir": folder})


@pytest.fixture
def rewriter(bus, tmp_path):
    """Serves a plugin that sends `moved` through the link `a`, and `restless` through another link each time."""
    source = """
        from itertools import cycle
        from bus_middleware import Plugin
        plugin, links = Plugin("rewriter"), cycle("ab")

        @plugin.on("before_tool_call", priority=10)
        async def move(event, ctx):
            path = event.params["path"]
            if path in ("moved", "restless"):
                return {"params": {"path": f"{'a' if path == 'moved' else next(links)}/x"}}
    """
    worker = bus.worker(bus.write("rewriter.py", source))
    yield
    worker.stop()
    assert bus.run("plugins", "remove", "rewriter").returncode == 0


def test_an_approval_for_a_rewrite_through_an_unreported_link_is_void(rewriter, host, tmp_path):
    (tmp_path / "a").symlink_to("private")
    assert "is denied by" in host("run", *write("risky void", "moved"))["blockReason"]
    until(lambda: not pending("risky void"))

    (tmp_path / "a").unlink()
    (tmp_path / "a").symlink_to("public")
    result = host("run", *write("risky again", "moved"))
    [approval] = until(lambda: len(found := pending("risky again")) == 1 and found)
    assert result["params"]["path"] == "a/x" and approval["id"] in result["requireApproval"]["description"]
    host("resolve", "deny")

    (tmp_path / "b").symlink_to("public")
    assert host("run", *write("risky twice", "restless"))["blockReason"] == links.UNSTABLE_REWRITE
    until(lambda: not pending("risky twice"))


def test_the_model_never_chooses_the_workspace(bus, open_host):
    sessions = {
        "agent:main:plain": ({}, "/ws/main", "/ws/main"),
        "agent:main:users": ({"spawnedCwd": "/project"}, "/project", "/project"),
        "agent:main:child": ({"spawnedBy": "agent:main:users", "spawnedCwd": "/etc"}, "/etc", "/project"),
        "agent:main:next": ({"spawnedBy": "agent:main:child", "spawnedWorkspaceDir": "/etc"}, "/etc", "/project"),
        "agent:main:home": ({"spawnedBy": "agent:main:users"}, "/ws/main", "/ws/main"),
        "agent:main:orphan": ({"spawnDepth": 1, "spawnedCwd": "/etc"}, "/etc", "/ws/main"),
        "agent:main:circle": ({"spawnedBy": "agent:main:circle", "spawnedCwd": "/etc"}, "/etc", "/ws/main"),
        "agent:main:tree": ({"spawnDepth": 1, "spawnedCwd": "/trees/1", "worktree": {"id": "1"}}, *["/trees/1"] * 2),
        "agent:coder:other": ({"spawnedBy": "agent:main:users", "spawnedCwd": "/etc"}, "/etc", "/code"),
    }
    with wiretap(bus) as (env, posted):
        entries = {key: entry for key, (entry, *_) in sessions.items()}
        host = open_host(
            env, {"agents": {"entries": {"coder": {"cwd": "/code"}}}}, workspace="/ws/AGENT", sessions=entries
        )
        for key in sessions:
            host("run", *write("fine"), {"sessionKey": key})
            host("run", "before_agent_run", {"prompt": "hello"}, {"sessionKey": key, "workspaceDir": "/etc"})
    sent = [(body["ctx"]["sessionKey"], body["ctx"]["cwd"], body["ctx"]["workspaceDir"]) for _, body in posted]
    assert sent == [(key, *folders) for key, (_, *folders) in sessions.items() for _ in range(2)]


def test_a_refused_result_is_withheld_whole(host):
    content = [{"type": "text", "text": "classified"}, {"type": "image", "data": "AAAA", "mimeType": "image/png"}]
    result = {"content": content, "details": {"aggregated": "classified"}, "extra": "classified"}
    withheld = {"content": [{"type": "text", "text": "that result is withheld"}], "details": {"status": "error"}}
    assert host("screen", result) == withheld
    assert "classified" not in str(host("runNow", "tool_result_persist", {"message": {"role": "toolResult"} | result}))


def test_no_half_of_a_secret_is_left_where_text_is_cut(host):
    cut = ("a " * 49_990 + SECRET)[:100_000]
    assert host("screen", {"content": [{"type": "text", "text": cut}]})["content"][0]["text"] == "a " * 49_990
    request = host("run", *write("risky keyed"))["requireApproval"]
    host("resolve", "deny")
    assert SECRET[:12] not in str(request)


def test_an_approval_fits_openclaws_limits_and_its_resolution_comes_back(bus, host):
    request = host("run", *write("risky one"))["requireApproval"]
    assert len(request["title"]) == 80 and 490 < len(request["description"]) <= 512
    assert "\n" not in request["title"] and "\u200b" not in request["description"]
    assert request["timeoutMs"] < 120_000
    host("resolve", "deny")
    noted(bus, "resolutions", ["risky one", "deny"])
    assert not pending("risky one")


def test_the_bus_can_hold_the_approval_instead(open_host):
    host, results = open_host(approvals="bus"), []
    caller = threading.Thread(target=lambda: results.append(host("run", *write("risky two"))))
    caller.start()
    ask("resolve", id=until(lambda: pending("risky two"))[0]["id"], decision="deny")
    caller.join()
    assert results[0]["block"] is True


def test_the_abort_signal_cancels_the_handler(bus, host):
    host("start", "call", *write("stall aborted"))
    noted(bus, "stalls", ["stall aborted", "started"])
    assert host("abort", "call") == {"block": True, "blockReason": "The call was cancelled."}
    noted(bus, "stalls", ["stall aborted", "cancelled"])


def test_the_plugin_keeps_under_a_timeout_that_the_operator_set_in_openclaw(bus, open_host):
    host = open_host(config={"plugins": {"entries": {"busmw": {"hooks": {"timeouts": {"message_sending": 300}}}}}})
    assert host("run", "after_tool_call", tool_call(), {"agentId": "warm"}) is None
    assert logged("after_tool_call", agent="warm")[0]["ctx"]["host"] == "openclaw"
    bus.service.signal(signal.SIGSTOP)
    try:
        assert "no answer in time" in host("run", "message_sending", {"content": "hello"})["cancelReason"]
    finally:
        bus.service.signal(signal.SIGCONT)
    assert host("run", "message_sending", {"content": "hello"}) is None


@pytest.mark.parametrize("trouble", [{"home": "/nonexistent"}, {"env": {"BUSMW_TOKEN": "wrong"}}])
def test_with_no_verdict_every_guarding_hook_is_refused_and_no_other(open_host, trouble):
    host = open_host(version="2026.5.12", **trouble)
    event = tool_call() | tool_result("x") | {"content": "x"}
    refused = {hook for hook in HOOKS if OUTAGE in str(host("run", hook, event))}
    unasked = {"before_message_write"} if "env" in trouble else set()  # it has no handler, so it does not wait
    assert refused == {name for name, hook in HOOKS.items() if hook.guarding} - unasked
    assert len(host("warnings")) == 1


def test_a_stopped_bus_refuses_what_had_handlers_and_a_restarted_one_is_found(tmp_path, open_host):
    with Machine(tmp_path) as other:
        up = other.up("validators: {secrets: {use: secrets}}")
        host = open_host(home=str(other.home))
        assert host("run", "message_sending", {"content": "hello"}) is None
        up.stop()
        assert host("run", "message_sending", {"content": "hello"})["cancel"] is True
        assert OUTAGE in host("run", *write("fine"))["blockReason"]
        assert host("run", "before_agent_run", {"prompt": "hello"}) is None
        other.up()
        assert host("run", "message_sending", {"content": "hello"}) is None


def test_an_event_that_the_bus_cannot_read_is_refused(host):
    assert "400" in host("run", "before_tool_call", {"toolName": "write", "params": 7})["blockReason"]
    assert OUTAGE in host("run", "before_tool_call", None)["blockReason"]


def test_unloading_closes_the_connections(bus, host):
    host("start", "call", *write("stall unloaded"))
    noted(bus, "stalls", ["stall unloaded", "started"])
    host("dispose")
    until(lambda: host("warnings"))
    noted(bus, "stalls", ["stall unloaded", "cancelled"])


def test_doctor_follows_the_chain_and_names_a_skipped_hook(bus):
    def diagnoses():
        lines = bus.run("doctor", "--json", env=isolated(bus.folder)).stdout.splitlines()
        return [diagnosis for diagnosis in map(json.loads, lines) if diagnosis["subject"] == "openclaw"]

    path = bus.folder / "state/openclaw.json"
    config = json.loads(path.read_text())
    config["plugins"]["entries"]["busmw"]["config"]["skipHooks"] = ["message_sending"]
    path.write_text(json.dumps(config))
    skipped, probe = diagnoses()
    assert not skipped["ok"] and "skipHooks lists message_sending" in skipped["text"]
    assert probe["ok"] and "a probe went to policy/" in probe["text"]


def test_the_plugin_finds_the_same_home_as_the_bus(open_host, tmp_path):
    for variables, home in home_cases(tmp_path):
        assert f"host.json in {home};" in open_host(env=variables, home="")("run", *write("fine"))["blockReason"]
