"""The paths in a call, as text."""

from bus_middleware.tools.fields import SPACES, FieldError, repaired, texts
from bus_middleware.tools.table import built_in_entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from bus_middleware.tools.fields import Entry

MAX_PATH = 4096
MAX_READINGS = 40
PATH_KINDS = ("read", "write", "patch", "search", "cwd", "media")
PATCH_START = "*** Begin Patch"
WEB_SCHEMES = ("http", "https", "ftp", "ws", "wss")

_PATCH_VERBS = ("*** Add File", "*** Delete File", "*** Update File", "*** Move to")
_CONTROLS = dict.fromkeys(range(ord(" ") + 1))


def patch_paths(patch: str) -> "Iterator[str]":
    """Every file that an `apply_patch` envelope adds, deletes, updates or moves to."""
    updating = may_move = False
    for line in patch.split("\n"):
        verb, _, path = line.strip(SPACES).partition(": ") if "*** " in line else ("", "", "")
        # Inside an update, an indented line is context, until some other `***` line ends the update.
        if line.startswith("***") or not updating or (may_move and verb == "*** Move to"):
            updating = verb in _PATCH_VERBS[2:]
            if verb in _PATCH_VERBS:
                yield path
        may_move = verb == "*** Update File"


def scheme_of(source: str) -> str:
    """What stands before the first colon, without the control characters that a URL parser drops. Empty if none."""
    head, colon, _ = source.partition(":")
    return head.strip(SPACES).translate(_CONTROLS).removeprefix("@").lower() if colon else ""


def is_remote(source: str) -> bool:
    """Whether a parameter that takes a path or a URL holds a URL other than a `file:` one."""
    scheme = scheme_of(source)
    if scheme == "file" or len(scheme) < 2 or "/" in scheme:
        return False
    return scheme in (*WEB_SCHEMES, "data") or source.partition(":")[2].startswith(("/", "\\"))


def paths_of(entry: "Entry", kind: str, params: object) -> "Iterator[tuple[str, str]]":
    """The parameter's name and the path as given, for each path of one kind. Raises FieldError."""
    for field, text in texts(entry, kind, params):
        if kind == "patch":
            if PATCH_START not in text:
                raise FieldError(f"{field} is not a patch; start it with {PATCH_START}.")
            yield from ((field, path) for path in patch_paths(text))
        elif kind in ("read", "write") or (text and not (kind == "media" and is_remote(text))):
            yield field, text


def plain_path(given: str) -> str:
    """A path as hosts read it: trimmed, and without an `@` or `file://` before it. `~` is left to the caller."""
    path = repaired(given.strip(SPACES).removeprefix("@").lstrip(SPACES))
    if path[:5].lower() != "file:":
        return path
    from urllib.parse import unquote, urlsplit

    return unquote(urlsplit(path.replace("\\", "/")).path)


def other_readings(given: str) -> list[str]:
    """What else Gemini CLI takes a path for: `@/a` is relative to it, and it decodes `%2F` each time that it looks."""
    found = [given[1:].lstrip("/\\")] if given.startswith(("@/", "@\\")) else []
    if "%" in given:
        from urllib.parse import unquote

        for path in [given, plain_path(given), *found]:
            while path != (decoded := unquote(path)) and len(found) < MAX_READINGS:
                found += [decoded] if path.startswith("/") else [decoded, f"./{decoded}"]
                path = decoded
    return found


def with_home(path: str, home: str) -> str:
    return home + path[1:] if path.partition("/")[0] == "~" else path


def touched_paths(tool_name: str, params: object) -> list[str]:
    """The paths in a call, as given: the keys that a host puts in `event.resolvedPaths`."""
    entry = built_in_entry(tool_name)
    try:
        return list(dict.fromkeys(path for kind in PATH_KINDS for _, path in paths_of(entry, kind, params)))
    except FieldError:
        return []  # the validator meets the same fault, and says what it is


def is_file_tool(tool_name: str) -> bool:
    entry = built_in_entry(tool_name)
    return any(kind in entry for kind in PATH_KINDS) and "command" not in entry and "argv" not in entry


def search_patterns(tool_name: str, params: object) -> list[str]:
    """Each pattern of a search, joined to the folder that is searched."""
    entry = built_in_entry(tool_name)
    try:
        folders = [folder for _, folder in paths_of(entry, "search", params)]
        return [f"{folder}/{glob}" for folder in folders for _, glob in texts(entry, "glob", params)]
    except FieldError:
        return []
