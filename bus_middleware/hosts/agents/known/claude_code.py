"""Claude Code.

It checks a replaced output against the tool's own schema, and gives the model the original if that does not fit.
"""

import os

from bus_middleware.hosts.agents.dialect import UNCHECKED, Dialect, specific
from bus_middleware.hosts.output_texts import is_field_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator
    from typing import Any

    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.notes import Notes
    from bus_middleware.hosts.agents.wiring import Commands, Fault, Inspection

TAG_KEYS = frozenset(
    {"type", "mode", "status", "kind", "action", "method", "outcome", "level", "severity", "verdict", "scope"}
    | {"rail", "rel", "role", "notText", "taskType", "cellType", "cell_type", "old_cell_type", "output_type"}
    | {"unanswered", "disabledReason", "edit_mode", "folder_audience"}
)
"""Where those schemas take only certain words."""
PREFIX = "CLAUDE_CODE_SHELL_PREFIX"
PREFIX_SCRIPT = """#!/bin/sh
# Written by `busmw install claude-code`. Claude Code gives this each command that it starts, as one argument.
[ "$1" != -- ] || shift
given=$1 command=$1
case $command in
*"pwd -P >|"*) # a shell tool's command, which ends by noting its folder
    export BUSMW_OUTER_PID="$CLAUDE_PID" # which a Claude Code started from here would pass on to its MCP servers
    set -- {shell} "$SHELL" -c ;;
*) # a hook or the status line, which are told Claude Code's process id; or else an MCP server
    case $command in *{program}*) set -- ;; *) set -- {server} ;; esac
    [ "$CLAUDE_PID" = "$BUSMW_OUTER_PID" ] || set --
    [ $# != 0 ] || [ -n "$BUSMW_NEXT_{prefix}" ] || {{ eval "$command"; exit; }}
    set -- "$@" /bin/sh -c ;;
esac
# As Claude Code reads a prefix: a program, and from the last " -" its flags.
[ -z "$BUSMW_NEXT_{prefix}" ] ||
    command='"${{BUSMW_NEXT_{prefix}% -*}}"'${{BUSMW_NEXT_{prefix}#"${{BUSMW_NEXT_{prefix}% -*}}"}}' "$0"'
exec "$@" "$command" ${{BUSMW_NEXT_{prefix}:+"$given"}}
"""
_ONLY_THAT_ENTRY = (" skipped", " removed", " ignored")
"""How `claude doctor` speaks of a fault that leaves the rest of the file in force."""
_PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_SKIP_SETTINGS = ("CLAUDE_CODE_RESTRICTED", "CLAUDE_CODE_USE_COWORK_PLUGINS")
"""With these it does not read the user's settings, so nothing there can override them."""
_MANAGED_SETTINGS = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")


