import asyncio
import json
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import pytest

from bus_middleware import connect_blocking
from bus_middleware.hosts.mcp.messages import MAX_BYTES
from tests.hosts.support import ask, logged, pending
from tests.support import BUSMW, until

HERE = Path(__file__).parent
SCRIPTED = [BUSMW, "mcp", "--agent", "notes", "--", sys.executable, str(HERE / "scripted_server.py")]
FILESYSTEM = HERE.parents[2] / ".tools/mcp/node_modules/.bin/mcp-server-filesystem"


class Wire(subprocess.Popen):
    def __init__(self, machine, *options, env=None, stderr=None):
        command = [*SCRIPTED[:2], *options, *([] if "--url" in options else SCRIPTED[2:])]
        super().__init__(command, env=machine.env | (env or {}), cwd=machine.folder, stdin=-1, stdout=-1, stderr=stderr)

    def send(self, message):
        self.stdin.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")
        self.stdin.flush()

    def read(self):
        return json.loads(self.stdout.readline())

    def ask(self, message):
        self.send(message)
        return self.read()


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(text, id=1, name="say"):
    return request("tools/call", id, name=name, arguments={"text": text})


def scripted(**reply):
    """In hex, so that no handler objects to the call itself."""
    return json.dumps(reply).encode().hex()


def answered_with(**reply):
    return request("tools/call", name="say", arguments={"reply": scripted(**reply)})


def blocks(text):
    return [{"type": "text", "text": text}]


@pytest.fixture(scope="module")
def wire(bus):
    with Wire(bus) as wire:
        yield wire


@pytest.fixture(autouse=True)
def _in_use(bus, monkeypatch):
    bus.use(monkeypatch)


@pytest.mark.parametrize("method", ["ping", "tools/call"])
def test_what_nobody_objects_to_reaches_the_server_byte_for_byte(wire, method):
    line = f'{{ "id":1, "method": "{method}", "params": {{"name": "é", "arguments": {{"n": 1.10}}}}}}'
    assert wire.ask(line.encode())["result"]["line"] == line + "\n"


def test_a_refusal_is_a_tool_error_and_a_rewrite_reaches_the_server(wire):
    assert wire.ask(call("forbidden"))["result"] == {"content": blocks("that word is forbidden"), "isError": True}
    assert json.loads(wire.ask(call("draft"))["result"]["line"]) == call("final")


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"content": blocks("ok"), "structuredContent": {"a": ["swordfish"]}}, {"structuredContent": {"a": ["***"]}}),
        (
            {"content": blocks("x" * 99_999), "structuredContent": {"a": "x" * 99_999}},
            {"content": blocks("(too long)"), "structuredContent": {"a": "(too long)"}},
        ),
    ],
    ids=["redacted", "shrunk"],
)
def test_structured_content_is_screened_with_the_text(wire, sent, received):
    assert wire.ask(answered_with(result=sent))["result"] == sent | received | {"isError": False}


def test_a_withheld_result_loses_its_structured_content(wire):
    result = wire.ask(answered_with(result={"content": blocks("classified"), "structuredContent": {"n": 1}}))["result"]
    assert result == {"content": blocks("that result is withheld"), "isError": True}


@pytest.mark.parametrize("depth", [100, 600])
def test_a_result_too_deep_to_check_is_answered_without_it(wire, depth):
    deep = json.loads("[" * depth + '"swordfish"' + "]" * depth)
    reply = wire.ask(answered_with(result={"content": [], "structuredContent": deep}))
    assert "deep" in str(reply) and "swordfish" not in str(reply)


def test_an_error_is_redacted_and_reported(wire):
    message = answered_with(error={"code": -1, "message": "bad swordfish"})
    message["params"]["name"] = "failing"
    assert wire.ask(message)["error"] == {"code": -1, "message": "bad ***"}
    [record] = logged("after_tool_call", tool="failing")
    assert (record["event"]["error"], record["ctx"]["host"], record["ctx"]["agentId"]) == ("bad ***", "mcp", "notes")


