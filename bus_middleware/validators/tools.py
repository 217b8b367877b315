"""The tool table as validators see it: the built-in entries, under those of the policy's `tools` key."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import Field

from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Closed, Json
from bus_middleware.tools.globs import ToolGlobs
from bus_middleware.tools.table import built_in_entry

Dotted = Annotated[str, Field(pattern=r"^[^.]+(\.[^.]+)*$")]


class ToolFields(Closed):
    """Which parameters hold what, as dotted paths. `*` is any element, `**` any depth; `name?` may be null."""

    command: list[Dotted] = Field([], description="Shell text.")
    argv: list[Dotted] = Field([], description="Shell text, or a program and its arguments as a list.")
    powershell: list[Dotted] = Field([], description="PowerShell text.")
    keys: list[Dotted] = Field([], description="Text typed into a running program, which may be a shell.")
    literal: list[Dotted] = Field([], description="Typed text that the call's hex and press continue.")
    hex: list[Dotted] = Field([], description="A byte in hexadecimal, typed after literal.")
    press: list[Dotted] = Field([], description="A key's name, such as Enter or C-c, or text; typed after hex.")
    cwd: list[Dotted] = Field([], description="The folder that the command runs in.")
    env: list[Dotted] = Field([], description="An object of variables for the command.")
    read: list[Dotted] = Field([], description="A path that is read.")
    write: list[Dotted] = Field([], description="A path that is written, moved or deleted.")
    tree: list[Dotted] = Field([], description="A read or write path that is copied or moved with all that it holds.")
    patch: list[Dotted] = Field([], description="An apply_patch envelope.")
    search: list[Dotted] = Field([], description="A folder that is searched; the working folder if absent.")
    glob: list[Dotted] = Field([], description="A pattern of paths that are read, from the searched folder.")
    names: list[Dotted] = Field([], description="A search's pattern, if only the names of files come back.")
    url: list[Dotted] = Field([], description="A URL.")
    uri: list[Dotted] = Field([], description="A web URL, a file: URL that is read, or a name of the tool's own.")
    media: list[Dotted] = Field([], description="A URL, or a path that is read.")
    prose: list[Dotted] = Field([], description="Text whose URLs are fetched.")


class ToolUse(NamedTuple):
    """A call, with what the table says of its tool."""

    entry: Mapping[str, list[str]]
    params: Json
    wrapped: bool = False
    """It came inside OpenClaw's `tool_call`, and will come again under its own name: refuse now, but ask then."""


class ToolTable:
    """`extra` is keyed by tool name or glob.

    An entry that names a tool as its host does replaces the built-in one. Under any other spelling it only adds to it.
    """

    def __init__(self, extra: Mapping[str, ToolFields] | None = None) -> None:
        self._extra = {name.lower(): fields.model_dump(exclude_defaults=True) for name, fields in (extra or {}).items()}
        self._globs = {glob: ToolGlobs([glob]) for glob in self._extra}
        self._entry = lru_cache(maxsize=1024)(self._find)

    def use(self, event: ToolCall) -> ToolUse:
        params = event.params
        if event.model_extra and event.model_extra.get("toolKind") == "code_mode_exec":
            return ToolUse({}, params)  # JavaScript under the name `exec`; each tool that it calls is an event
        if event.tool_name == "tool_call":
            inner, args = params.get("id"), params.get("args")
            if isinstance(inner, str) and isinstance(args, dict):
                return ToolUse(self._entry(inner[-512:].rpartition(":")[2]), args, wrapped=True)
        return ToolUse(self._entry(event.tool_name), params)

    def _find(self, tool_name: str) -> Mapping[str, list[str]]:
        for glob in (tool_name.lower(), *self._extra):
            if glob in self._extra and self._globs[glob].match_exactly(tool_name):
                return self._extra[glob]
        entry = dict(built_in_entry(tool_name))
        for glob, added in self._extra.items():
            if self._globs[glob].match_any_spelling(tool_name):
                entry |= {kind: list(dict.fromkeys([*entry.get(kind, ()), *added[kind]])) for kind in added}
        return entry
