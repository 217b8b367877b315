"""For each real agent: how to point it at the mock model, start it, and call its tools."""

import json
import sys
from pathlib import Path

SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("mock_server.py"))]}


class Driver:
    host: str
    command: list[str]
    """The prompt follows."""
    delegate = None
    last_steps = ()
    """What a subagent must do to end."""

    def __init__(self, model_url, project):
        self.url, self.project = model_url, project

    def files(self):
        """Its settings, by their paths in the home folder."""
        return {}

    def path(self, name):
        return str(self.project / name)

    def running(self, command):
        """Steps that show the model the output of a command that has not ended."""
        raise NotImplementedError


class ClaudeCode(Driver):
    host = "claude-code"
    command = [
        *("claude", "--mcp-config", json.dumps({"mcpServers": {"demo": SERVER}}), "--permission-mode", "manual"),
        *("--allowedTools", "Bash,Read,Write,Edit,Grep,Glob,Agent,Monitor,Skill,mcp__demo", "-p"),
    ]

    def env(self):
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1", "DISABLE_TELEMETRY": "1"}
        return quiet | {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "test", "ENABLE_TOOL_SEARCH": "false"}

    def shell(self, command):
        return "Bash", {"command": command}

    def read(self, name):
        return "Read", {"file_path": self.path(name)}

    def write(self, name):
        return "Write", {"file_path": self.path(name), "content": "x\n"}

    def grep(self, pattern, glob):
        return "Grep", {"pattern": pattern, "glob": glob, "output_mode": "content"}

    def mcp(self, tool, name):
        return f"mcp__demo__{tool}", {"path": self.path(name)}

    def running(self, command):
        watch = {"description": "watch", "timeout_ms": 5000, "command": f"{command}; sleep 4"}
        return [("Monitor", watch), self.shell("sleep 2")]

    def delegate(self, prompt):
        return [("Agent", {"description": "part", "prompt": prompt, "run_in_background": False})]


class Codex(Driver):
    host = "codex"
    command = ["codex", "exec", "--dangerously-bypass-approvals-and-sandbox"]
    model = 'model = "gpt-5.5"'

    def env(self):
        return {"MOCK_KEY": "test"}

    def files(self):
        config = f"""{self.model}
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.mock]
name = "mock"
base_url = "{self.url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"

[mcp_servers.demo]
command = {json.dumps(SERVER["command"])}
args = {json.dumps(SERVER["args"])}
required = true

[projects."{self.project}"]
trust_level = "trusted"
"""
        return {".codex/config.toml": config}

    def call(self, tool, arguments):
        return tool, arguments

    def shell(self, command, **more):
        return self.call("exec_command", {"cmd": command} | more)

    def read(self, name):
        return self.shell(f"sed -n 1,200p {name}")

    def write(self, name):
        return self.call("apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch\n")

    def grep(self, pattern, glob):
        return self.shell(f"grep -rn --include='{glob}' {pattern} .")

    def mcp(self, tool, name):
        return self.call(f"mcp__demo.{tool}", {"path": self.path(name)})

    def running(self, command):
        return [self.shell(f"{command}; sleep 4", yield_time_ms=2000)]


class CodexScripts(Codex):
    """Codex's default model calls tools from JavaScript."""

    model = ""

    def call(self, tool, arguments):
        return "exec", f"text(await tools.{tool.replace('.', '__')}({json.dumps(arguments)}))"

    def delegate(self, prompt):
        spawn = {"task_name": "part", "message": prompt, "fork_turns": "none"}
        return [("collaboration.spawn_agent", spawn), ("collaboration.wait_agent", {"timeout_ms": 60_000})]


class Gemini(Driver):
    host = "gemini"
    command = ["gemini", "-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p"]
    last_steps = [("complete_task", {"result": {"response": "ok"}})]

    def env(self):
        model = {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": "test"}
        return model | {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}

    def files(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"disableLoopDetection": True},
            "mcpServers": {"demo": SERVER},
        }
        return {".gemini/settings.json": json.dumps(settings, indent=2)}

    def shell(self, command, **more):
        return "run_shell_command", {"command": command} | more

    def read(self, name):
        return "read_file", {"file_path": name}

    def write(self, name):
        return "write_file", {"file_path": name, "content": "x\n"}

    def grep(self, pattern, glob):
        return "grep_search", {"pattern": pattern, "include_pattern": glob}

    def mcp(self, tool, name):
        return f"mcp_demo_{tool}", {"path": self.path(name)}

    def running(self, command):
        def read_output(results):
            pid = results[-1].partition("PID: ")[2].partition(")")[0]
            return "read_background_output", {"pid": int(pid), "delay_ms": 2000}

        return [self.shell(f"sleep 1; {command}; sleep 3", is_background=True), read_output]

    def delegate(self, prompt):
        return [("invoke_agent", {"agent_name": "generalist", "prompt": prompt})]


class Copilot(Driver):
    host = "copilot"
    command = ["copilot", "--allow-all-tools", "--allow-all-paths", "-p"]

    def env(self):
        model = {"COPILOT_PROVIDER_BASE_URL": f"{self.url}/v1", "COPILOT_MODEL": "mock"}
        return model | {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false"}

    def files(self):
        return {".copilot/mcp-config.json": json.dumps({"mcpServers": {"demo": SERVER | {"tools": ["*"]}}})}

    def shell(self, command, **more):
        return "bash", {"command": command, "description": "run"} | more

    def read(self, name):
        return "view", {"path": self.path(name)}

    def write(self, name):
        return "create", {"path": self.path(name), "file_text": "x\n"}

    def grep(self, pattern, glob):
        return "grep", {"pattern": pattern, "glob": glob, "output_mode": "content"}

    def mcp(self, tool, name):
        return f"demo-{tool}", {"path": self.path(name)}

    def running(self, command):
        start = self.shell(f"{command}; sleep 60", mode="async", shellId="watch")
        return [start, ("read_bash", {"shellId": "watch", "delay": 1}), ("stop_bash", {"shellId": "watch"})]

    def delegate(self, prompt):
        task = {"name": "part", "description": "part", "agent_type": "general-purpose", "mode": "sync"}
        return [("task", task | {"prompt": prompt})]


class Opencode(Driver):
    host = "opencode"
    command = ["opencode", "run"]

    def env(self):
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}

    def files(self):
        options = {"baseURL": f"{self.url}/v1", "apiKey": "test"}
        settings = {
            "model": "mock/mock",
            "share": "disabled",
            "snapshot": False,
            "provider": {"mock": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"mock": {}}}},
            "mcp": {"demo": {"type": "local", "command": [SERVER["command"], *SERVER["args"]]}},
            "permission": "allow",
        }
        return {".config/opencode/opencode.json": json.dumps(settings)}

    def shell(self, command, **more):
        return "bash", {"command": command, "description": "run"} | more

    def read(self, name):
        return "read", {"filePath": self.path(name)}

    def write(self, name):
        return "write", {"filePath": self.path(name), "content": "x\n"}

    def grep(self, pattern, glob):
        return "grep", {"pattern": pattern, "include": glob}

    def mcp(self, tool, name):
        return f"demo_{tool}", {"path": self.path(name)}

    def running(self, command):
        return [self.shell(f"{command}; sleep 4", timeout=1000)]

    def delegate(self, prompt):
        return [("task", {"description": "part", "prompt": prompt, "subagent_type": "general"})]


DRIVERS = {
    "claude-code": ClaudeCode,
    "codex": Codex,
    "codex-scripts": CodexScripts,
    "gemini": Gemini,
    "copilot": Copilot,
    "opencode": Opencode,
}