def test_the_result_of_a_task_is_screened_when_it_is_fetched(wire):
    wire.ask(answered_with(result={"task": {"taskId": "t"}}))
    fetch = request("tasks/result", taskId="t", reply=scripted(result={"content": blocks("swordfish")}))
    assert wire.ask(fetch)["result"]["content"] == blocks("***")


def as_blob(text, encoding="utf-8"):
    return {"type": "resource", "resource": {"uri": "file:///a", "blob": b64encode(text.encode(encoding)).decode()}}


def task(**fields):
    return {"taskId": "older", "status": "failed", "ttl": 5} | fields


HIDING_PLACES = {
    "meta": lambda text: {"result": {"content": [], "_meta": {"a.example/debug": text}}},
    "legacy": lambda text: {"result": {"toolResult": {"rows": [text]}}},
    "unknown field": lambda text: {"result": {"debug": text}},
    "status and key": lambda text: {"result": {"content": [], "structuredContent": {"status": text, text: 1}}},
    "resource": lambda text: {"result": {"content": [{"type": "resource", "resource": {"uri": "a:b", "text": text}}]}},
    "link": lambda text: {"result": {"content": [{"type": "resource_link", "uri": "a:b", "name": text}]}},
    "blob": lambda text: {"result": {"content": [as_blob(text)], "structuredContent": {"content": [as_blob(text)]}}},
    "error": lambda text: {"error": {"code": 1, "message": "no", "data": [text], "stack": text}},
    "new task": lambda text: {"result": {"task": task(statusMessage=text), "_meta": {"said": text}}},
    "failed task": lambda text: {"result": task(statusMessage=text, error={"code": 1, "message": text})},
    "finished task": lambda text: {"result": task(status="completed", result={"content": blocks(text)})},
    "tasks": lambda text: {"result": {"tasks": [task(), task(statusMessage=text)], "nextCursor": "2"}},
}


@pytest.mark.parametrize("method", ["tools/call", "tasks/get", "tasks/result", "tasks/list", "tasks/cancel"])
@pytest.mark.parametrize("place", HIDING_PLACES)
def test_every_part_of_an_answer_is_redacted_or_withheld(wire, method, place):
    def answer(text):
        reply = wire.ask(request(method, name="say", arguments={"reply": scripted(**HIDING_PLACES[place](text))}))
        return json.dumps({key: reply[key] for key in reply.keys() - {"jsonrpc", "id"}})

    assert json.loads(answer("a herring")) == HIDING_PLACES[place]("a herring")
    redacted = json.loads(answer("a swordfish").replace(', "isError": false', ""))
    expected = HIDING_PLACES[place]("a ***")
    assert redacted in (expected, {"result": expected.get("result", {}) | {"content": []}})
    withheld = answer("a classified")
    assert "that result is withheld" in withheld and "classified" not in withheld and "blob" not in withheld


def test_a_blob_is_read_as_text_in_other_encodings_too(wire):
    for encoding in ("utf-16", "latin-1"):
        reply = wire.ask(answered_with(result={"content": [as_blob("un café classified", encoding)]}))
        assert reply["result"]["content"] == blocks("that result is withheld")


def test_a_withheld_result_keeps_what_the_protocol_needs(wire):
    needed = {"resultType": "complete", "_meta": {"io.modelcontextprotocol/related-task": {"taskId": "t"}}}
    result = wire.ask(answered_with(result=needed | {"content": blocks("classified"), "count": 7}))["result"]
    assert result == needed | {"content": blocks("that result is withheld"), "isError": True}


def test_a_tasks_status_notification_is_screened(wire):
    notice = {"method": "notifications/tasks/status", "params": task(statusMessage="a swordfish")}
    assert wire.ask(request("ping", reply=scripted(**notice)))["params"] == task(statusMessage="a ***")


