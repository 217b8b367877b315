"""Gemini CLI."""

import os

from bus_middleware.hosts.agents.dialect import SESSION_EVENTS, Dialect, specific

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.dialect import ReadSettings


class Gemini(Dialect):
    """Its "ask" is undocumented, and would turn a denial by Gemini's own policy into a prompt."""

    name = "gemini"
    timeout_s = 60
    block = "deny"
    ticks_per_second = 1000
    reads_comments = True
    sends_roots = True
    events = SESSION_EVENTS | {
        "BeforeTool": "before_tool_call",
        "AfterTool": "tool_result_persist",
        "BeforeAgent": "before_agent_run",
        "AfterAgent": "agent_end",
        "PreCompress": "before_compaction",
    }

    def refuse(self, hook: str, reason: str) -> "Json":
        return {"decision": self.block, "reason": reason}

    def cannot_check(self, tool: str, params: "Json", cwd: str) -> str | None:
        """If a relative path is not there, `replace` edits any file in the workspace whose path ends that way."""
        path = params.get("file_path")
        if tool != "replace" or not isinstance(path, str) or params.get("old_string") == "" or path.startswith("/"):
            return None
        return None if os.path.exists(f"{cwd}/{path}") else "file_path does not exist; send the file's absolute path."

    def rewrite_input(self, params: "Json") -> "Json":
        return specific("BeforeTool", tool_input=params)

    def shown(self, response: object) -> object:
        """When a tool fails, Gemini gives the model its error's message, which the content need not hold."""
        if not isinstance(response, dict) or "llmContent" not in response:
            return response
        content, error = response["llmContent"], response.get("error")
        message = error.get("message") if isinstance(error, dict) else None
        return [content, message] if isinstance(message, str) and message not in str(content) else content

    def settings_path(self) -> str:
        return f"{os.environ.get('GEMINI_CLI_HOME') or '~'}/.gemini/settings.json"

    def switched_off(self, path: "Path", project: "Path", read: "ReadSettings") -> "Iterator[tuple[str, str]]":
        if isinstance(config := read(path).get("hooksConfig"), dict):
            if config.get("enabled") is False:
                yield f"{path} turns hooks off", "set hooksConfig.enabled to true"
            if "busmw-hook" in str(config.get("disabled")):
                yield f"{path} disables busmw-hook", "take it out of hooksConfig.disabled"


AGENT = Gemini()
