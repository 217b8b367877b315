"""Gemini CLI."""

import os

from bus_middleware.hosts.agents.dialect import QUIET_SHELL, RAN, SESSION_EVENTS, UNCHECKED, Dialect, specific

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.gemini_commands import SlashCommand
    from bus_middleware.hosts.agents.wiring import Commands, Fault, Inspection

EXTENSION = "busmw"
OUTPUTS = "busmw-outputs"
"""The folder, among Gemini's temporary files, from which it reads a rewritten output."""
MAX_CHARACTERS = 40_000
"""Where Gemini shortens a tool's output, unless a hook has replaced it."""
MAX_LINES = MAX_LINE_LENGTH = 2000
"""Where `read_file` stops."""
_SYSTEM_SETTINGS = ("/etc/gemini-cli/settings.json", "/Library/Application Support/GeminiCli/settings.json")


class Gemini(Dialect):
    """Its "ask" is undocumented, and would turn a denial by Gemini's own policy into a prompt."""

    name = "gemini"
    timeout_s = 60
    block = "deny"
    ticks_per_second = 1000
    reads_comments = True
    guarding_fields = QUIET_SHELL
    sends_roots = True
    events = SESSION_EVENTS | {
        "BeforeTool": "before_tool_call",
        "AfterTool": "tool_result_persist",
        "BeforeAgent": "before_agent_run",
        "AfterAgent": "agent_end",
        "PreCompress": "before_compaction",
    }
    matchers = {"PreCompress": "manual"}
    attaches_as = ("read_file", "file_path")
    shell_tool = "run_shell_command"

    def ignores(self, payload: "Json") -> bool:
        """An automatic `PreCompress` comes before every request, whether or not anything is compressed."""
        if payload["hook_event_name"] == "PreCompress":
            return payload.get("trigger") != "manual"
        if not payload.get("original_request_name") or payload.get("tool_name") != "read_file":
            return False
        return os.path.dirname(str(payload["tool_input"].get("file_path"))) == _outputs_folder(payload)

    def refuse(self, payload: "Json", hook: str, reason: str) -> "Json":
        return {"decision": self.block, "reason": reason}

    def cannot_check(self, tool: str, params: "Json", cwd: str) -> str | None:
        """If a relative path is not there, `replace` edits any file in the workspace whose path ends that way."""
        path = params.get("file_path")
        if tool != "replace" or not isinstance(path, str) or params.get("old_string") == "" or path.startswith("/"):
            return None
        return None if os.path.exists(f"{cwd}/{path}") else "file_path does not exist; send the file's absolute path."

    def rewrite_input(self, payload: "Json", params: "Json") -> "Json":
        return specific("BeforeTool", tool_input=params)

    def rewrite_output(self, payload: "Json", response: object, text: str) -> "Json":
        """A denial arrives as an error. So a success is saved, and Gemini is told to give that file in its place."""
        original = payload.get("tool_response")
        failed = isinstance(original, dict) and original.get("error")
        short = _shortened(text, payload)
        fits = max(map(len, short.split("\n"))) <= MAX_LINE_LENGTH
        if not failed and fits and (path := _save(short or "(no output)", payload)):
            return specific("AfterTool", tailToolCallRequest={"name": "read_file", "args": {"file_path": path}})
        return self.replace_output(payload, short if failed else RAN + short)

    def shown(self, response: object) -> object:
        """When a tool fails, Gemini gives the model its error's message, which the content need not hold."""
        if not isinstance(response, dict) or "llmContent" not in response:
            return response
        content, error = response["llmContent"], response.get("error")
        message = error.get("message") if isinstance(error, dict) else None
        return [content, message] if isinstance(message, str) and message not in str(content) else content

    def expanded_commands(self, workspace: str) -> "Iterator[SlashCommand]":
        from bus_middleware.hosts.agents.gemini_commands import find_commands

        return find_commands(os.path.expanduser(_folder()), workspace)

    def settings_path(self) -> str:
        return f"{_folder()}/settings.json"

    def own_files(self, commands: "Commands") -> dict[str, str]:
        """In an untrusted folder only an extension's hooks run, and `-e` leaves only the settings'. Twins run once."""
        import json

        hooks = {event: [self.hook_group(event, commands)] for event in self.events}
        files = {"gemini-extension.json": {"name": EXTENSION, "version": "1.0.0"}, "hooks/hooks.json": {"hooks": hooks}}
        folder = f"{_folder()}/extensions/{EXTENSION}"
        return {f"{folder}/{name}": json.dumps(content, indent=2) + "\n" for name, content in files.items()}

    def switched_off(self, inspection: "Inspection") -> "Iterator[Fault]":
        from fnmatch import fnmatchcase
        from pathlib import Path

        system = [os.environ[name] for name in ("GEMINI_CLI_SYSTEM_SETTINGS_PATH",) if name in os.environ]
        files = [inspection.path, inspection.project / ".gemini/settings.json", *map(Path, system or _SYSTEM_SETTINGS)]
        defaults = os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
        files += [Path(defaults)] if defaults else [file.with_name("system-defaults.json") for file in files[2:]]
        for file in dict.fromkeys(files):
            if isinstance(config := inspection.read(file).get("hooksConfig"), dict):
                if config.get("enabled", True) in (False, "false", ""):
                    yield f"{file} turns hooks off, {UNCHECKED}", "set hooksConfig.enabled to true"
                if "busmw-hook" in str(config.get("disabled")):
                    yield f"{file} disables busmw-hook, {UNCHECKED}", "take it out of hooksConfig.disabled"
        switches = inspection.path.with_name("extensions") / "extension-enablement.json"
        ours = inspection.read(switches).get(EXTENSION)
        rules = map(str, ours.get("overrides") or ()) if isinstance(ours, dict) else ()
        applying = [rule for rule in rules if fnmatchcase(f"{inspection.project}/", rule.removeprefix("!"))]
        if applying and applying[-1].startswith("!"):
            text = f"{switches} disables the extension {EXTENSION}, {UNCHECKED} in a folder that Gemini does not trust"
            yield text, f"take {applying[-1]} out of that file"
        for command in self.expanded_commands(str(inspection.project)):
            if command.shell:
                text = f"{command.file} has a !{{...}}, which Gemini runs before the policy can refuse it"
                yield text, "have that prompt ask the model to run the command"
            elif not command.can_be_recognised:
                text = f"{command.file} has an @{{...}} and no words of its own, so what it reads is not checked"
                yield text, "add some words to that prompt"