READINGS = {
    "resources/read": lambda text: {
        "contents": [{"uri": "a:b", "text": text}, as_blob(text)["resource"]],
        "_meta": {"said": text},
        "ttlMs": 0,
        "cacheScope": "private",
    },
    "prompts/get": lambda text: {
        "description": text,
        "messages": [{"role": "assistant", "content": blocks(text)[0]}, {"role": "user", "content": as_blob(text)}],
    },
}


@pytest.mark.parametrize("method", [*READINGS, "ping"])
@pytest.mark.parametrize("shape", READINGS.values(), ids=READINGS)
def test_resources_and_prompts_are_screened_and_keep_their_shape(wire, method, shape):
    def answer(text):
        return wire.ask(request(method, reply=scripted(result=shape(text))))

    assert answer("a herring")["result"] == shape("a herring")
    assert answer("a swordfish")["result"] == shape("a ***")
    withheld = {"code": -32603, "message": "that result is withheld"}
    assert answer("a classified") == {"jsonrpc": "2.0", "id": 1, "error": withheld}
    shrunk = str(answer("x" * 6000)["result"])
    assert "(too long)" in shrunk and "xxx" not in shrunk


@pytest.mark.parametrize("method", READINGS)
def test_the_error_of_a_resource_or_a_prompt_is_screened(wire, method):
    reply = wire.ask(request(method, reply=scripted(error={"code": 1, "message": "a swordfish"})))
    assert reply["error"]["message"] == "a ***"


@pytest.mark.parametrize("message", [{"role": "swordfish", "content": {}}, {"content": "swordfish"}, "swordfish"])
def test_a_malformed_prompt_is_screened(wire, message):
    assert "swordfish" not in str(wire.ask(request("prompts/get", reply=scripted(result={"messages": [message]}))))


def test_the_proxy_answers_for_the_task_of_a_refused_call(wire):
    created = wire.ask(request("tools/call", name="say", arguments={"text": "forbidden"}, task={}))["result"]["task"]
    assert wire.ask(request("tasks/get", taskId=created["taskId"]))["result"] == created
    result = wire.ask(request("tasks/result", taskId=created["taskId"]))["result"]
    assert (result["content"], result["isError"]) == (blocks("that word is forbidden"), True)
    assert wire.ask(request("tasks/cancel", taskId=created["taskId"]))["error"]["code"] == -32602


@pytest.mark.parametrize(
    ("field", "sent", "received"),
    [
        ({"format": "email"}, "swordfish@swordfish.example", "redacted@redacted.invalid"),
        ({"anyOf": [{"type": "string", "format": "uri"}, {"type": "null"}]}, "swordfish:a", "redacted:redacted"),
        ({"type": "string"}, "a [swordfish]", "a [***]"),
        ({"$ref": "absent.json"}, "swordfish", "***"),
        ({"enum": ["swordfish"]}, "swordfish", None),
    ],
)
def test_a_redacted_result_fits_its_schema_or_becomes_text(wire, field, sent, received):
    tool = {"name": "say", "outputSchema": {"properties": {"a": {"items": field}}}}
    wire.ask(request("tools/list", reply=scripted(result={"tools": [tool]})))
    result = wire.ask(answered_with(result={"content": [], "structuredContent": {"a": [sent]}}))["result"]
    wire.ask(request("tools/list", reply=scripted(result={"tools": [{"name": "say"}]})))
    if received:
        assert (result["structuredContent"], result["isError"]) == ({"a": [received]}, False)
    else:
        assert result["isError"] and "structuredContent" not in result and '["***"]' in result["content"][0]["text"]


def test_progress_rises_while_a_person_is_asked_and_stays_below_the_servers(wire):
    wire.send(request("tools/call", name="say", arguments={"text": "risky wait"}, _meta={"progressToken": 0}))
    first, second = wire.read()["params"], wire.read()["params"]
    assert first["progressToken"] == 0 and first["progress"] < second["progress"] < 0
    ask("resolve", id=until(lambda: pending("risky wait"))[0]["id"], decision="deny")
    assert until(lambda: wire.read().get("result"))["isError"]


