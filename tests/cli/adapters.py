"""One shell call through each adapter, in a process of its own. Each returns the refusal, or "" if the call may run."""

import json
import subprocess
import sys
from pathlib import Path

import bus_middleware
from tests.support import BUSMW

PLUGIN = Path(bus_middleware.__file__).parent / "hosts/openclaw/plugin"
MCP_SERVER = Path(__file__).parents[1] / "hosts/mcp/scripted_server.py"
HOOK = [f"{BUSMW}-hook", "claude-code"]

GUARD = """
import sys
from bus_middleware import Refused, guard

@guard
def bash(command: str): pass

for line in sys.stdin:
    try:
        bash(line.strip())
        print(flush=True)
    except Refused as refusal:
        print(refusal, flush=True)
"""
OPENCLAW = f"""
import {{ createInterface }} from "node:readline";
import {{ Client }} from "{PLUGIN}/client.js";
const client = new Client(process.env.BUSMW_HOME);
for await (const command of createInterface(process.stdin)) {{
  const body = {{ event: {{ toolName: "exec", params: {{ command }} }}, ctx: {{}}, approval: "nobody" }};
  const verdict = await client.emit("before_tool_call", body, 30000);
  console.log(verdict.outcome === "allow" ? "" : verdict.reason);
}}
"""


def hook_payload(command):
    call = {"tool_name": "Bash", "tool_input": {"command": command}}
    return json.dumps({"hook_event_name": "PreToolUse", "session_id": "s"} | call)


def hook_refusal(output):
    return json.loads(output).get("hookSpecificOutput", {}).get("permissionDecisionReason", "")


def hook(machine, command, **options):
    options = {"env": machine.env, "cwd": machine.folder} | options
    done = subprocess.run(HOOK, input=hook_payload(command), capture_output=True, text=True, check=True, **options)
    return hook_refusal(done.stdout)


class Host:
    """A long-lived adapter: "guard", "openclaw" or "mcp". "hook" starts anew for each call."""

    def __init__(self, machine, name):
        self.machine, self.name = machine, name
        command = {
            "hook": ["cat"],
            "guard": [sys.executable, "-c", GUARD],
            "openclaw": ["node", "--input-type=module", "-e", OPENCLAW],
            "mcp": [BUSMW, "mcp", "--root", machine.folder, "--", sys.executable, MCP_SERVER],
        }[name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=machine.env, cwd=machine.folder, text=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def call(self, command):
        if self.name == "hook":
            return hook(self.machine, command)
        if self.name != "mcp":
            return self._ask(command).strip()
        params = {"name": "bash", "arguments": {"command": command}}
        reply = self._ask(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
        return "" if "line" in json.loads(reply).get("result", {}) else reply

    def _ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        assert reply, "the adapter has ended"
        return reply
