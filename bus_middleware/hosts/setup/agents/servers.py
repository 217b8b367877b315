"""Puts the stdio MCP servers in an agent's settings behind the server filter.

Only a server's `command` changes: to a script of ours, whose second line holds the command as it was written.
"""

import json
import re
import shlex
import tomllib
from hashlib import sha256
from pathlib import Path

from bus_middleware.hosts.setup.agents.files import OWN_FOLDER, own_file, read_settings
from bus_middleware.hosts.setup.installer import Change, read_text
from bus_middleware.hosts.setup.settings_file import SettingsFile

_TOML_COMMAND = re.compile(r"""(?m)(?:(?:^|[{,.])[ \t]*command[ \t]*=[ \t]*)("(?:[^"\\\n]|\\.)+"|'[^'\n]+')""")
_WAS = "# `busmw install` put this in the place of: "


class Servers:
    """`filter_command` is what to put them behind; None gives each its own command back."""

    def __init__(self, path: Path, filter_command: str | None) -> None:
        self._path, self._filter, self._folder = path, filter_command, path.with_name(OWN_FOLDER)
        self._scripts: dict[Path, str] = {}

    def changes(self) -> list[Change]:
        edits = self._edit_toml() if self._path.suffix == ".toml" else self._edit_json()
        written = [change for script, text in self._scripts.items() for change in own_file(script, text)]
        unused = [] if self._filter else sorted(self._folder.glob("server-*"))
        return written + edits + [change for script in unused for change in own_file(script, None)]

    def _edit_json(self) -> list[Change]:
        settings = SettingsFile(self._path)
        for name, server in (settings.get(["mcpServers"], dict) or {}).items():
            if isinstance(server, dict) and isinstance(server.get("command"), str):
                settings.set(["mcpServers", name, "command"], json.loads(self._wanted(_quoted(server["command"]))))
        return settings.changes()

    def _edit_toml(self) -> list[Change]:
        read_settings(self._path)  # raises if it does not parse
        before = text = read_text(self._path) or ""
        for found in reversed(list(_TOML_COMMAND.finditer(before))):
            head, tail = text[: found.start(1)], text[found.end(1) :]
            if _is_a_servers_command(head, tail):
                text = head + self._wanted(found[1]) + tail
        return [Change(self._path, before, text)] if text != before else []

    def _wanted(self, written: str) -> str:
        """The quoted string to have in the place of this one."""
        if Path(_unquoted(written)).parent == self._folder:
            lines = (read_text(Path(_unquoted(written))) or "").split("\n")
            if len(lines) < 2 or not lines[1].startswith(_WAS):
                return written
            written = lines[1].removeprefix(_WAS)
        if not self._filter or "$" in written:  # the agent may put a variable's value there
            return written
        script = self._folder / f"server-{sha256(written.encode()).hexdigest()[:12]}"
        self._scripts[script] = (
            f'#!/bin/sh\n{_WAS}{written}\nexec {self._filter} {shlex.quote(_unquoted(written))} "$@"\n'
        )
        return _quoted(str(script))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _unquoted(written: str) -> str:
    return str(tomllib.loads(f"value = {written}")["value"])


def _is_a_servers_command(head: str, tail: str) -> bool:
    """Whether the string between these two halves of a TOML file is one, however its table is written."""
    try:
        servers = tomllib.loads(f'{head}"\\u0000"{tail}').get("mcp_servers")
    except tomllib.TOMLDecodeError:
        return False
    tables = servers.values() if isinstance(servers, dict) else ()
    return any(isinstance(table, dict) and table.get("command") == "\0" for table in tables)
