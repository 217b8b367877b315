"""Finds and masks secrets and personal data. One detector serves `secrets`, `pii` and the log."""

import json
import re
from base64 import b64encode
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from bus_middleware.masking.formats import AWS_KEY_ID, FORMATS, WORD_START, Format
from bus_middleware.masking.names import AWS_SECRET, NAMES, VALUE, aws_secrets_beside
from bus_middleware.masking.personal import Number, PersonalFinder, PersonalRule
from bus_middleware.masking.searching import compile_bytes, hint_set
from bus_middleware.masking.stretches import Container, Suspect, suspect_items

MASK = "[REDACTED]"
NAMED = "the value of a guarded environment variable"
_ALL_FORMATS = (*FORMATS, *NAMES)
# Not `(?:code)+`: `re` holds the GIL, and skips ahead quickly only to a pattern that starts with a literal.
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,40}[mK](?:\x1b\[[0-9;]{0,40}[mK])*")
_LONGEST_LABEL = 100  # characters; only the end of a longer one is read
_MAX_ROUNDS = 16  # of masking one text
_NUMERIC = re.compile(r"\s*[+(]?\d[\d ()./-]{6}")
_WHICH_NUMBER = frozenset({"number", "value", "home", "work", "office", "personal", "primary", "secondary", "main"})

Path = tuple[str | int, ...]
Labels = tuple[object, ...]
"""What may name a string of a JSON value: its key, the item before it, the key of its list, and that of its object."""


def without_settings(ctx: dict[str, Any]) -> dict[str, Any]:
    """A host's `ctx` may hold its gateway's whole configuration, with tokens of no known form."""
    return ctx | {key: MASK for key in ("config", "cfg") if key in ctx} if "config" in ctx or "cfg" in ctx else ctx


class Secret(NamedTuple):
    start: int
    end: int
    """Offsets in the text's UTF-8."""
    kind: str
    is_personal: bool = False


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


def labelled_items(value: Container, suspect: Suspect | None = None) -> Iterator[tuple[Any, Any, Labels]]:
    """Each key or index, with its item and the item's labels. Stretches that `suspect` clears are left out.

    The item before is a label in `["--flag", VALUE]`, `{"name": NAME, "value": VALUE}` and a row of credentials.
    """
    return ((key, item, (key, before)) for key, item, before in suspect_items(value, suspect))


def _inside(value: object, its_labels: Labels, labels: Labels) -> Labels:
    """With the key of the list, or that of the object if the item's own key only says which of its numbers it is."""
    if not isinstance(value, dict):
        return its_labels + labels[:1]
    return (*its_labels, None, *labels[:1]) if str(its_labels[0]).lower() in _WHICH_NUMBER else its_labels


def _named_items(value: Container, labels: Labels, suspect: Suspect | None) -> Iterator[tuple[Any, Any, Labels]]:
    """As `labelled_items`. No stretch is passed over if the container's own key may name what is in it."""
    key = labels[0] if labels else None
    is_named = suspect and isinstance(key, str) and suspect(_utf8(key[-_LONGEST_LABEL:]))
    for key, item, its_labels in labelled_items(value, None if is_named else suspect):
        yield key, item, _inside(value, its_labels, labels)


def _as_text(value: object) -> str | None:
    """A number with as many digits as a phone's counts as text."""
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and 1e6 <= value < 1e19 and value == int(value):
        return Number(int(value))
    return None


def texts_in(
    value: Any, path: Path = (), labels: Labels = (), suspect: Suspect | None = None
) -> Iterator[tuple[Path, str, Labels]]:
    """Every text of a JSON value that `suspect` does not clear, keys included, with its place and its labels."""
    if (text := _as_text(value)) is not None:
        yield path, text, labels
    elif isinstance(value, dict | list):
        for key, item, its_labels in _named_items(value, labels, suspect):
            if isinstance(key, str):
                yield (*path, key), key, ()
            yield from texts_in(item, (*path, key), its_labels, suspect)


def map_texts(
    value: Any, change: Callable[[str, Labels], str], labels: Labels = (), suspect: Suspect | None = None
) -> Any:
    """A copy of a JSON value with each string changed. It shares with `value` the parts that `suspect` clears."""
    if (text := _as_text(value)) is not None:
        return value if (new := change(text, labels)) == text else new
    if not isinstance(value, dict | list | tuple):
        return value
    changed: Any = dict(value) if isinstance(value, dict) else list(value)
    names = {}
    for key, item, its_labels in _named_items(value, labels, suspect):
        if isinstance(value, dict) and (name := change(key, ())) != key:
            names[key] = name
        changed[key] = map_texts(item, change, its_labels, suspect)
    return _renamed(changed, names) if names else changed


def _renamed(value: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    """Keys that become alike are told apart by their position."""
    renamed: dict[str, Any] = {}
    for index, (key, item) in enumerate(value.items()):
        name = names.get(key, key)
        renamed[f"{name} {index}" if name != key and (name in renamed or name in value) else name] = item
    return renamed


class Masker:
    """`named` are values to find beside the known formats. Without `secrets`, it finds only personal data."""

    def __init__(
        self, named: Iterable[str] = (), personal: Iterable[PersonalRule] = (), *, secrets: bool = True
    ) -> None:
        self._named = sorted({spelling for value in named if value not in MASK for spelling in _spellings(value)})
        self._secrets, self._rules = secrets, tuple(personal)
        self._personal = PersonalFinder(self._rules) if self._rules else None
        self.cost = 32 if self._personal else 1
        """How much longer than for secrets alone a byte may take."""
        self._spared: frozenset[str] = frozenset()
        starts = ["".join(f"\\x{byte:02x}" for byte in value[:32]) for value in self._named]
        hints = [*(form.hint for form in _ALL_FORMATS if secrets), *starts, _COLOUR.pattern.decode()]
        self._anything = compile_bytes(
            "|".join(hints + (self._personal.hints if self._personal else [])), capture=False
        )

    def excepts(self, path: Path) -> bool:
        """Whether this place in a call's params may hold personal data."""
        return any(rule.excepts(path) for rule in self._rules)

    def sparing(self, value: Any) -> "Masker":
        """One that leaves the personal data of this JSON value as it is, wherever it stands. Secrets stay masked.

        An approver is shown a call in this way: nobody can judge a message without seeing who gets it.
        """
        if not self._personal:
            return self
        spared = copy(self)
        spared._spared = frozenset(text for text, secret in self.secrets_in(value).items() if secret.is_personal)
        return spared

    def suspect(self, data: bytes) -> bool:
        """False only if no UTF-8 text inside `data`, such as the strings of a msgpack value, holds a secret.

        A well-known name is enough to be suspected, since its value may be another string.
        """
        return self._anything.search(data) is not None or bool(self._personal and self._personal.suspect(data))

    def find(self, text: str, labels: Labels = ()) -> list[Secret]:
        """In order of position. They may overlap."""
        data = _utf8(text)
        if isinstance(text, Number):
            return sorted(self._find_personal(data, labels, is_number=True))
        secrets = []
        if self.suspect(data):
            secrets = [*self._find_plain(data, labels), *self._find_coloured(data, labels)]
        elif self._personal and labels and _NUMERIC.match(text):
            secrets = self._find_personal(data, labels)
        if labels and self._secrets and VALUE.fullmatch(text):
            secrets += self._find_labelled(data, labels[:2])
        return sorted(secrets)

    def text(self, text: str, labels: Labels = ()) -> str:
        """`text` with a mask for each secret. Masking the result again changes nothing."""
        for _ in range(_MAX_ROUNDS):  # a mask can give its neighbour the boundary that it lacked
            if not (secrets := self.find(text, labels)):
                return text
            data, kept, position = _utf8(text), [], 0
            for start, end, *_ in secrets:
                if start >= position:
                    kept.append(data[position:start])
                position = max(position, end)
            text = MASK.encode().join([*kept, data[position:]]).decode(errors="surrogatepass")
        return MASK

    def value(self, value: Any) -> Any:
        """A copy of a JSON value with every string masked, keys included."""
        if not self._personal:
            return map_texts(value, self.text, suspect=self.suspect)
        named: dict[str, str] = {}  # known only by their key; a host repeats a result's strings without their keys

        def mask(text: str, labels: Labels) -> str:
            masked = self.text(text, labels)
            if masked != text and _NUMERIC.match(text) and not self.find(text):
                named[text] = masked
            return masked

        masked = map_texts(value, mask, suspect=self.suspect)
        return map_texts(masked, lambda text, labels: named.get(text, text)) if named else masked

    def secrets_in(self, value: Any) -> dict[str, Secret]:
        """The secrets themselves, from every string of a JSON value."""
        found: dict[str, Secret] = {}

        def note(text: str, labels: Labels) -> str:
            if secrets := self.find(text, labels):
                data = _utf8(text)
                found.update((data[each.start : each.end].decode(errors="ignore"), each) for each in secrets)
            return text

        map_texts(value, note, suspect=self.suspect)
        return found

    def _find_plain(self, data: bytes, labels: Labels) -> list[Secret]:
        formats = _find_formats(data) if self._secrets else ()
        return [*self._find_named(data), *formats, *self._find_personal(data, labels)]

    def _find_personal(self, data: bytes, labels: Labels, *, is_number: bool = False) -> list[Secret]:
        if not self._personal:
            return []
        text = data.decode(errors="surrogatepass")
        found = [
            (start, end, kind)
            for start, end, kind in self._personal.find(text, labels, is_number=is_number)
            if text[start:end] not in self._spared and text.find(MASK, max(0, end - len(MASK)), start + len(MASK)) < 0
        ]
        if not found:
            return []
        edges = sorted({0, *(edge for start, end, _ in found for edge in (start, end))})
        sizes = (len(_utf8(text[start:end])) for start, end in pairwise(edges))
        offsets = dict(zip(edges, accumulate(sizes, initial=0), strict=True))
        return [Secret(offsets[start], offsets[end], kind, is_personal=True) for start, end, kind in found]

    def _find_coloured(self, data: bytes, labels: Labels) -> Iterator[Secret]:
        """Those with a terminal's colour codes inside, as when a search highlights a key's prefix."""
        places, removed = [], [0]  # where each code was in the plain text, and the bytes removed up to it
        for code in _COLOUR.finditer(data) if b"\x1b" in data else ():
            places.append(code.start() - removed[-1])
            removed.append(removed[-1] + len(code[0]))
        for start, end, kind, personal in self._find_plain(_COLOUR.sub(b"", data), labels) if places else ():
            yield Secret(
                start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)], kind, personal
            )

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
                for start, end, kind, _ in _find_formats(b"%b=%b" % (name, data)):
                    if start >= offset:
                        yield Secret(start - offset, end - offset, kind)


@cache
def _hints() -> Callable[[bytes], Iterable[int]]:
    return hint_set([form.hint for form in _ALL_FORMATS])


@cache
def _search(form: Format) -> Any:
    return compile_bytes(f"{WORD_START}({form.pattern})" if form.is_word else form.pattern)


def _find_formats(data: bytes) -> Iterator[Secret]:
    for number in _hints()(data):
        form = _ALL_FORMATS[number]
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
