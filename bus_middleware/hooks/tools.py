"""Which parameters of which tool are commands, paths and URLs. The table is tools.json, by lower-case tool name.

Host adapters start a process for each call, so this module imports only what is quick to import.
"""

import os

from bus_middleware.hooks.quick_json import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    Entry = Mapping[str, list[str]]
    """A kind of value (`command`, `read`, `url`...), to the dotted paths of the parameters that hold one."""

with open(os.path.join(os.path.dirname(__file__), "tools.json"), "rb") as _file:  # noqa: PTH118, PTH120, PTH123
    TABLE: "dict[str, Entry]" = loads(_file.read())

PATH_KINDS = ("read", "write", "patch", "search", "cwd", "media")

_TYPE_NAMES = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "null"}
_PATCH_VERBS = ("*** Add File", "*** Delete File", "*** Update File", "*** Move to")
# Hosts trim a header line with JavaScript's or Rust's idea of white space.
_SPACES = " \t\r\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))


class FieldError(ValueError):
    """A parameter cannot be judged. The message starts with its name and says what to send instead."""


def wrong_type(field: str, value: object, wanted: str) -> FieldError:
    return FieldError(f"{field} is {_TYPE_NAMES.get(type(value), 'a number')}; send {wanted}.")


def walk(params: object, dotted: str) -> "Iterable[tuple[str, object]]":
    """The values at a dotted path, each with its own name, such as `records[1].date`.

    `*` is every element of a list or object, and digits index a list. An absent key gives nothing, and so does a
    null under a key that ends in `?`. Raises FieldError where the path runs into something that has no parts.
    """
    found: Iterable[tuple[str, object]] = [("", params)]
    for step in dotted.split("."):
        found = _parts(found, step.removesuffix("?"), keep_null=not step.endswith("?"))
    return found


def _parts(found: "Iterable[tuple[str, object]]", key: str, *, keep_null: bool) -> "Iterator[tuple[str, object]]":
    for field, value in found:
        if isinstance(value, dict):
            for each in value if key == "*" else (key,) if key in value else ():
                if keep_null or value[each] is not None:
                    yield f"{field}.{each}" if field else each, value[each]
        elif isinstance(value, list) and (key == "*" or key.isdecimal()):
            for index in range(len(value)) if key == "*" else range(len(value))[int(key) : int(key) + 1]:
                if keep_null or value[index] is not None:
                    yield f"{field}[{index}]", value[index]
        else:
            raise wrong_type(field, value, "a list" if key == "*" else "an object")


def texts(entry: "Entry", kind: str, params: object) -> "Iterator[tuple[str, str]]":
    """The name and value of each parameter of one kind. Raises FieldError for a value that is not text."""
    for dotted in entry.get(kind, ()):
        for field, value in walk(params, dotted):
            if not isinstance(value, str):
                raise wrong_type(field, value, "text")
            yield field, value


def known_names(tool_name: str) -> list[str]:
    """What the table may call a tool, best first. Hosts put an MCP server's name before its tools' names."""
    name = tool_name.strip().lower()
    if "__" in name:
        return [name, name.rpartition("__")[2]]
    if name.startswith("mcp_"):  # Gemini CLI's `mcp_server_tool` does not show where the server's name ends
        words = name.split("_")
        return [name, *("_".join(words[start:]) for start in range(2, len(words)))]
    return [name]


def built_in_entry(tool_name: str) -> "Entry":
    return next((TABLE[name] for name in known_names(tool_name) if name in TABLE), {})


def patch_paths(patch: str) -> "Iterator[str]":
    """Every file that an `apply_patch` envelope adds, deletes, updates or moves to."""
    updating = may_move = False
    for line in patch.split("\n"):
        verb, _, path = line.strip(_SPACES).partition(": ") if "*** " in line else ("", "", "")
        # Inside an update, an indented line is context, until some other `***` line ends the update.
        if line.startswith("***") or not updating or (may_move and verb == "*** Move to"):
            updating = verb in _PATCH_VERBS[2:]
            if verb in _PATCH_VERBS:
                yield path
        may_move = verb == "*** Update File"


def is_remote(source: str) -> bool:
    """Whether a parameter that takes a path or a URL holds a URL other than a `file:` one."""
    head, colon, rest = source.partition(":")
    scheme = "".join(char for char in head.strip()[:64] if char > " ").removeprefix("@").lower()
    if not colon or scheme == "file" or len(scheme) < 2 or "/" in scheme:
        return False
    return scheme in ("http", "https", "ftp", "ws", "wss", "data") or rest.startswith(("/", "\\"))


def paths_of(entry: "Entry", kind: str, params: object) -> "Iterator[tuple[str, str]]":
    """The parameter's name and the path as given, for each path of one kind. Raises FieldError."""
    for field, text in texts(entry, kind, params):
        if kind == "patch":
            if "*** Begin Patch" not in text:
                raise FieldError(f"{field} is not a patch; start it with *** Begin Patch.")
            yield from ((field, path) for path in patch_paths(text))
        elif kind in ("read", "write") or (text and not (kind == "media" and is_remote(text))):
            yield field, text


def repaired(text: str) -> str:
    """Without the stray `</arg_value>>` that some models add, and that OpenClaw drops before it acts."""
    trimmed = text.rstrip(">")
    return trimmed.removesuffix("</arg_value") if text.endswith(">>") and trimmed.endswith("</arg_value") else text


def plain_path(given: str) -> str:
    """A path as hosts read it: trimmed, and without an `@` or `file://` before it. `~` is left to the caller."""
    path = repaired(given.strip().removeprefix("@"))
    if path[:5].lower() != "file:":
        return path
    from urllib.parse import unquote, urlsplit

    return unquote(urlsplit(path.replace("\\", "/")).path)


def touched_paths(tool_name: str, params: object) -> list[str]:
    """The paths in a call, as given: the keys that a host puts in `event.resolvedPaths`."""
    entry = built_in_entry(tool_name)
    try:
        return list(dict.fromkeys(path for kind in PATH_KINDS for _, path in paths_of(entry, kind, params)))
    except FieldError:
        return []  # the validator meets the same fault, and says what it is
