"""The tool table as validators see it: the built-in entries, under those of the policy's `tools` key."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import Field

from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Closed, Json
from bus_middleware.hooks.tools import built_in_entry, known_names

Dotted = Annotated[str, Field(pattern=r"^[^.]+(\.[^.]+)*$")]


class ToolFields(Closed):
    """Which parameters of a tool hold what, as dotted paths. `*` is any element; `name?` may be null."""

    command: list[Dotted] = Field([], description="Shell text.")
    argv: list[Dotted] = Field([], description="Shell text, or a program and its arguments as a list.")
    keys: list[Dotted] = Field([], description="Text typed into a running program, which may be a shell.")
    cwd: list[Dotted] = Field([], description="The folder that the command runs in.")
    env: list[Dotted] = Field([], description="An object of variables for the command.")
    read: list[Dotted] = Field([], description="A path that is read.")
    write: list[Dotted] = Field([], description="A path that is written, moved or deleted.")
    patch: list[Dotted] = Field([], description="An apply_patch envelope.")
    search: list[Dotted] = Field([], description="A folder that is searched; the working folder if absent.")
    glob: list[Dotted] = Field([], description="A pattern of paths that are read, from the searched folder.")
    url: list[Dotted] = Field([], description="A URL.")
    media: list[Dotted] = Field([], description="A URL, or a path that is read.")
    prose: list[Dotted] = Field([], description="Text whose URLs are fetched, unless a url parameter is sent.")


class ToolUse(NamedTuple):
    """A call, with what the table says of its tool."""

    entry: Mapping[str, list[str]]
    params: Json
    wrapped: bool = False
    """It came inside OpenClaw's `tool_call`, and will come again under its own name: refuse now, but ask then."""


class ToolTable:
    """`extra` is keyed by tool name or glob, in any letter case. An entry replaces the built-in one."""

    def __init__(self, extra: Mapping[str, ToolFields] | None = None) -> None:
        self._extra = {name.lower(): fields.model_dump(exclude_defaults=True) for name, fields in (extra or {}).items()}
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
        for name in known_names(tool_name):
            for pattern in (name, *self._extra):
                if pattern in self._extra and fnmatchcase(name, pattern):
                    return self._extra[pattern]
        return built_in_entry(tool_name)
