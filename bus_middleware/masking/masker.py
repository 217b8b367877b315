"""Finds secrets by their form or their value, never by a field's name. One detector serves `secrets` and the log.

Patterns are RE2 over UTF-8 bytes: time is linear, and a key between Chinese characters has boundaries like any other.
"""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from bus_middleware.masking.formats import FORMATS, Format

MASK = "[REDACTED]"
NAMED = "the value of a guarded environment variable"


def without_settings(ctx: dict[str, Any]) -> dict[str, Any]:
    """A host's `ctx` may hold its gateway's whole configuration, with tokens of no known form."""
    return ctx | {key: MASK for key in ("config", "cfg") if key in ctx} if "config" in ctx or "cfg" in ctx else ctx


class Secret(NamedTuple):
    start: int
    end: int
    """Offsets in the text's UTF-8."""
    kind: str


# A word also starts after an escape that ends in a letter or digit: \n, \u4e2d, %3D, or a terminal's colour code.
_WORD_START = r"(?:^|[^A-Za-z0-9]|\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9a-fA-F]{2}|\[[0-9;]*m)"


def _compile(pattern: bytes, *, capture: bool = True) -> Any:
    import re2  # most commands mask nothing

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    options.never_capture = not capture
    options.log_errors = False
    return re2.compile(pattern, options)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _spellings(value: str) -> set[bytes]:
    """As it is, in a JSON string, in a URL, and in base64: alone, or at any place in longer data."""
    raw = _utf8(value)
    texts = (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], quote(raw, safe=""), quote_plus(raw))
    inside = (b64encode(bytes(n) + raw)[(4 * n + 2) // 3 : 4 * (n + len(raw)) // 3] for n in range(3))
    return {raw, b64encode(raw).rstrip(b"="), *(each for each in inside if len(each) >= 8), *map(_utf8, texts)}


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value with each string changed. Keys that become alike are told apart by their position."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    changed = {}
    for index, (key, item) in enumerate(value.items()):
        name = change(key)
        if name != key and (name in changed or name in value):
            name = f"{name} {index}"
        changed[name] = map_texts(item, change)
    return changed


class Masker:
    """`named` are values to find beside the known formats."""

    def __init__(self, named: Iterable[str] = ()) -> None:
        self._named = sorted({spelling for value in named if value not in MASK for spelling in _spellings(value)})
        starts = ["".join(f"\\x{byte:02x}" for byte in value[:32]) for value in self._named]
        self._anything = _compile("|".join([form.pattern for form in FORMATS] + starts).encode(), capture=False)

    def suspect(self, data: bytes) -> bool:
        """False only if no UTF-8 text inside `data`, such as the strings of a msgpack value, holds a secret."""
        return self._anything.search(data) is not None

    def find(self, text: str) -> list[Secret]:
        """In order of position. They may overlap."""
        data = _utf8(text)
        return sorted([*self._find_named(data), *_find_formats(data)]) if self.suspect(data) else []

    def text(self, text: str) -> str:
        """`text` with a mask for each secret. Masking the result again changes nothing."""
        while secrets := self.find(text):  # a mask can give its neighbour the boundary that it lacked
            data, kept, position = _utf8(text), [], 0
            for start, end, _ in secrets:
                if start >= position:
                    kept.append(data[position:start])
                position = max(position, end)
            text = MASK.encode().join([*kept, data[position:]]).decode(errors="surrogatepass")
        return text

    def value(self, value: Any) -> Any:
        """A copy of a JSON value with every string masked, keys included."""
        return map_texts(value, self.text)

    def secrets_in(self, value: Any) -> set[str]:
        """The secrets themselves, from every string of a JSON value."""
        found: set[str] = set()

        def note(text: str) -> str:
            if secrets := self.find(text):
                data = _utf8(text)
                found.update(data[start:end].decode(errors="ignore") for start, end, _ in secrets)
            return text

        map_texts(value, note)
        return found

    def _find_named(self, data: bytes) -> Iterator[Secret]:
        for value in self._named:
            end = 0
            while (start := data.find(value, end)) >= 0:
                end = start + len(value)
                yield Secret(start, end, NAMED)


@cache
def _searches() -> list[tuple[Format, Any]]:
    return [(f, _compile((f"{_WORD_START}({f.pattern})" if f.is_word else f.pattern).encode())) for f in FORMATS]


def _find_formats(data: bytes) -> Iterator[Secret]:
    for form, search in _searches():
        group = min(search.groups, 1)
        for match in search.finditer(data):
            start, end = match.span(group)
            runs_on = form.is_word and data[end : end + 1].isalnum()
            if not runs_on and form.confirm(data[start:end], match):
                yield Secret(start, end, form.kind)
