"""Finds secrets by their form, their value or a well-known name. One detector serves `secrets` and the log.

Patterns are RE2 over UTF-8 bytes: time is linear, and a key between Chinese characters has boundaries like any other.
"""

import json
import re
from base64 import b64encode
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from bus_middleware.masking.formats import AWS_KEY_ID, FORMATS, WORD_START, Format
from bus_middleware.masking.names import AWS_SECRET, NAMES, VALUE, aws_secrets_beside

MASK = "[REDACTED]"
NAMED = "the value of a guarded environment variable"
_ALL_FORMATS = (*FORMATS, *NAMES)
# Not `(?:code)+`: `re` holds the GIL, and skips ahead quickly only to a pattern that starts with a literal.
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,40}[mK](?:\x1b\[[0-9;]{0,40}[mK])*")
_LONGEST_LABEL = 100  # characters; only the end of a longer one is read

Labels = tuple[object, ...]
"""What may name a string of a JSON value: its key, and the item before it."""


def without_settings(ctx: dict[str, Any]) -> dict[str, Any]:
    """A host's `ctx` may hold its gateway's whole configuration, with tokens of no known form."""
    return ctx | {key: MASK for key in ("config", "cfg") if key in ctx} if "config" in ctx or "cfg" in ctx else ctx


class Secret(NamedTuple):
    start: int
    end: int
    """Offsets in the text's UTF-8."""
    kind: str


def _options(*, capture: bool) -> Any:
    import re2  # most commands mask nothing

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    options.never_capture = not capture
    options.log_errors = False
    return options


def _compile(pattern: str, *, capture: bool = True) -> Any:
    import re2

    return re2.compile(pattern.encode(), _options(capture=capture))


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _spellings(value: str) -> set[bytes]:
    """As it is, in a JSON or Python string, in a URL, and in base64: alone, or at any place in longer data."""
    raw = _utf8(value)
    in_json = (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1])
    # Python escapes ' only in a string that has " too.
    in_python = (repr(value)[1:-1], repr(raw)[2:-1], repr(value + '"')[1:-2], repr(raw + b'"')[2:-2])
    texts = (*in_json, *in_python, quote(raw, safe=""), quote_plus(raw))
    inside = (b64encode(bytes(n) + raw)[(4 * n + 2) // 3 : 4 * (n + len(raw)) // 3] for n in range(3))
    return {raw, b64encode(raw).rstrip(b"="), *(each for each in inside if len(each) >= 8), *map(_utf8, texts)}


def labelled_items(value: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> Iterator[tuple[Any, Any, Labels]]:
    """Each key or index, with its item and the item's labels.

    The item before is a label in `["--flag", VALUE]`, `{"name": NAME, "value": VALUE}` and a row of credentials.
    """
    before = None
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield key, item, (key, before)
        before = item


def map_texts(value: Any, change: Callable[[str, Labels], str], labels: Labels = ()) -> Any:
    """A copy of a JSON value with each string changed. Keys that become alike are told apart by their position."""
    if isinstance(value, str):
        return change(value, labels)
    if isinstance(value, list | tuple):
        return [map_texts(item, change, its_labels) for _, item, its_labels in labelled_items(value)]
    if not isinstance(value, dict):
        return value
    changed = {}
    for index, (key, item, its_labels) in enumerate(labelled_items(value)):
        name = change(key, ())
        if name != key and (name in changed or name in value):
            name = f"{name} {index}"
        changed[name] = map_texts(item, change, its_labels)
    return changed


class Masker:
    """`named` are values to find beside the known formats."""

    def __init__(self, named: Iterable[str] = ()) -> None:
        self._named = sorted({spelling for value in named if value not in MASK for spelling in _spellings(value)})
        starts = ["".join(f"\\x{byte:02x}" for byte in value[:32]) for value in self._named]
        hints = [*(form.hint for form in _ALL_FORMATS), *starts, _COLOUR.pattern.decode()]
        self._anything = _compile("|".join(hints), capture=False)

    def suspect(self, data: bytes) -> bool:
        """False only if no UTF-8 text inside `data`, such as the strings of a msgpack value, holds a secret.

        A well-known name is enough to be suspected, since its value may be another string.
        """
        return self._anything.search(data) is not None

    def find(self, text: str, labels: Labels = ()) -> list[Secret]:
        """In order of position. They may overlap."""
        data = _utf8(text)
        secrets = [*self._find_plain(data), *self._find_coloured(data)] if self.suspect(data) else []
        if labels and VALUE.fullmatch(text):
            secrets += self._find_labelled(data, labels)
        return sorted(secrets)

    def text(self, text: str, labels: Labels = ()) -> str:
        """`text` with a mask for each secret. Masking the result again changes nothing."""
        while secrets := self.find(text, labels):  # a mask can give its neighbour the boundary that it lacked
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

        def note(text: str, labels: Labels) -> str:
            if secrets := self.find(text, labels):
                data = _utf8(text)
                found.update(data[start:end].decode(errors="ignore") for start, end, _ in secrets)
            return text

        map_texts(value, note)
        return found

    def _find_plain(self, data: bytes) -> list[Secret]:
        return [*self._find_named(data), *_find_formats(data)]

    def _find_coloured(self, data: bytes) -> Iterator[Secret]:
        """Those with a terminal's colour codes inside, as when a search highlights a key's prefix."""
        places, removed = [], [0]  # where each code was in the plain text, and the bytes removed up to it
        for code in _COLOUR.finditer(data):
            places.append(code.start() - removed[-1])
            removed.append(removed[-1] + len(code[0]))
        for start, end, kind in self._find_plain(_COLOUR.sub(b"", data)) if places else ():
            yield Secret(start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)], kind)

    def _find_named(self, data: bytes) -> Iterator[Secret]:
        for value in self._named:
            end = 0
            while (start := data.find(value, end)) >= 0:
                end = start + len(value)
                yield Secret(start, end, NAMED)

    def _find_labelled(self, data: bytes, labels: Labels) -> Iterator[Secret]:
        """What is found in `data` once it is written as `label=data`."""
        for label in labels:
            if isinstance(label, str) and self.suspect(name := _utf8(label[-_LONGEST_LABEL:])):
                offset = len(name) + 1
                for start, end, kind in _find_formats(b"%b=%b" % (name, data)):
                    if start >= offset:
                        yield Secret(start - offset, end - offset, kind)


@cache
def _hints() -> Any:
    import re2

    hints = re2.Set.SearchSet(_options(capture=False))
    for form in _ALL_FORMATS:
        hints.Add(form.hint.encode())
    hints.Add(b"")  # always found: RE2 reports a search that ran out of memory as one that found nothing
    hints.Compile()
    return hints


def _hinted_formats(data: bytes) -> Iterable[Format]:
    """The formats that are worth a search, from one pass over `data`."""
    found = _hints().Match(data)
    return [_ALL_FORMATS[number] for number in found if number < len(_ALL_FORMATS)] if found else _ALL_FORMATS


@cache
def _search(form: Format) -> Any:
    return _compile(f"{WORD_START}({form.pattern})" if form.is_word else form.pattern)


def _find_formats(data: bytes) -> Iterator[Secret]:
    for form in _hinted_formats(data):
        for start, end in _places(form, data):
            yield Secret(start, end, form.kind)
            if form is AWS_KEY_ID:
                yield from (Secret(*place, AWS_SECRET) for place in aws_secrets_beside(data, start, end))


def _places(form: Format, data: bytes) -> Iterator[tuple[int, int]]:
    search, position = _search(form), 0
    group = min(search.groups, 1)
    while match := search.search(data, position):
        start, end = match.span(group)
        runs_on = form.is_word and data[end : end + 1].isalnum()
        if not runs_on and form.confirm(data[start:end], match):
            yield start, end
        # What was taken for the value of one name may be the next name.
        position = start if group and not form.is_word else match.end()