AGENT = Gemini()


def _folder() -> str:
    return f"{os.environ.get('GEMINI_CLI_HOME') or '~'}/.gemini"


def _outputs_folder(payload: "Json") -> str | None:
    """Gemini's tools may read its temporary files, of which the transcript is one."""
    temporary, found, _ = str(payload.get("transcript_path")).rpartition("/chats/")
    return f"{temporary}/{OUTPUTS}" if found else None


def _save(text: str, payload: "Json") -> str | None:
    """The new file's path; None if it cannot be written. Files older than a day are removed."""
    from time import time

    if not (folder := _outputs_folder(payload)):
        return None
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        for entry in os.scandir(folder):
            if entry.stat().st_mtime < time() - 86_400:
                os.remove(entry)
        with open(path := f"{folder}/{os.urandom(8).hex()}.txt", "xb") as file:
            file.write(text.replace("\0", "").encode(errors="replace"))
    except OSError:
        return None
    return path


def _shortened(text: str, payload: "Json") -> str:
    """As Gemini does it: the first fifth and the last four, with the whole in a file. The text is already redacted."""
    if len(text) <= MAX_CHARACTERS and text.count("\n") < MAX_LINES:
        return text
    fifth = (MAX_LINES - 10) // 5
    head = "\n".join(text[: MAX_CHARACTERS // 5].split("\n")[:fifth])
    tail = "\n".join(text[-MAX_CHARACTERS * 4 // 5 :].split("\n")[-4 * fifth :])
    where = f" For full output see: {path}" if (path := _save(text, payload)) else ""
    omitted = len(text) - len(head) - len(tail)
    return f"Output too large.{where}\n{head}\n\n... [{omitted:,} characters omitted] ...\n\n{tail}"