def test_a_request_names_its_session_and_its_trace(wire):
    trace = f"00-{'1' * 32}-{'2' * 16}-01"
    wire.ask(request("tools/call", name="traced", _meta={"busmw/sessionKey": "chat-7", "traceparent": trace}))
    for hook in ("before_tool_call", "tool_result_persist", "after_tool_call"):
        [record] = logged(hook, session="chat-7")
        assert record["ctx"]["traceparent"] == trace
    assert wire.ask(request("tools/call", name="say", _meta={"busmw/sessionKey": 7}))["error"]["code"] == -32602


def test_a_rule_spans_a_local_tool_and_a_servers_and_the_operators_session_wins(machine, monkeypatch):
    machine.use(monkeypatch).up("validators: {tainted: {use: sequence, with: {after: [fetch], never: [say]}}}")
    with connect_blocking() as local:
        assert local.emit("before_tool_call", {"toolName": "fetch", "params": {}}, {"sessionKey": "chat"})

    def is_refused(wire, session):
        return "isError" in wire.ask(request("tools/call", name="say", _meta={"busmw/sessionKey": session}))["result"]

    with Wire(machine) as free, Wire(machine, "--session", "chat") as bound:
        assert [is_refused(free, "other"), is_refused(free, "chat"), is_refused(bound, "other")] == [False, True, True]


def test_a_warning_follows_a_result_an_error_and_a_tasks_result(machine):
    machine.up("validators: {odd: {use: rule, onError: warn, with: {deny: 'true', message: careful}}}")
    warning, done = "Warning: odd: careful", {"content": blocks("ok")}
    warned = {"content": blocks("ok") + blocks(warning)}
    with Wire(machine) as wire:
        assert wire.ask(answered_with(result=done))["result"] == warned
        assert wire.ask(answered_with(error={"code": 1, "message": "no"}))["error"]["message"] == f"no\n{warning}"
        assert wire.ask(answered_with(result={"task": task()}))["result"] == {"task": task()}
        assert wire.ask(request("tasks/result", taskId="older", reply=scripted(result=done)))["result"] == warned
        fetched = wire.ask(request("tasks/get", taskId="older", reply=scripted(result=task(result=done))))
        assert fetched["result"]["result"] == warned


def refusal_of(wire, path):
    result = wire.ask(request("tools/call", name="read_text_file", arguments={"path": str(path)}))["result"]
    return result["content"][0]["text"] if result.get("isError") else None


def test_without_a_root_only_plain_absolute_paths_pass(wire, tmp_path):
    assert "--root" in refusal_of(wire, "a.txt")
    assert "absolute path" in refusal_of(wire, "@/../a.txt")
    assert not refusal_of(wire, tmp_path / "a.txt")


def test_a_root_holds_until_the_client_gives_the_server_another(bus, tmp_path):
    with Wire(bus, "--root", tmp_path) as wire:
        assert "--root" in refusal_of(wire, "../a.txt")
        for folder, refused in ((tmp_path, False), (tmp_path.parent, True), (tmp_path, True)):
            wire.send({"jsonrpc": "2.0", "result": {"roots": [{"uri": folder.as_uri()}]}})
            assert bool(refusal_of(wire, "a.txt")) == refused


def test_a_root_that_is_no_folder_is_one_line(bus):
    done = bus.run("mcp", "--root", "absent", "--", "cat")
    assert (done.returncode, done.stderr) == (1, "busmw: --root: absent is not a folder\n")


def test_a_name_is_followed_to_a_link_that_differs_only_in_its_unicode_form(wire, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "cafe\u0301").symlink_to("private")
    assert "denied" in refusal_of(wire, tmp_path / "caf\xe9/a.txt")
    assert not refusal_of(wire, tmp_path / "th\xe9/a.txt")


def test_a_call_that_waits_for_a_person_holds_up_no_other(wire):
    wire.send(call("risky proxy", "slow"))
    assert wire.ask(call("again", "slow"))["error"]["code"] == -32600
    for number in range(50):
        wire.send(call(f"n{number}", number))
    replies = [wire.read() for _ in range(50)]
    assert {reply["id"] for reply in replies if f'"n{reply["id"]}"' in reply["result"]["line"]} == set(range(50))
    ask("resolve", id=until(lambda: pending("risky proxy"))[0]["id"], decision="allow-once")
    assert "risky proxy" in wire.read()["result"]["line"]


