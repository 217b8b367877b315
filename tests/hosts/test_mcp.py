import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from bus_middleware.hosts.mcp.stdio import MAX_LINE_BYTES
from tests.hosts.support import ask, logged, pending
from tests.support import BUSMW, until

HERE = Path(__file__).parent
SCRIPTED = [BUSMW, "mcp", "--agent", "notes", "--", sys.executable, str(HERE / "scripted_server.py")]
FILESYSTEM = HERE.parents[1] / ".tools/mcp/node_modules/.bin/mcp-server-filesystem"


class Wire(subprocess.Popen):
    def __init__(self, machine):
        super().__init__(SCRIPTED, env=machine.env, cwd=machine.folder, stdin=-1, stdout=-1)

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
    done = bus.run("mcp", "--", "head", "-c", str(MAX_LINE_BYTES + 1), "/dev/zero", input="")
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


def through_the_sdk(bus, command, talk, **options):
    from mcp import Client, StdioServerParameters, stdio_client

    async def session():
        proxy = StdioServerParameters(command=BUSMW, args=["mcp", "--", *map(str, command)], env=bus.env)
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
        assert "ENOENT" in (await use("read_text_file", "absent")).content[0].text

    through_the_sdk(bus, [FILESYSTEM, tmp_path], talk)
