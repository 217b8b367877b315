"""JSON through the standard library's C core alone: `json` imports `re`, which `busmw-hook` has no time for."""

from _json import encode_basestring_ascii, make_encoder, make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Options:
    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_int = int
    parse_float = parse_constant = float


_scan = make_scanner(_Options)  # type: ignore[arg-type]
_encode = make_encoder(None, repr, encode_basestring_ascii, None, ":", ",", False, False, True)


def loads(data: bytes) -> "Any":
    text = data.decode().strip(" \t\r\n")
    try:
        value, end = _scan(text, 0)
        if end == len(text):
            return value
    except (StopIteration, SystemError):  # the core can only describe a fault once `json` is loaded
        pass
    import json

    return json.loads(text)


def dumps(value: object) -> str:
    """One line of ASCII."""
    return "".join(_encode(value, 0))
