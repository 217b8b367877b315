"""`use: paths`: keeps file tools inside read and write roots, and away from denied files."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from pydantic import Field

from bus_middleware.hooks.events import ToolCall
from bus_middleware.tools.fields import SPACES, FieldError, texts
from bus_middleware.tools.paths import (
    MAX_PATH,
    MAX_READINGS,
    PATH_KINDS,
    other_readings,
    paths_of,
    plain_path,
    scheme_of,
    with_home,
)
from bus_middleware.validators.base import Check, Protect, Site
from bus_middleware.validators.location import UNKNOWN_FOLDER, Location
from bus_middleware.validators.places import GLOB_CHARACTER, Placed, absolute, alternatives, within
from bus_middleware.validators.protected import FileList, ProtectedFiles
from bus_middleware.validators.refusals import RuleError, lift_by_adding, refusing, shown
from bus_middleware.validators.tools import ToolUse
from bus_middleware.validators.units import Place
from bus_middleware.worker.context import Context

MAX_PATHS = 2000
CWD = "$CWD"

# Another user's home, a drive letter, a Windows share or parent step, and a file: URL that names a machine.
_FOREIGN = re.compile(r"(?i)@?(?:~[\w+-]+$|~[\w.+-]+/|~?\\|[a-z]:[/\\]|\.\.\\|file://(?!/|localhost/))")
# One with a control character is a URL to some tools, and a relative path to others.
_FILE_URL = re.compile(r"(?i)@?file:[^\0-\x1f]*")
_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")


_FAULTS = {
    "ours": "is denied by {}. Work without it, or ask the user.",
    "readOnly": "is read-only, by {}. Leave it as it is, or ask the user to change it.",
    "secret": "holds secrets, and is denied by {}. Work from a template such as .env.example, or ask the user.",
}


class Paths(Placed):
    """With neither `read` nor `write`, every path is allowed that `deny` does not match."""

    write: list[Place] | None = Field(None, description="Folders to write and read. $CWD is the workspace.")
    read: list[Place] | None = Field(None, description="Folders to read only.")
    deny: list[Place] = Field([], description="Globs that are refused even inside a root; !glob is an exception.")

    def handler(self, site: Site) -> Check:
        if self.write is None and self.read is None and not self.deny and site.protect == Protect():
            raise ValueError("needs write, read or deny: with none of them it would allow every path")
        return refusing(site, _PathCheck(self, site).inspect)


class _Touch(NamedTuple):
    field: str
    given: str
    writes: bool = False
    named: bool = True
    """The call holds this very path, so a host that resolves paths must have resolved it."""
    searches: bool = False
    whole: bool = False
    """All that it holds is copied or moved with it."""
    shows: bool = True
    """False if only the names of files come back."""
    is_pattern: bool = False


class _PathCheck:
    def __init__(self, options: Paths, site: Site) -> None:
        def roots(places: list[str] | None) -> list[str]:
            found = []
            for place in (each.removesuffix("/**") or "/" for each in places or ()):
                if "*" in place:
                    raise ValueError(f"{place!r} is a glob, but a root is a folder (globs belong in deny)")
                found += [place] if place.partition("/")[0] == CWD else options.locate(place, site)
            return found

        self._cwd, self._home = options.host_cwd(site), options.host_home()
        self._site, self._protected = site, ProtectedFiles(options, site, "deny", options.deny)
        self._writable = ["/"] if options.write is None and options.read is None else roots(options.write)
        self._readable = self._writable + roots(options.read)

    def inspect(self, use: ToolUse, event: ToolCall, ctx: Context) -> None:
        touches = list(islice(_touches(use, event), MAX_PATHS + 1))
        if not touches:
            return
        if len(touches) > MAX_PATHS:
            raise FieldError(f"{touches[-1].field} is past the limit of {MAX_PATHS} paths a call; split the call.")
        location = Location(event, ctx, self._cwd)
        workspaces = {location.workspace, location.real_workspace}
        seen: set[str] = set()
        for touch in touches:
            readings = self._readings(touch, location)
            spellings = {absolute(reading, location.cwd) for reading in readings}
            targets = location.places(touch.given)
            if not targets:
                if touch.field.startswith("derivedPaths[") and spellings <= seen:
                    continue  # the host's own spelling of a path that has just been judged
                _require_no_link(touch, event, wrapped=use.wrapped)
                targets = {absolute(reading, location.real_cwd) for reading in readings}
            targets |= {absolute(reading, location.real_cwd) for reading in other_readings(touch.given)}
            seen |= spellings
            for path in spellings | targets | (set() if touch.writes else _lookalikes(spellings | targets)):
                if touch.is_pattern or self._protected.may_cover(path):
                    self._require_unprotected(touch, path)
            for path in targets:
                self._require_root(touch, path, workspaces)
                if touch.whole or (touch.searches and not any(self._is_project(path, each) for each in workspaces)):
                    self._require_nothing_denied_inside(touch, path)

    def _lists(self, touch: _Touch) -> Iterator[FileList]:
        for files in self._protected.lists:
            if touch.writes or files.kind == "ours" or (files.kind == "secret" and touch.shows):
                yield files

    def _require_unprotected(self, touch: _Touch, path: str) -> None:
        for files in self._lists(touch):
            glob = files.globs.match(path)
            if not glob and touch.is_pattern and touch.shows:
                glob = files.globs.named_by(path, dotfiles=True)
            if glob:
                raise _refusal(touch, _FAULTS[files.kind].format(glob), path, files.lift(glob, path))

    def _require_nothing_denied_inside(self, touch: _Touch, folder: str) -> None:
        for files in self._lists(touch):
            glob = files.globs.anchored_reached_by(folder, holders=True)
            if glob := glob or (files.globs.named_by(folder, holders=True) if touch.whole else None):
                advice = "Name the files that you need." if touch.whole else "Search a narrower folder."
                raise _refusal(touch, f"holds {glob}, which is denied. {advice}", folder, files.lift(glob, folder))

    def _is_project(self, folder: str, workspace: str) -> bool:
        """The agent's own project may be searched whatever it holds, or it could not work."""
        return within(folder, workspace) or (within(workspace, folder) and not within(self._home, folder))

    def _readings(self, touch: _Touch, location: Location) -> set[str]:
        """Each path that some host would take the text to mean."""
        given = touch.given
        if len(given) > MAX_PATH:
            raise _refusal(touch, f"is past the limit of {MAX_PATH} characters; send a shorter path.")
        trimmed = given.strip(SPACES)
        if (
            "\0" in given
            or _FOREIGN.match(trimmed)
            or (scheme_of(given) == "file" and not _FILE_URL.fullmatch(trimmed))
        ):
            raise _refusal(touch, "is not a path that can be checked; send a plain absolute path.")
        try:
            plain = with_home(plain_path(given), self._home)
        except ValueError:
            raise _refusal(touch, "is not a valid file: URL; send a plain absolute path.") from None
        if len(others := other_readings(given)) >= MAX_READINGS:
            raise _refusal(touch, "is percent-encoded too many times; send a plain absolute path.")
        if plain.startswith("/"):
            return {plain, *others}
        if location.cwd_unknown:
            raise _refusal(touch, f"is relative, and {UNKNOWN_FOLDER}. Send an absolute path.")
        return {plain, *others, *([given] if given != trimmed or given.startswith("@") else [])}

    def _require_root(self, touch: _Touch, path: str, workspaces: set[str]) -> None:
        roots = self._writable if touch.writes else self._readable
        folders = [
            absolute(workspace + root.removeprefix(CWD), "/") if root.startswith(CWD) else root
            for root in roots
            for workspace in workspaces
        ]
        if not any(within(path, folder) for folder in folders):
            verb = "written" if touch.writes else "read"
            advice = f"Use a path under {', '.join(dict.fromkeys(folders))}." if folders else "Ask the user."
            option, folder = "write" if touch.writes else "read", path if touch.searches else posixpath.dirname(path)
            note = lift_by_adding(option, GLOB_CHARACTER.split(folder)[0], self._site.option(option))
            raise _refusal(touch, f"is outside the folders that may be {verb}. {advice}", path, note)