def test_cancelling_a_call_cancels_its_handler_and_it_never_runs(wire, tmp_path):
    marker = tmp_path / "marker"
    wire.send(call(f"stall {marker}"))
    until(marker.exists)
    wire.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
    until(lambda: marker.read_text() == "cancelled")
    assert wire.ask(request("ping", 2))["id"] == 2


def test_each_call_of_a_batch_is_decided_and_the_replies_are_one_batch(wire):
    replies = {
        reply["id"]: reply["result"] for reply in wire.ask([call("forbidden"), call("hi", 2), request("ping", 3)])
    }
    assert replies[1]["isError"] and "hi" in replies[2]["line"] and "ping" in replies[3]["line"]
    assert wire.ask([request("ping")])[0]["result"]["line"].startswith("[")


@pytest.mark.parametrize(
    "line",
    [
        b'{"id": 1, "method": "tools/call", "method": "ping"}',
        b'{"id": 1, "method": "ping", "Method": "tools/call"}',
        b'{"id": 1, "method": ["tools/call"]}',
        b'{"id": 1, "method": "tools/call", "params": {"name": "say", "arguments": {"n": NaN}}}',
        b'{"id": 1, "method": "tools/call", "params": {"name": "say", "arguments": "{}"}}',
        b'{"id": 1, "method": "tools/call", "params": {"name": "say", "Arguments": {}}}',
        b'{"id": 1, "method": "tools/call", "params": {"name": "\xff"}}',
        b'{"id": 1, "method": "ping"} {"id": 2, "method": "tools/call"}',
        b'{"id": 1, "method": "tools/call",',
        b"[" * 100_000,
    ],
    ids=range(10),
)
def test_a_line_that_the_server_might_read_otherwise_is_not_passed_on(wire, line):
    assert wire.ask(line)["error"]["message"].startswith("busmw: ")
    assert wire.ask(request("ping", 2))["id"] == 2


def test_a_carriage_return_cannot_split_a_line_in_the_server(wire):
    line = b'{"id": 1, "method": "ping", "x":\r' + json.dumps(call("forbidden", 2)).encode() + b"\r}"
    assert "\r" not in wire.ask(line)["result"]["line"]


def test_requests_from_a_file_are_all_answered_and_the_exit_code_is_the_servers(bus, tmp_path):
    (tmp_path / "in").write_text(json.dumps(call("hi")))
    with (tmp_path / "in").open() as requests:
        assert "hi" in subprocess.check_output(SCRIPTED, env=bus.env, stdin=requests, text=True)
    with Wire(bus) as wire:
        wire.send(request("exit"))
        assert wire.wait(30) == 7


def test_a_line_past_the_limit_ends_the_proxy_with_one_line(bus):
    done = bus.run("mcp", "--", "head", "-c", str(MAX_BYTES + 1), "/dev/zero", input="")
    assert (done.returncode, done.stderr) == (1, "busmw: a message is past the limit of 134,217,728 bytes\n")


def test_a_server_that_cannot_start_is_one_line(bus):
    done = bus.run("mcp", "--", "./no-such-server")
    assert (done.returncode, done.stderr) == (1, "busmw: cannot start ./no-such-server: No such file or directory\n")


def test_calls_are_refused_whenever_the_bus_is_down_and_pass_whenever_it_is_back(machine):
    with Wire(machine) as wire:
        assert wire.ask(request("ping"))["result"]
        for _ in range(2):
            assert "outage" in wire.ask(call("hi"))["result"]["content"][0]["text"]
            up = machine.up("validators: {keys: {use: secrets}}")
            until(lambda: "line" in wire.ask(call("hi"))["result"])
            up.stop()