class ClaudeCode(Dialect):
    name = "claude-code"
    workspace_variable = "CLAUDE_PROJECT_DIR"
    sends_roots = True
    guarding_fields = {"onFailure": "block"}
    session_variable = "CLAUDE_CODE_SESSION_ID"
    sandbox_variables = ("SANDBOX_RUNTIME",)
    pinned_off = ("CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE")
    attaches_as = ("Read", "file_path")
    watches_after = ("Read", "Write", "Edit")
    events = Dialect.events | {"PostToolUseFailure": "after_tool_call", "PreSkillShellCommand": "before_tool_call"}

    def rewrite_input(self, payload: "Json", params: "Json") -> "Json":
        """With no decision, since "allow" would skip the user's own prompt."""
        if payload["hook_event_name"] == "PreSkillShellCommand":
            return self.refuse(
                payload, "before_tool_call", "The policy rewrote this command, and a skill takes no rewrite."
            )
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
        """Cursor runs these hooks too, and ignores "ask". A skill cannot wait for a prompt."""
        if "cursor_version" in payload or payload["hook_event_name"] == "PreSkillShellCommand":
            return False
        return payload.get("permission_mode") not in ("bypassPermissions", "dontAsk") and has_someone_to_ask()

    def expansions(self, name: str, folders: "list[str]") -> "list[str]":
        from bus_middleware.hosts.agents.claude_skills import plugin_roots, skill_texts

        roots = [own := os.path.expanduser(_folder())]
        for folder in folders:
            steps = folder.split("/")
            roots += ["/".join([*steps[:count], ".claude"]) for count in range(1, len(steps) + 1)]
        roots += [os.path.join(folders[-1], root) for root in plugin_roots(own, _command_line())]
        return list(skill_texts(name.removeprefix("/"), roots))

    def unscreened(self, payload: "Json", notes: "Notes") -> tuple[str, str] | None:
        """The files that were attached in this turn, since a skill may lie where we do not look."""
        if payload["hook_event_name"] != "Stop":
            return super().unscreened(payload, notes)
        from bus_middleware.hosts.agents.transcript import new_records

        records = new_records(payload.get("transcript_path"), notes, b'"attachment":{"type":"file"')
        files = [record.get("attachment", {}).get("content", {}).get("file", {}) for record in records]
        return "Read", "\n".join(file.get("content", "") for file in files)

    def settings_path(self) -> str:
        return f"{_folder()}/settings.json"

    def fallback(self, event: str) -> "Json | None":
        """It shows the model an output whose hook has failed, and takes no replacement of an unknown shape."""
        reason = "busmw-hook failed, so an output was not screened. Run busmw doctor, and /clear before you go on."
        return {"continue": False, "stopReason": reason} if event == "PostToolUse" else None

    def own_files(self, commands: "Commands") -> dict[str, str]:
        filters = {kind: commands.filter(kind) for kind in ("shell", "server")}
        script = PREFIX_SCRIPT.format(prefix=PREFIX, program="busmw-hook", **filters)
        return dict.fromkeys([_prefix().removesuffix(" --"), _prefix()], script)

    def shell_variable(self) -> tuple[str, str, str]:
        return self.settings_path(), PREFIX, _prefix()

    def variable_faults(self, inspection: "Inspection") -> "Iterator[Fault]":
        from bus_middleware.hosts.agents.switches import exported_switches

        return exported_switches(*_SKIP_SETTINGS)

    def switched_off(self, inspection: "Inspection") -> "Iterator[Fault]":
        from bus_middleware.hosts.agents.switches import is_on, managed_hooks_only

        path, managed = inspection.path, inspection.managed(*_MANAGED_SETTINGS)
        others = [folder / name for folder in inspection.folders for name in _PROJECT_SETTINGS] + managed
        for file in dict.fromkeys([path, *others]):
            settings = inspection.read(file)
            env = settings["env"] if isinstance(settings.get("env"), dict) else {}
            off = ["disableAllHooks"] if settings.get("disableAllHooks") else []
            for key in off + (managed_hooks_only(settings) if file in managed else []):
                yield f"{file} sets {key}, {UNCHECKED}", "take that setting out"
            for name in self.pinned_off:
                if is_on(env.get(name)):
                    yield f"{file} sets {name}, {UNCHECKED}", 'set it to "0" there'
            if file != path and env.get(PREFIX) not in (None, _prefix()):
                text = f"{file} sets {PREFIX}, so the output of failed and running commands is not redacted"
                yield text, f"rename it there to BUSMW_NEXT_{PREFIX}, which ours runs in turn"
        for fault in inspection.ask(["claude", "doctor"], [path], lambda command: _invalid(command, str(path))) or ():
            yield f"Claude Code rejects {path} ({fault}), {UNCHECKED}", "mend that setting, or take it out"


AGENT = ClaudeCode()


def _folder() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"


def _prefix() -> str:
    """Claude Code takes all from the last " -" for flags, so a path that has one is given a flag.

    For an MCP server it takes the whole for a path, so the script is there under both names.
    """
    from pathlib import Path

    path = str(Path(_folder(), "busmw/shell").expanduser().absolute())
    return f"{path} --" if " -" in path else path


def has_someone_to_ask() -> bool:
    """Under `-p` an "ask" is a denial, unless a tool or a program that embeds Claude Code takes its prompts."""
    if os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") != "0":
        return True
    return any(word.partition("=")[0] == "--permission-prompt-tool" for word in _command_line())


def _command_line() -> list[str]:
    """That of the Claude Code which runs this hook."""
    pid = os.environ.get("CLAUDE_PID", "")
    if not pid.isdigit():
        return []
    try:
        with open(f"/proc/{pid}/cmdline") as file:
            return file.read().split("\0")
    except (OSError, ValueError):
        with os.popen(f"ps -ww -o args= -p {pid} 2>/dev/null") as listing:
            return listing.read().split()


def _invalid(command: list[str], path: str) -> list[str]:
    """What `claude doctor` finds wrong in a copy of the settings. In an empty home it has nothing else to start."""
    from itertools import dropwhile, takewhile
    from shutil import copyfile
    from tempfile import TemporaryDirectory

    from bus_middleware.hosts.agents.asking import printed_lines

    with TemporaryDirectory() as folder:
        copy = copyfile(path, f"{folder}/settings.json")
        env = {"PATH": os.environ.get("PATH", ""), "HOME": folder, "CLAUDE_CONFIG_DIR": folder}
        env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
        lines = list(printed_lines(command, "", folder, env))
    if not lines:
        raise ValueError("it printed nothing")
    section = takewhile(bool, dropwhile(lambda line: line != "Invalid settings", lines))
    faults = [line.partition(copy)[2].strip(" ›:") for line in section if copy in line]
    return [fault for fault in faults if not any(words in fault for words in _ONLY_THAT_ENTRY)]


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