def _lookalikes(paths: set[str]) -> set[str]:
    """Where a file is missing, OpenClaw reads one whose name has plain spaces, or the other kind of apostrophe."""
    plain = {_ODD_SPACE.sub(" ", path).replace("\u2018", "'").replace("\u2019", "'") for path in paths}
    return plain | {path.replace("'", "\u2019") for path in plain}


def _require_no_link(touch: _Touch, event: ToolCall, *, wrapped: bool) -> None:
    """For a path that the host has not resolved. It is judged as spelled only if the host resolves none, or vouches."""
    if event.linked_paths is not None:
        if touch.given in event.linked_paths:
            raise _refusal(touch, "leads to no place that can be checked; send a plain absolute path.")
    elif event.resolved_paths is not None and touch.named and not wrapped:
        raise _refusal(touch, "is missing from the host's resolvedPaths. Tell the operator.")


def _refusal(touch: _Touch, fault: str, path: str = "", note: str | None = None) -> FieldError:
    meaning = f" ({shown(path)})" if path and path != touch.given else ""
    return RuleError(f'{touch.field} "{shown(touch.given)}"{meaning} {fault}', note)


def _patterns(globs: str) -> list[str]:
    """Claude Code takes several in one text, with spaces or commas between."""
    whole = [] if globs.startswith("!") else list(alternatives(globs))
    parts = [part for glob in whole for part in re.split(r"[\s,]+", glob) if part and not part.startswith("!")]
    return list(dict.fromkeys(whole + parts))


