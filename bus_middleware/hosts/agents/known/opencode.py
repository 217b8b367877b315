"""opencode. It has no command hooks: the plugin in hosts/opencode runs `busmw-hook`, and obeys these answers."""

import os

from bus_middleware.hosts.agents.dialect import SESSION_EVENTS, Dialect
from bus_middleware.hosts.agents.events import PROBE
from bus_middleware.quick_json import dumps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.wiring import Commands, Fault, Inspection

_BUILT_IN = (
    "apply_patch",
    "plan_enter",
    "plan_exit",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
)
"""Its own tools with an underscore, which in any other name may follow the name of an MCP server."""
SHELL_SCRIPT = """#!/bin/sh
# Written by `busmw install opencode`. Our plugin makes this opencode's shell, and marks what the hooks have seen.
for shell in "${{BUSMW_SHELL_{name}:-{name}}}" bash /bin/sh; do command -v "$shell" >/dev/null && break; done
[ -n "${{BUSMW_NOT_INLINE-}}" ] && exec "$shell" "$@"
exec {inline} "$shell" "$@"
"""
_SHELLS = ("bash", "zsh", "fish", "nu", "pwsh", "sh")
"""The names by which opencode tells how to use a shell. It treats any other as `sh`."""


class Opencode(Dialect):
    name = "opencode"
    shares_settings = False
    sends_roots = True
    attaches_as = ("read", "filePath")
    shell_tool = "bash"
    events = SESSION_EVENTS | {
        "PreToolUse": "before_tool_call",
        "PostToolUse": "tool_result_persist",
        "UserPromptSubmit": "before_agent_run",
        "Stop": "agent_end",
        "PostCompact": "after_compaction",
    }

    def read_payload(self, payload: "Json") -> "Json":
        tool = payload.get("tool_name")
        may_be_mcp = isinstance(tool, str) and "_" in tool and tool not in _BUILT_IN and PROBE not in payload
        return payload | {"tool_name": f"mcp_{tool}"} if may_be_mcp else payload

    def refuse(self, payload: "Json", hook: str, reason: str) -> "Json":
        return {"refusal": reason}

    def rewrite_input(self, payload: "Json", params: "Json") -> "Json":
        return {"args": params}

    def rewrite_output(self, payload: "Json", response: object, text: str) -> "Json":
        return {"response": response} if isinstance(response, dict) else self.replace_output(payload, text)

    def add_context(self, payload: "Json", text: str) -> "Json":
        return {"context": text}

    def settings_path(self) -> str:
        return f"{_folder()}/plugins/busmw.js"

    def own_files(self, commands: "Commands") -> dict[str, str]:
        from importlib.resources import files

        plugin = (files("bus_middleware.hosts.opencode") / "plugin.js").read_text(encoding="utf-8")
        plugin = plugin.replace('["busmw-hook", "opencode"]', dumps(commands.words))
        inline = commands.filter("inline")
        shells = {f"{_folder()}/busmw/{name}": SHELL_SCRIPT.format(name=name, inline=inline) for name in _SHELLS}
        return shells | {self.settings_path(): plugin}

    def variable_faults(self, inspection: "Inspection") -> "Iterator[Fault]":
        from bus_middleware.hosts.agents.switches import exported_switches

        return exported_switches("OPENCODE_PURE")


AGENT = Opencode()


def _folder() -> str:
    return f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/opencode"
