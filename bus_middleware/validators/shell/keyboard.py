"""What a call types into a running program, from its text, bytes and names of keys."""

import re
from collections.abc import Iterator

from bus_middleware.tools.fields import SPACES, FieldError, texts
from bus_middleware.validators.shell.limits import MAX_CHARACTERS
from bus_middleware.validators.tools import ToolUse

TYPED_KINDS = ("keys", "literal", "hex", "press")

_NAMED_KEYS = {
    **dict.fromkeys(("enter", "return", "kpenter"), "\r"),
    **dict.fromkeys(("bspace", "backspace"), "\x7f"),
    **dict.fromkeys(("escape", "esc"), "\x1b"),
    **{f"kp{char}": char for char in "0123456789/*-+."},
    "space": " ",
    "tab": "\t",
}
_SILENT_KEY = re.compile(
    r"up|down|left|right|home|end|p(?:age|g)up|pagedown|pgdn|[pn]page|insert|[id]c|del(?:ete)?|btab"
)
_FUNCTION_KEY = re.compile(r"f(?:[1-9]|1[0-2])")
_MODIFIED_KEY = re.compile(r"(?is)((?>(?:[cms]-(?=.))*))(.*)")
_BYTE = re.compile(r"(?i)(?:0x)?[0-9a-f]{1,2}")
_KEYSTROKE = re.compile(r"(?s)\x1b(?:\[[0-9;]*+[@-~]|O[A-Z])|.")


def typed_texts(use: ToolUse) -> Iterator[tuple[str, str]]:
    """Each with its parameters' names. Text with editing keys comes twice: as a pipe passes it, and as a terminal."""
    for field, text in (*texts(use.entry, "keys", use.params), *_joined(use)):
        if len(text) > MAX_CHARACTERS:
            raise FieldError(f"{field} is past the limit of {MAX_CHARACTERS} characters; split it.")
        piped = text.replace("\r", "\n")
        yield from ((field, each) for each in dict.fromkeys([piped, _edited(piped)]))


def _joined(use: ToolUse) -> Iterator[tuple[str, str]]:
    """OpenClaw's `process` sends all three at once, in this order."""
    literal, bytes_, keys = (list(texts(use.entry, kind, use.params)) for kind in ("literal", "hex", "press"))
    if fields := dict.fromkeys(field.partition("[")[0] for field, _ in (*literal, *bytes_, *keys)):
        decoded = bytes(_byte(field, text) for field, text in bytes_).decode(errors="replace")
        yield " + ".join(fields), "".join([*(text for _, text in literal), decoded, *(_key(name) for _, name in keys)])


def _byte(field: str, text: str) -> int:
    if not _BYTE.fullmatch(digits := text.strip(SPACES)):
        raise FieldError(f'{field} is not one byte in hexadecimal; send each byte by itself, such as "0d".')
    return int(digits, 16)


def _key(name: str) -> str:
    """What a key types. A name that is no key's is typed as it stands."""
    name = name.strip(SPACES)
    if len(name) == 2 and name[0] == "^" and (control := _control(name[1])):
        return control
    _, modifiers, key, _ = _MODIFIED_KEY.split(name, maxsplit=1)
    if _SILENT_KEY.fullmatch(key.lower()) or _FUNCTION_KEY.fullmatch(key.lower()):
        return ""
    if len(key) != 1:
        return _NAMED_KEYS.get(key.lower(), key)
    key = key.upper() if "s" in modifiers.lower() else key
    return (_control(key) or key) if "c" in modifiers.lower() else key


def _control(char: str) -> str | None:
    code = ord(char.upper()[0])
    return chr(code ^ 64) if ord("?") <= code <= ord("_") else None


def _edited(text: str) -> str:
    """After Backspace, Ctrl-W, Ctrl-U and Ctrl-C have erased what they erase. Other control keys type nothing."""
    kept = ["\n"]
    for key in _KEYSTROKE.findall(text):
        if key in ("\x7f", "\b") and kept[-1] != "\n":
            kept.pop()
        elif key == "\x17":
            while kept[-1] in " \t":
                kept.pop()
            while kept[-1] not in " \t\n":
                kept.pop()
        elif key in ("\x15", "\x03"):
            while kept[-1] != "\n":
                kept.pop()
        elif key in ("\n", "\t") or (key >= " " and key != "\x7f"):
            kept.append(key)
    return "".join(kept[1:])