def _touches(use: ToolUse, event: ToolCall) -> Iterator[_Touch]:
    entry, folders = use.entry, []
    shows = "names" not in entry
    trees = {field for field, _ in texts(entry, "tree", use.params)}
    for kind in PATH_KINDS:
        if kind in entry:
            for field, given in paths_of(entry, kind, use.params):
                folders += [given] if kind == "search" else []
                searches = kind == "search" and "glob" in entry
                writes = kind in ("write", "patch")
                yield _Touch(field, given, writes, searches=searches, whole=field in trees, shows=shows)
    for kind in ("url", "uri"):
        for field, url in texts(entry, kind, use.params):
            if scheme_of(url) == "file":
                yield _Touch(field, url, named=False)
    starts_here = "search" in entry and not folders
    for field, globs in texts(entry, "glob", use.params):
        if len(globs) > MAX_PATH or globs.count("{") > 16:
            raise FieldError(f"{field} is past the limit of {MAX_PATH} characters or 16 braces; send a simpler glob.")
        for glob in _patterns(globs):
            if ".." in GLOB_CHARACTER.split(glob, 1)[-1].split("/")[1:] and GLOB_CHARACTER.search(glob):
                raise FieldError(f'{field} "{shown(glob)}" has .. after a wildcard; name the folder directly.')
            anchored = glob.startswith(("/", "~"))
            starts_here = starts_here and not anchored
            for pattern in [glob] if anchored or not folders else [f"{folder}/{glob}" for folder in folders]:
                yield _Touch(field, pattern, named=False, shows=shows, is_pattern=True)
    if starts_here:
        yield _Touch(entry["search"][0].removesuffix("?"), ".", named=False, searches="glob" in entry, shows=shows)
    only_reads = "write" not in entry and "patch" not in entry and ("read" in entry or "search" in entry)
    for index, given in enumerate(event.derived_paths or ()):
        yield _Touch(f"derivedPaths[{index}]", given, writes=not only_reads)
