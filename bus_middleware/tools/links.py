"""Where the paths in a call lead on the host's machine. The OpenClaw plugin's paths.js does the same in JavaScript.

A host does not know which parameters the policy takes for paths, so it looks at every text. `event.linkedPaths` lists
those that pass through a symlink, and so also says that all the others lead where they are spelled.
"""

import os

from bus_middleware.tools.paths import (
    MAX_PATH,
    PATCH_START,
    other_readings,
    patch_paths,
    plain_path,
    search_patterns,
    touched_paths,
    with_home,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from bus_middleware.hooks.model import Json

_MAX_LINKS = 40
_MAX_PATH_BYTES = os.pathconf("/", "PC_PATH_MAX")

UNSTABLE_REWRITE = (
    "A plugin rewrote this call to a path through a symlink, and to another when asked again, so the path cannot be "
    "checked. Tell the operator."
)


def tool_call(tool: str, params: "Json", ctx: "Json") -> "Json":
    """The event for `before_tool_call`. `ctx` has the absolute `cwd` and `workspaceDir` that are sent with it."""
    folders = _Folders(ctx)
    event: Json = {"toolName": tool, "params": params, "linkedPaths": folders.linked(tool, params)}
    if paths := touched_paths(tool, params):
        places = {path: folders.real_path(path) for path in (folders.cwd, folders.workspace, *paths)}
        event["resolvedPaths"] = {path: place for path, place in places.items() if place}
    return event


def with_new_links(event: "Json", result: "Json", ctx: "Json") -> "Json | None":
    """The event to send again, if a verdict's rewrite has a path through a symlink that the validators did not know of.

    The first verdict is then void. If the second has such a path too, the adapter refuses with UNSTABLE_REWRITE.
    """
    if result.get("params") is None:
        return None
    links = event["linkedPaths"] | _Folders(ctx).linked(event["toolName"], result["params"])
    return None if links == event["linkedPaths"] else event | {"linkedPaths": links}


def as_run(event: "Json", params: "Json") -> "Json":
    """A call's event once it is rewritten. Where the old parameters' paths lead says nothing of the new ones."""
    kept = {key: value for key, value in event.items() if key not in ("resolvedPaths", "linkedPaths")}
    return kept | {"params": params}


class _Folders:
    def __init__(self, ctx: "Json") -> None:
        self.cwd: str = os.path.abspath(ctx["cwd"])
        self.workspace: str = os.path.abspath(ctx["workspaceDir"])
        self._cwd_unknown = bool(ctx.get("cwdUnknown"))
        self._home = os.path.expanduser("~")
        self._listings: dict[str, dict[str, str]] = {}
        self._is_link: dict[str, bool] = {}

    def real_path(self, given: str) -> str | None:
        """None if no file can have that name, or if that cannot be told."""
        if self._depends_on_unknown_folder(given):
            return None
        try:
            return self._followed(os.path.join(self.cwd, self._plain(given))) if len(given) <= MAX_PATH else None
        except ValueError:
            return None

    def linked(self, tool: str, params: "Json") -> dict[str, list[str]]:
        texts = dict.fromkeys([self.cwd, self.workspace, *texts_of(params), *search_patterns(tool, params)])
        found = {text: self._places(text) for text in texts if len(text) <= MAX_PATH}
        return {text: places for text, places in found.items() if places is not None}

    def _plain(self, given: str) -> str:
        return with_home(plain_path(given), self._home)

    def _places(self, given: str) -> list[str] | None:
        """Every place that a tool could reach by this text. Empty if that cannot be told; None if it meets no link.

        Some tools take `@a`, `~` and `file:` as they stand, and some drop `link/..` before the system can follow it.
        """
        if self._depends_on_unknown_folder(given):
            return []
        try:
            plain = self._plain(given)
            spellings = {plain, with_home(given, self._home), given, *other_readings(given)}
            spellings |= {self._as_on_disk(each) for each in spellings if not each.isascii()}
            readings = set(filter(self._may_meet_a_link, spellings))
            if not readings:
                return None
            paths = {os.path.join(self.cwd, each) for each in readings | {plain}}
            places = set(map(self._followed, paths | set(map(os.path.normpath, paths))))
            spelled = plain if plain.startswith("/") else os.path.join(self._followed(self.cwd), plain)
        except ValueError:
            return []
        return None if places == {os.path.normpath(spelled)} else sorted(places)

    def _depends_on_unknown_folder(self, given: str) -> bool:
        """`@/../a` and `file:/../a` are absolute to some tools, and `a` in their own folder to others."""
        return self._cwd_unknown and not with_home(given, self._home).startswith("/") and ".." in given.split("/")

    def _as_on_disk(self, path: str) -> str:
        """Where a name is absent, the MCP filesystem server takes one that is the same after Unicode normalization."""
        from unicodedata import normalize

        found, steps = "/", os.path.normpath(os.path.join(self.cwd, path)).split("/")
        spelled = os.path.join(found, *steps)
        for index, step in enumerate(steps):
            if not os.path.lexists(os.path.join(found, step)):
                if found not in self._listings:
                    names = os.listdir(found) if os.path.isdir(found) and os.access(found, os.R_OK) else []
                    self._listings[found] = {normalize("NFC", name): name for name in names}
                step = self._listings[found].get(normalize("NFC", step), "")
                if not step:
                    found = os.path.join(found, *steps[index:])
                    break
            found = os.path.join(found, step)
        return path if found == spelled else found

    def _may_meet_a_link(self, path: str) -> bool:
        """Most texts are not paths, and one look at their first step tells."""
        steps = path.split("/")
        return ".." in steps or os.access(f"{self.cwd}/{steps[0]}", os.F_OK, follow_symlinks=False)

    def _followed(self, path: str) -> str:
        """As `os.path.realpath`. Raises ValueError where that would stop: in a loop, or past the longest path."""
        steps, real, links = path.split("/")[::-1], "", 0
        while steps:
            step = steps.pop()
            if step in ("", ".", ".."):
                real = real.rpartition("/")[0] if step == ".." else real
                continue
            place = f"{real}/{step}"
            if place not in self._is_link:
                if len(os.fsencode(place)) >= _MAX_PATH_BYTES and os.path.isdir(real) and len(os.fsencode(step)) < 256:
                    raise ValueError("it leads deeper than the system can say")
                self._is_link[place] = os.path.islink(place)
            if not self._is_link[place]:
                real = place
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise ValueError("too many links")
            target = os.readlink(place)
            real = "" if target.startswith("/") else real
            steps += target.split("/")[::-1]
        return real or "/"


def texts_of(value: object) -> "Iterator[str]":
    if isinstance(value, str):
        yield value
        if PATCH_START in value:
            yield from patch_paths(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_of(item)