def through_the_sdk(bus, command, talk, root=None, **options):
    from mcp import Client, StdioServerParameters, stdio_client

    async def session():
        words = ["mcp", *(["--root", root] if root else []), "--", *command]
        proxy = StdioServerParameters(command=BUSMW, args=list(map(str, words)), env=bus.env)
        async with Client(stdio_client(proxy, sys.__stderr__), **options) as client:
            await talk(client)

    asyncio.run(session())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_reads_refusals_and_redacted_results(bus, mode):
    async def talk(client):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["say"]
        refused = await client.call_tool("say", {"text": "forbidden"})
        assert refused.is_error and refused.content[0].text == "that word is forbidden"
        redacted = await client.call_tool("say", {"text": "swordfish"[::-1]})
        assert redacted.structured_content == json.loads(redacted.content[0].text) == {"said": "***"}

    through_the_sdk(bus, [sys.executable, HERE / "sdk_server.py"], talk, mode=mode)


@pytest.mark.slow
def test_the_published_filesystem_server_is_guarded(bus, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "innocent").symlink_to("private")
    (tmp_path / "key").write_text("the word is swordfish")

    async def talk(client):
        async def use(tool, name, **arguments):
            return await client.call_tool(tool, {"path": str(tmp_path / name), **arguments})

        assert "write_file" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await use("write_file", "innocent/a", content="x")).is_error
        assert not (tmp_path / "private/a").exists()
        await asyncio.gather(*(use("write_file", f"{number}", content=f"draft {number}") for number in range(20)))
        assert [(tmp_path / f"{number}").read_text() for number in range(20)] == [f"final {n}" for n in range(20)]
        read = await use("read_text_file", "key")
        assert read.content[0].text == read.structured_content["content"] == "the word is ***"
        media = await use("read_media_file", "key")
        assert media.content[0].resource.blob == as_blob("the word is ***")["resource"]["blob"]
        assert media.structured_content["content"][0]["resource"]["blob"] == media.content[0].resource.blob
        assert "ENOENT" in (await use("read_text_file", "absent")).content[0].text

    through_the_sdk(bus, [FILESYSTEM, tmp_path], talk)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("root", "allowed", "clients_root", "reads_relative_paths"),
    [
        (None, ["notes"], None, False),
        ("notes", ["notes"], None, True),
        ("notes", ["notes"], "notes", True),
        ("deep/other", ["deep/other", "notes"], None, True),
        ("deep/other", ["notes", "deep/other"], None, False),
        ("deep/other", ["deep/other"], "notes", False),
    ],
)
def test_no_relative_path_reaches_a_denied_folder_of_the_filesystem_server(
    machine, root, allowed, clients_root, reads_relative_paths
):
    from mcp.types import ListRootsResult, Root

    base = machine.folder.resolve()
    for name, text in {"notes/private/a.txt": "secret", "notes/b.txt": "fine", "deep/other/b.txt": "fine"}.items():
        machine.write(name, text)
    (base / "notes/cafe\u0301").symlink_to("private")
    machine.up(f"validators: {{files: {{use: paths, with: {{deny: [{base}/notes/private]}}}}}}")
    denied = ["private/a.txt", "../notes/private/a.txt", "@/../private/a.txt", "file:/../private/a.txt"]
    denied += ["caf\xe9/a.txt", f"{base}/notes/caf\xe9/a.txt"]

    async def list_roots(_):
        return ListRootsResult(roots=[Root(uri=(base / clients_root).as_uri())])

    async def talk(client):
        async def use(tool, **arguments):
            return (await client.call_tool(tool, arguments)).content[0].text

        while clients_root and clients_root not in (await use("list_allowed_directories")).replace(str(base), ""):
            pass
        assert [path for path in denied if await use("read_text_file", path=path) == "secret"] == []
        assert ("fine" if reads_relative_paths else "--root") in await use("read_text_file", path="b.txt")

    options = {"list_roots_callback": list_roots} if clients_root else {}
    command = [FILESYSTEM, *(base / name for name in allowed)]
    through_the_sdk(machine, command, talk, root and base / root, mode="legacy", **options)
