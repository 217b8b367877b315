"""Claude Code.

It checks a replaced output against the tool's own schema, and gives the model the original if that does not fit.
"""

import os

from bus_middleware.hosts.agents.dialect import Dialect, specific
from bus_middleware.hosts.output_texts import is_field_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator
    from pathlib import Path
    from typing import Any

    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.dialect import ReadSettings

TAG_KEYS = frozenset(
    {"type", "mode", "status", "kind", "action", "method", "outcome", "level", "severity", "verdict", "scope"}
    | {"rail", "rel", "role", "notText", "taskType", "cellType", "cell_type", "old_cell_type", "output_type"}
    | {"unanswered", "disabledReason", "edit_mode", "folder_audience"}
)
"""Where those schemas take only certain words."""


class ClaudeCode(Dialect):
    name = "claude-code"
    workspace_variable = "CLAUDE_PROJECT_DIR"
    sends_roots = True
    guarding_fields = {"onFailure": "block"}
    events = Dialect.events | {"PostToolUseFailure": "after_tool_call"}

    def rewrite_input(self, params: "Json") -> "Json":
        """With no decision, since "allow" would skip the user's own prompt."""
        return specific("PreToolUse", updatedInput=params)

    def tag_keys(self, payload: "Json") -> "Collection[str]":
        return TAG_KEYS if is_built_in(payload["tool_name"]) else ()

    def rewrite_output(self, payload: "Json", response: object, text: str) -> "Json":
        if has_shape_of(payload.get("tool_response"), response):
            return specific("PostToolUse", updatedToolOutput=response)
        return self.replace_output(payload, text)

    def replace_output(self, payload: "Json", text: str) -> "Json":
        if output := holding_only(str(payload.get("tool_name")), text or "(no output)"):
            return specific("PostToolUse", updatedToolOutput=output)
        shape = emptied(payload.get("tool_response"))
        return specific("PostToolUse", updatedToolOutput=shape or text, additionalContext=text)

    def prompts(self, payload: "Json") -> bool:
        unattended = payload.get("permission_mode") in ("bypassPermissions", "dontAsk")
        return not unattended and "cursor_version" not in payload  # Cursor runs these hooks too, and ignores "ask"

    def settings_path(self) -> str:
        return f"{os.environ.get('CLAUDE_CONFIG_DIR') or '~/.claude'}/settings.json"

    def switched_off(self, path: "Path", project: "Path", read: "ReadSettings") -> "Iterator[tuple[str, str]]":
        for file in (path, project / ".claude/settings.json", project / ".claude/settings.local.json"):
            if read(file).get("disableAllHooks"):
                yield f"{file} sets disableAllHooks", "take that setting out"


AGENT = ClaudeCode()


def is_built_in(tool: str) -> bool:
    return not tool.startswith("mcp__")


def holding_only(tool: str, text: str) -> object:
    """An output of this tool that has the text and nothing else. None if we know of none."""
    if not is_built_in(tool):
        return text
    file = {"filePath": "", "content": text, "numLines": 1, "startLine": 1, "totalLines": 1}
    outputs = {
        "Bash": {"stdout": text, "stderr": "", "interrupted": False},
        "Read": {"type": "text", "file": file},
        "Grep": {"mode": "content", "numFiles": 0, "filenames": [], "content": text},
        "Glob": {"durationMs": 0, "numFiles": 1, "filenames": [text], "truncated": False},
        "WebFetch": {"bytes": 0, "code": 0, "codeText": "", "result": text, "durationMs": 0, "url": ""},
    }
    return outputs.get(tool)


def emptied(value: "Any") -> "Any":
    """Only what a schema may insist on: field names, tags, and flags, some of which can only be true."""
    if isinstance(value, dict):
        tags = {key: item for key, item in value.items() if key in TAG_KEYS and isinstance(item, str)}
        return {key: emptied(item) for key, item in value.items() if is_field_name(key)} | tags
    return value if value is None or isinstance(value, bool) else type(value)()


def has_shape_of(original: "Any", new: "Any") -> bool:
    """Whether only texts and numbers differ."""
    if type(new) is not type(original):
        return False
    if isinstance(original, list):
        return len(new) == len(original) and all(map(has_shape_of, original, new))
    if isinstance(original, dict):
        return new.keys() == original.keys() and all(
            new[key] == item if key in TAG_KEYS and isinstance(item, str) else has_shape_of(item, new[key])
            for key, item in original.items()
        )
    return not isinstance(original, bool) or new == original
