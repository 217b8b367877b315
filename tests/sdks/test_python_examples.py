import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bus_middleware import connect
from bus_middleware.policy.plugins import load_plugins
from bus_middleware.testing import local_bus
from tests.sdks.conftest import WORKERS
from tests.support import eventually, tool_call

EXAMPLES = WORKERS / "python"
RISKS = {"good.example": 0, "odd.example": 60, "bad.example": 90}


@pytest.fixture
def reputation_url():
    class Lookup(BaseHTTPRequestHandler):
        def do_GET(self):
            risk = RISKS.get(self.path.removeprefix("/?host="))
            self.send_response(503 if risk is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"risk": risk}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Lookup) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


async def test_the_external_check_follows_its_service_and_refuses_when_that_fails(reputation_url, monkeypatch):
    monkeypatch.setenv("REPUTATION_URL", reputation_url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with local_bus(*load_plugins(str(EXAMPLES / "reputation.py"))) as bus:

        async def fetch(url):
            return await bus.emit("before_tool_call", tool_call("web_fetch", url=url), approval="ask")

        assert (await fetch("https://good.example/a")).allowed
        assert (await fetch("https://odd.example/")).outcome == "ask"
        assert "known to be harmful" in (await fetch("https://BAD.example\\@good.example/")).reason
        assert "whole URL" in (await fetch("good.example")).reason
        assert "outage" in (await fetch("https://unknown.example/")).reason


async def test_the_redactor_rewrites_only_what_holds_an_address():
    async with local_bus(*load_plugins(str(EXAMPLES / "redactor.py"))) as bus:
        sent = await bus.emit("message_sending", {"content": "Write to ann@mail.example."})
        search = await bus.emit("before_tool_call", tool_call("web_search", terms=["ann@mail.example"], count=2))
        clean = await bus.emit("message_sending", {"content": "Hello"})
    assert sent.result == {"content": "Write to [e-mail]."}
    assert search.result == {"params": {"terms": ["[e-mail]"], "count": 2}}
    assert (clean.allowed, clean.result) == (True, {})


async def test_the_observer_keeps_each_finished_call(machine):
    machine.up()
    machine.worker(EXAMPLES / "usage.py")
    async with connect() as bus:
        await bus.emit("after_tool_call", tool_call("exec") | {"durationMs": 12, "error": "no"}, {"agentId": "main"})
    with closing(sqlite3.connect(machine.folder / "usage.db")) as database:
        rows = await eventually(lambda: database.execute("SELECT agent, tool, ms, failed FROM calls").fetchall())
    assert rows == [("main", "exec", 12, 1)]
