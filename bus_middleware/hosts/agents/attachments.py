"""Files that an agent shows the model by itself, with no tool call. No hook can redact those, only stop the turn."""

import os

from bus_middleware.hosts.agents.file_text import text_of
from bus_middleware.tools.links import tool_call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from bus_middleware.hosts.agents.events import Events
    from bus_middleware.hosts.agents.notes import Notes

CONTEXT_LINES = 8
"""Shown on each side of a changed line."""
_MENTION = r"""(?<![\w@])@(?:"([^"\n]+)"|((?:\\.|\S)+))"""


def objection_to_mentions(events: "Events", prompt: str, tool: str, parameter: str) -> str | None:
    """Judges each `@file` in a prompt as a call of the agent's tool for reading, and as that tool's output."""
    for path in dict.fromkeys(_mentioned(prompt, events.ctx["cwd"])):
        verdict = events.emit("before_tool_call", tool_call(tool, {parameter: path}, events.ctx))
        if verdict["outcome"] != "allow":
            return f"This prompt was not sent, since it attaches {path}: {verdict['reason']} Take out that @."
        if verdict["result"].get("params") is not None or events.would_hide(tool, text_of(path)):
            return (
                f"This prompt was not sent: it attaches {path}, which the policy does not let the model see as it is. "
                "Name the file without the @, and the agent will read it through the policy."
            )
    return None


def _mentioned(prompt: str, cwd: str) -> "Iterator[str]":
    """Agents differ on where a mention ends, so it is tried up to each mark that could end it."""
    if "@" not in prompt:
        return
    import re

    for quoted, bare in re.findall(_MENTION, prompt):
        name = (quoted or re.sub(r"\\(.)", r"\1", bare))[:1024]
        for end in [len(name), *(mark.start() for mark in re.finditer(r"[^\w/-]", name))]:
            if os.path.isfile(path := os.path.join(cwd, os.path.expanduser(name[:end].replace("\0", "")))):
                yield path


class WatchedFiles:
    """The files that the model has read or written. When one changes on disk, the agent shows it the changed lines."""

    def __init__(self, notes: "Notes") -> None:
        self._notes = notes

    def add(self, path: str) -> None:
        """Each file has notes of its own, since the hooks of parallel calls run at once."""
        if stamp := _stamp(path):
            self._notes.write(_note_of("lines", path), _checksums(text_of(path).splitlines()))
            self._notes.write(_note_of("file", path), [path, stamp])

    def forget(self) -> None:
        for name in self._notes.names("file"):
            self._notes.write(name, None)

    def objection(self, events: "Events", tool: str) -> str | None:
        for path, known in filter(None, map(self._notes.read, self._notes.names("file"))):
            if _stamp(path) in (known, None):
                continue
            if events.would_hide(tool, self._changed_lines(path)):
                return (
                    f"Stopped: {path} has changed, and the agent would show the model lines of it that the policy "
                    "hides. Take them out of the file, or start afresh with /clear."
                )
            self.add(path)
        return None

    def _changed_lines(self, path: str) -> str:
        lines, known = text_of(path).splitlines(), set(self._notes.read(_note_of("lines", path)) or ())
        changed = [number for number, checksum in enumerate(_checksums(lines)) if checksum not in known]
        shown = {near for number in changed for near in range(number - CONTEXT_LINES, number + CONTEXT_LINES + 1)}
        return "\n".join(line for number, line in enumerate(lines) if number in shown)


def _stamp(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_mtime_ns, status.st_size] if os.path.isfile(path) else None


def _note_of(kind: str, path: str) -> str:
    return f"{kind}{_checksums([path])[0]}"


def _checksums(lines: list[str]) -> list[int]:
    """Each covers the line before it too, so that a removed or moved line counts as a change."""
    from binascii import crc32

    pairs = zip(["", *lines], lines, strict=False)
    return [crc32(f"{before}\n{line}".encode(errors="replace")) for before, line in pairs]
