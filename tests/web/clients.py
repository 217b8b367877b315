"""A running service as HTTP clients see it."""

import re
from functools import cache, cached_property

import httpx

from tests.support import PATIENCE_S, tool_call

PLUGIN = """
    import asyncio
    from pathlib import Path
    from bus_middleware import Plugin

    plugin = Plugin("desk")

    @plugin.on("before_tool_call")
    async def judge(event, ctx):
        match event.tool_name:
            case "rm":
                return {"block": True, "blockReason": "not today"}
            case "echo":
                return {"params": {"traceparent": getattr(ctx, "traceparent", None)}}
            case "deploy":
                return {"requireApproval": {"title": "Deploy?"}}
            case "crash":
                raise RuntimeError("broken")
            case "hold":
                name = event.params["name"]
                Path(f"{name}.started").touch()
                try:
                    while not Path(f"{name}.released").exists():
                        await asyncio.sleep(0.01)
                finally:
                    Path(f"{name}.ended").touch()
"""


def _token(machine, role, *options):
    done = machine.run("token", role, *options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


_first_token = cache(_token)  # a machine's services all have the same


class Site:
    def __init__(self, machine, process):
        self.machine = machine
        self.process = process
        self.url = process.ready("http://").output.split("http://")[1]
        self.url = "http://" + re.match(r"[\d.:]+", self.url)[0]

    def token(self, role, *options):
        return _token(self.machine, role, *options)

    def client(self, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE_S, trust_env=False, verify=False)

    @cached_property
    def host(self):
        return self.client(_first_token(self.machine, "host"))

    @cached_property
    def operator(self):
        return self.client(_first_token(self.machine, "operator"))

    def call(self, tool="write", **params):
        response = self.host.post("/v1/hooks/before_tool_call", json={"event": tool_call(tool, **params)})
        assert response.status_code == 200, response.text
        return response.json()
