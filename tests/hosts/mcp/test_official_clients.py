"""One scenario through each official client, to the official SDK's server, over both transports."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.hosts.support import ask, logged, pending
from tests.support import BUSMW, free_port, until

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
POLICY = HERE.parents[1] / "integrations/busmw.yaml"


@contextmanager
def python_client(mode, command, env, progress):
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, MCPError, StdioServerParameters, stdio_client
    from mcp.types import ElicitResult

    async def elicit(*_):
        return ElicitResult(action="accept", content={"text": "rent"})

    async def note(value, *_):
        progress.append(value)

    actions = {
        "call": lambda **params: client.call_tool(**params, progress_callback=note),
        "read": lambda uri: client.read_resource(uri),
        "prompt": lambda **params: client.get_prompt(**params),
    }

    def do(action, **params):
        try:
            return portal.call(lambda: actions[action](**params)).model_dump(by_alias=True, mode="json")
        except MCPError as error:
            return {"thrown": str(error)}

    proxy = stdio_client(StdioServerParameters(command=command[0], args=command[1:], env=env), sys.__stderr__)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(proxy, mode=mode, elicitation_callback=elicit)) as client,
    ):
        portal.call(client.list_tools)
        yield do


@contextmanager
def typescript_client(package, command, env, progress):
    def do(action, **params):
        print(json.dumps([action, params]), file=node.stdin, flush=True)
        while "progress" in (said := json.loads(node.stdout.readline())):
            progress.append(said["progress"]["progress"])
        return said["answer"]

    env = env | {"NODE_PATH": str(HERE.parents[2] / ".tools/mcp/node_modules")}
    words = ["node", HERE / "official_client.cjs", package, *command]
    with subprocess.Popen(words, env=env, stdin=-1, stdout=-1, text=True) as node:
        yield do


CLIENTS = {
    "python-2026": (python_client, "2026-07-28"),
    "python-2025": (python_client, "legacy"),
    "typescript-2026": (typescript_client, "client"),
    "typescript-2025": (typescript_client, "sdk"),
}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def text_of(result):
    return "\n".join(block["text"] for block in result["content"])


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("name", CLIENTS)
def test_the_scenario(machine, monkeypatch, name, transport):
    machine.use(monkeypatch)
    payments, progress = machine.write("payments", ""), []
    server = ["--", sys.executable, str(HERE / "desk_server.py"), str(payments)]
    if transport == "http":
        machine.spawn(*server[1:], port := free_port())
        until(lambda: is_listening(port), "the server")
        server = ["--url", f"http://127.0.0.1:{port}/mcp"]
    up = machine.start("up", POLICY, "--port", "0").ready()
    client, flavour = CLIENTS[name]
    command = [str(BUSMW), "mcp", "--session", "s", "--pin", str(machine.folder / "pins.json"), *server]

    with ThreadPoolExecutor() as threads, client(flavour, command, machine.env, progress) as do:

        def call(tool, **arguments):
            return do("call", name=tool, arguments=arguments)

        refused = call("pay", to="bo", amount=5000)
        assert refused["isError"] and "pay at most 1000 at a time" in text_of(refused)

        # The corrected call is rewritten, waits for a person, and is sent again with the server's question answered.
        paying = threads.submit(call, "pay", to="ann", amount=500)
        [approval] = until(lambda: pending("Ann Lee"), "a question")
        until(lambda: progress, "progress")
        assert payments.read_text() == ""
        ask("resolve", id=approval["id"], decision="allow-once")
        assert text_of(paying.result(60)) == "paid 500"

        warned = call("pay", to="bo", amount=13)
        assert not warned.get("isError") and text_of(warned) == "paid 13\nWarning: odd: that is unlucky"
        assert "two-a-session" in text_of(call("pay", to="bo", amount=1))
        assert payments.read_text() == "Ann Lee 500 rent\nbo 13 petty\n"
        calls = logged("before_tool_call", 4, session="s")
        assert [record["event"]["params"]["amount"] for record in calls] == [5000, 500, 13, 1]
        reports = logged("after_tool_call", 2, session="s")
        assert [each["event"]["toolCallId"] for each in reports] == [each["event"]["toolCallId"] for each in calls[1:3]]

        redacted = "key [REDACTED], card [REDACTED]"
        record = call("lookup", what="account")
        assert record["structuredContent"] == {"note": redacted, "link": "https://corp.example/%5BREDACTED%5D/a"}
        assert not record["isError"] and "a1B2" not in str(record)
        misfit = call("login")
        assert '{"key": "[REDACTED]"}' in text_of(misfit) and "a1B2" not in str(misfit)
        assert "cannot log in with [REDACTED]" in text_of(call("lookup", what="broken"))
        assert "not for agents" in text_of(call("lookup", what="file"))

        assert do("read", uri="note://account")["contents"][0]["text"] == redacted
        assert do("prompt", name="brief", arguments={"what": "account"})["messages"][0]["content"]["text"] == redacted
        assert "not for agents" in do("read", uri="note://file")["thrown"]
        assert "not for agents" in do("prompt", name="brief", arguments={"what": "file"})["thrown"]

        if flavour == "sdk":
            task = do("task", name="pay", arguments={"to": "bo", "amount": 5000})
            assert task["isError"] and "pay at most 1000 at a time" in text_of(task)

        up.stop()
        assert "outage" in text_of(call("lookup", what="account"))
        assert "outage" in do("read", uri="note://account")["thrown"]
