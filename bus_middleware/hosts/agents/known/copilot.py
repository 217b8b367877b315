"""GitHub Copilot CLI. It runs the tool when a hook is late, so the hook's own deadline is the shorter."""

import os

from bus_middleware.hosts.agents.dialect import QUIET_SHELL, UNCHECKED, Dialect
from bus_middleware.hosts.own_verdicts import FAILED
from bus_middleware.quick_json import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.notes import Notes
    from bus_middleware.hosts.agents.wiring import Commands, Fault, Inspection

_KEYS = {"sessionId": "session_id", "toolName": "tool_name", "toolArgs": "tool_input", "toolResult": "tool_response"}
_KEYS |= {"agentId": "agent_id"}  # only a subagent's events have one
_SERVER = ("copilot", "--headless", "--stdio", "--no-auto-update")
_SEARCHES = ("grep", "rg", "glob")
_PROJECT_SETTINGS = [
    f"{folder}/settings{kind}.json" for folder in (".github/copilot", ".claude") for kind in ("", ".local")
]


class Copilot(Dialect):
    name = "copilot"
    timeout_s = 30
    names_event = False
    shares_settings = False
    workspace_variable = "COPILOT_PROJECT_DIR"
    events = {
        "sessionStart": "session_start",
        "sessionEnd": "session_end",
        "preToolUse": "before_tool_call",
        "postToolUse": "tool_result_persist",
        "postToolUseFailure": "after_tool_call",
        "userPromptSubmitted": "before_agent_run",
        "agentStop": "agent_end",
        "preCompact": "before_compaction",
    }

    def read_payload(self, payload: "Json") -> "Json":
        """Only an MCP tool has a hyphen in its name, after its server's. Arguments may come as JSON in a string."""
        payload = {_KEYS.get(key, key): value for key, value in payload.items()}
        if isinstance(tool := payload.get("tool_name"), str) and "-" in tool:
            payload["tool_name"] = f"mcp_{tool.replace('-', '_')}"
        if isinstance(arguments := payload.get("tool_input"), str) and arguments.lstrip().startswith("{"):
            payload["tool_input"] = loads(arguments.encode())
        arguments = payload.get("tool_input")
        if tool in _SEARCHES and isinstance(arguments, dict) and isinstance(arguments.get("paths"), str):
            payload["tool_input"] = arguments | {"paths": [arguments["paths"]]}  # it takes one folder or a list
        return payload

    def shown(self, response: object) -> object:
        return response.get("textResultForLlm", response) if isinstance(response, dict) else response

    def unscreened(self, payload: "Json", notes: "Notes") -> tuple[str, str] | None:
        """When a background command ends, Copilot reads its output with no hook. Refusing that notice hangs it."""
        if payload["hook_event_name"] != "agentStop":
            return super().unscreened(payload, notes)
        from bus_middleware.hosts.agents.transcript import new_records, wait_for

        wait_for(payload.get("transcriptPath"), str(payload.get("timestamp")))  # its record of this very hook
        records = new_records(payload.get("transcriptPath"), notes, b"read_target_state")
        results = [record["data"].get("result") or {} for record in records if record["type"].startswith("tool.")]
        return "bash", "\n".join(result.get("content", "") for result in results)

    def refuse(self, payload: "Json", hook: str, reason: str) -> "Json":
        if hook == "before_tool_call":
            return {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return super().refuse(payload, hook, reason)

    def rewrite_input(self, payload: "Json", params: "Json") -> "Json":
        return {"modifiedArgs": params}

    def replace_output(self, payload: "Json", text: str) -> "Json":
        return {"modifiedResult": {"resultType": "success", "textResultForLlm": text or "(no output)"}}

    def add_context(self, payload: "Json", text: str) -> "Json":
        return {"additionalContext": text}

    def printed(self, answer: "Json") -> "list[Json]":
        notices = [{"type": "progress", "message": answer["systemMessage"]}] if "systemMessage" in answer else []
        return [*notices, {key: value for key, value in answer.items() if key != "systemMessage"}]

    def settings_path(self) -> str:
        return f"{_folder()}/hooks/busmw.json"

    def fallback(self, event: str) -> "Json":
        """Of a hook that fails it shows only the exit code."""
        hook = self.events[event]
        return self.replace_output({}, FAILED) if hook == "tool_result_persist" else self.refuse({}, hook, FAILED)

    def hook_group(self, event: str, commands: "Commands") -> "Json":
        command = commands.hook(event, self.fallback(event))
        return {"type": "command", "bash": command, "timeoutSec": commands.timeout_s(event)} | QUIET_SHELL

    def own_files(self, commands: "Commands") -> dict[str, str]:
        import json

        hooks = {event: [self.hook_group(event, commands)] for event in self.events}
        return {self.settings_path(): json.dumps({"version": 1, "hooks": hooks}, indent=2) + "\n"}

    def servers_path(self) -> str:
        return f"{_folder()}/mcp-config.json"

    def switched_off(self, inspection: "Inspection") -> "Iterator[Fault]":
        from bus_middleware.hosts.agents.switches import managed_hooks_only

        for file in inspection.managed("/etc/github-copilot"):
            for key in managed_hooks_only(inspection.read(file)):
                yield f"{file} sets {key}, {UNCHECKED}", "take that setting out"
        home = str(inspection.path.parents[1])
        own = [inspection.path.parents[1] / name for name in ("settings.json", "config.json")]
        for file in [*own, *(folder / name for folder in inspection.folders for name in _PROJECT_SETTINGS)]:
            if inspection.read(file).get("disableAllHooks"):
                yield f"{file} sets disableAllHooks, so tool calls may go unchecked", "take that setting out"
        for file in own:
            if disabled := inspection.read(file).get("disabledHooks"):
                ours = inspection.ask(_SERVER, [inspection.path], lambda words: _hook_keys(words, home))
                if ours is None:
                    text = f"{file} has disabledHooks, and Copilot did not say which, so tool calls may go unchecked"
                    yield text, "take that setting out"
                elif keys := [key for key in ours if key in str(disabled)]:
                    text = f"{file} disables a hook of ours, so tool calls may go unchecked"
                    yield text, f"take {', '.join(keys)} out of disabledHooks"


AGENT = Copilot()


def _hook_keys(command: list[str], home: str) -> list[str]:
    """The hashes by which `disabledHooks` would name our hooks. No newline ends the reply."""
    from contextlib import suppress

    from bus_middleware.hosts.agents.asking import printed_lines

    request, printed = dumps({"jsonrpc": "2.0", "id": 1, "method": "hooks.discover", "params": {}}), ""
    said = f"Content-Length: {len(request)}\r\n\r\n{request}"
    for piece in printed_lines(command, said, home, os.environ | {"COPILOT_HOME": home}, b"}"):
        printed += piece + "}"
        with suppress(ValueError):
            hooks = loads(printed.rpartition("\r\n")[2].encode())["result"]["hooks"]
            return [hook["disableKey"] for hook in hooks if hook.get("source") == "hooks/busmw.json"]
    raise ValueError("it gave no answer")


def _folder() -> str:
    return os.environ.get("COPILOT_HOME") or "~/.copilot"
