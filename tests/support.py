"""Real processes for tests: `busmw up`, workers, bare NATS servers, and ways to wait for them."""

import asyncio
import inspect
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from bus_middleware.transport.server import find_server, free_port

BUSMW = str(Path(sys.executable).with_name("busmw"))
PATIENCE_S = 30


def until(condition, what="the condition"):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


async def eventually(condition, what="the condition"):
    """Like `until`, keeping the event loop running. `condition` may be async."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.02)


def tool_call(tool="write", **params):
    return {"toolName": tool, "params": params}


class Process:
    def __init__(self, command, env, folder, log):
        self.log = log
        with log.open("wb") as output:
            self.popen = subprocess.Popen(
                command, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def ready(self, text="ready"):
        until(lambda: text in self.output or self.popen.poll() is not None, f"{text!r} from {self.popen.args}")
        assert text in self.output, self.output
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        self.signal(signal.SIGCONT)
        self.popen.terminate()
        return self.popen.wait(PATIENCE_S)


class Machine:
    """A folder with a BUSMW_HOME of its own. Every process started here is killed when the block ends."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(("BUSMW_", "OTEL_"))}
        self.env["BUSMW_HOME"] = str(self.home)
        self.processes = []
        self._monkeypatch = None
        self._numbers = count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            with suppress(ProcessLookupError):
                process.kill()

    def use(self, monkeypatch):
        """Makes `connect()` in this process find this machine's bus."""
        self._monkeypatch = monkeypatch
        monkeypatch.delenv("BUSMW_URL", raising=False)
        for key, value in self.env.items():
            if key.startswith("BUSMW_"):
                monkeypatch.setenv(key, value)
        return self

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def spawn(self, *command, env=None):
        log = self.folder / f"process-{next(self._numbers)}.log"
        self.processes.append(Process([str(part) for part in command], self.env | (env or {}), self.folder, log))
        return self.processes[-1]

    def start(self, *arguments, env=None):
        return self.spawn(BUSMW, *arguments, env=env)

    def up(self, policy=None, env=None):
        """`policy` is the text of busmw.yaml."""
        if policy:
            self.write("busmw.yaml", policy)
        return self.start("up", "--port", "0", env=env).ready()

    def worker(self, target, env=None):
        return self.start("worker", target, env=env).ready()

    def nats(self, *arguments, port=None):
        """A bare nats-server with JetStream, which BUSMW_URL then names."""
        self.nats_port = port or free_port()
        self.env["BUSMW_URL"] = f"nats://127.0.0.1:{self.nats_port}"
        if self._monkeypatch:
            self.use(self._monkeypatch)
        listen = ["-a", "127.0.0.1", "-p", self.nats_port, "-js", "-sd", self.folder / "store"]
        return self.spawn(find_server(), *listen, *arguments).ready("Server is ready")

    def serve(self, *arguments, env=None):
        return self.start("serve", *arguments, "--port", "0", env=env).ready()

    def run(self, *arguments, input="", env=None):
        command = [BUSMW, *map(str, arguments)]
        return subprocess.run(
            command,
            input=input,
            env=self.env | (env or {}),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=90,
        )

    def json(self, *arguments, input=""):
        """The lines that a command prints with --json."""
        done = self.run(*arguments, "--json", input=input)
        assert done.returncode != 1, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def status(self):
        return self.json("status")[0]
