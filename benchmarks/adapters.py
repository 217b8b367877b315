"""What each adapter adds to a tool call, at 1 KB and 1 MB. Starts a `busmw up` of its own, with one handler."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

from bus_middleware import connect, connect_blocking, guard
from bus_middleware.hosts.python.blocking import LoopThread
from bus_middleware.runtime.home import read_home

BIN = Path(sys.executable).parent
SIZES = {"1 KB": 1024, "1 MB": 1024 * 1024}
ROW_S = 2.0
ROW_BYTES = 25 * 1024 * 1024
"""Any more, and a row would mostly measure the log catching up with the one before."""
PLUGIN = """
from bus_middleware import Plugin
plugin = Plugin("bench")

@plugin.on("before_tool_call")
async def look(event, ctx):
    pass
"""
SERVER = """
import json, sys
for line in sys.stdin.buffer:
    reply = {"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": {"content": [{"type": "text", "text": "ok"}]}}
    sys.stdout.write(json.dumps(reply) + "\\n")
    sys.stdout.flush()
"""
Call = Callable[[], object]
"""One that returns a float has timed itself, in seconds: the embedded emit does, inside its event loop."""


@contextmanager
def running(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([str(part) for part in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


def compare(path: Call, baseline: Call, size: int) -> tuple[float, float]:
    """Median milliseconds of each. They take turns, so that noise falls on both."""
    times: dict[Call, list[float]] = {path: [], baseline: []}
    for each in times:
        each()
    end = perf_counter() + ROW_S
    while perf_counter() < end and len(times[path]) * size < ROW_BYTES:
        for each, taken in times.items():
            for _ in range(5):
                started = perf_counter()
                own = each()
                taken.append((own if isinstance(own, float) else perf_counter() - started) * 1000)
    return median(times[path]), median(times[baseline])


def measure(size: int, embedded: Callable[[dict], object]) -> Iterator[tuple[str, str, tuple[float, float]]]:
    params = {"text": "x" * size}
    event = {"toolName": "say", "params": params}
    host = read_home("host.json")

    against = partial(compare, size=size)

    emit = partial(embedded, event)

    with (
        socket.create_connection(("127.0.0.1", host["url"].rpartition(":")[2])) as http,
        http.makefile("rb") as replies,
    ):
        body = json.dumps({"event": event}).encode()
        head = f"Host: 127.0.0.1\r\nAuthorization: Bearer {host['token']}\r\nContent-Length: {len(body)}"
        request = f"POST /v1/hooks/before_tool_call HTTP/1.1\r\n{head}\r\n\r\n".encode() + body

        def post() -> None:
            http.sendall(request)
            headers = dict(line.lower().split(b" ", 1) for line in iter(replies.readline, b"\r\n"))
            assert json.loads(replies.read(int(headers[b"content-length:"])))["outcome"] == "allow"

        yield "HTTP, kept alive", "embedded emit", against(post, emit)

    with connect_blocking() as bus:
        yield "blocking client", "embedded emit", against(lambda: bus.emit("before_tool_call", event), emit)

    def say(text: str) -> str:
        return "ok"

    guarded = guard(say)
    yield "@guard", "unguarded call", against(lambda: guarded(**params), lambda: say(**params))

    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "say", "arguments": params}}
    line = json.dumps(message).encode() + b"\n"

    def call(server: subprocess.Popen[bytes]) -> None:
        server.stdin.write(line)
        server.stdin.flush()
        assert b'"ok"' in server.stdout.readline()

    server = [sys.executable, "-c", SERVER]
    with running(*server) as direct, running(BIN / "busmw", "mcp", "--", *server) as proxied:
        yield "MCP proxy", "unguarded server", against(lambda: call(proxied), lambda: call(direct))

    payload = json.dumps({"hook_event_name": "PreToolUse", "tool_name": "say", "tool_input": params}).encode()

    def hook() -> None:
        assert subprocess.check_output([BIN / "busmw-hook", "claude-code"], input=payload) == b"{}\n"

    yield "busmw-hook", "python -c pass", against(hook, lambda: subprocess.check_output([sys.executable, "-c", "pass"]))


def report() -> None:
    stack = AsyncExitStack()
    thread = LoopThread(stack.aclose)
    bus = thread.run(stack.enter_async_context(connect()))

    async def embedded(event: dict) -> float:
        started = perf_counter()
        assert await bus.emit("before_tool_call", event)
        return perf_counter() - started

    print(f"{'adapter':<18}{'size':<6}{'adds ms':>9}{'p50 ms':>9}  over")
    for label, size in SIZES.items():
        for adapter, baseline, (ms, baseline_ms) in measure(size, lambda event: thread.run(embedded(event))):
            print(f"{adapter:<18}{label:<6}{ms - baseline_ms:>9.2f}{ms:>9.2f}  {baseline}", flush=True)
    thread.close()


@contextmanager
def own_bus() -> Iterator[None]:
    """A bus with one handler, in a scratch folder that this process moves to."""
    for name in [name for name in os.environ if name.startswith("BUSMW_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["BUSMW_HOME"] = f"{folder}/home"
        Path("plugin.py").write_text(PLUGIN)
        with running(BIN / "busmw", "up", "--port", "0") as up:
            assert b"ready" in up.stdout.readline()
            with running(BIN / "busmw", "worker", "plugin.py") as worker:
                assert b"ready" in worker.stdout.readline()
                yield


if __name__ == "__main__":
    with own_bus():
        report()
