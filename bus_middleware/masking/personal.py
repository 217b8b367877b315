"""Finds personal data: the built-in forms of some kinds, and the operator's own patterns."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from bus_middleware.masking.formats import PACKED_LENGTH
from bus_middleware.masking.personal_forms import FORMS, Form
from bus_middleware.masking.searching import hint_set


class PersonalRule(NamedTuple):
    """What one `pii` validator looks for."""

    kinds: tuple[str, ...]
    patterns: tuple[tuple[str, str], ...]
    """Each a name, and a pattern for RE2."""
    excepted: tuple[str, ...]
    """Dotted paths of the params that may hold it."""

    def excepts(self, path: tuple[str | int, ...]) -> bool:
        return any(_lies_under(path, dotted.split(".")) for dotted in self.excepted)


class Number(str):
    """The digits of a JSON number."""


def _lies_under(path: tuple[str | int, ...], steps: list[str]) -> bool:
    if steps[:1] == ["**"]:
        return any(_lies_under(path[skipped:], steps[1:]) for skipped in range(len(path)))
    return not steps or (bool(path) and steps[0] in ("*", str(path[0])) and _lies_under(path[1:], steps[1:]))


# Each has a plain twin of one character, so offsets hold: full-width forms, spaces, dashes, and other scripts' digits.
_PLAIN = (
    {code: chr(code - 0xFEE0) for code in map(ord, "＋－．／＠＿（）")}
    | {code: chr(code - 0xFEE0) for code in range(0xFF10, 0xFF5B) if chr(code).isalnum()}
    | dict.fromkeys([0xA0, 0x2007, 0x2009, 0x200B, 0x202F, 0x3000], " ")
    | dict.fromkeys([*range(0x2010, 0x2014), 0x2212], "-")
    | {code: str(unicodedata.digit(chr(code))) for zero in (0x660, 0x6F0, 0x966) for code in range(zero, zero + 10)}
)
_NOT_PLAIN = re.compile(f"[{''.join(map(chr, _PLAIN))}]|(?<=[０-９])ー")
_NOT_PLAIN_HINT = (
    r"\xef\xbc[\x88\x89\x8b\x8d-\x99\xa0-\xbf]|\xef\xbd[\x81-\x9a]|\xc2\xa0|\xe2\x80[\x87-\x93\xaf]"
    r"|\xe3\x80\x80|\xe2\x88\x92|\xd9[\xa0-\xa9]|\xdb[\xb0-\xb9]|\xe0\xa5[\xa6-\xaf]"
)
_PACKED_NUMBER_HINT = r"\xcf(?:\x00\x00[\x1b-\xff]|\x00[\x01-\xff]|[\x01-\x60])|\xcb(?:\x42[\xbb-\xff]|\x43)"
"""A number of 14 digits or more, in msgpack."""

# A word also starts after an escape. It does not start inside one, inside a colour code, or after a decimal point.
_START = (
    r"(?:(?<![A-Za-z0-9])(?<![A-Za-z0-9]_)(?<![A-Za-z0-9]__)(?<!\d\.)(?!(?<=\\)(?:[nrt]|u[0-9a-fA-F]{4}))(?!(?<=%)[2-5][0-9A-F])"
    r"(?<!\x1b\[)(?!(?<=\d;)\d{1,3}m)"
    r"|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[2-5][0-9A-F]))"
)
_END = r"(?:(?=(?:x|ext)\d{1,5}\b)|(?!_{0,9}[A-Za-z0-9]|\.(?!0\b)\d))"  # a phone's extension may follow
# The same for RE2, more loosely. Hints that may start at any digit give it more states than it can keep.
_START_HINT = rf"(?:(?:^|{PACKED_LENGTH})\.?|[^A-Za-z0-9.]|\D\.|\\[nrt]|\\u[0-9a-fA-F]{{4}}|%[2-5][0-9A-F])"
_END_HINT = r"(?:$|[^A-Za-z0-9.]|[xe]|\.(?:$|\D|0\b))"
_BEFORE_LAST_GROUP = re.compile(r".*[A-Za-z0-9](?=[ ()./\t-])")
_HYPHENED_AFTER = re.compile(r"-[A-Fa-f]{0,8}\d")
_NUMBER_AFTER = re.compile(r"[ \t:][A-Fa-f]?\d")
# These read backwards from a find, which spares a search from every earlier character.
_HYPHENED_BEFORE = re.compile(rf"\n?{_HYPHENED_AFTER.pattern}")
_NUMBER_BEFORE = re.compile(rf"\n?{_NUMBER_AFTER.pattern}[0-9A-Fa-f]*\b")
_URL_START_BEFORE = re.compile(r"\n?(?::[^\s/:]*)?//:")

_WINDOW = 4096  # characters; Python's `re` is slow, so it reads only those windows that have a form's hint
_LONGEST_FORM = 700
_REACH = 48  # characters before a number in which its name is looked for
_NAME_END = r"s?(?:[ _-]?(?:numbers?|nummer|num|no|nr)|号码|号|番号)?"
_THEN_A_NUMBER = r"(?: is| at| on)?[^a-z0-9]+\d(?:[ ()./-]*\d){6}"
_NOT_PERSONAL = (
    "id|uuid|key|seed|hash|nonce|timestamp|time|ts|(?<=[_a-z])at|ns|micros|nanos|size|bytes|amount|total|price|count"
)
_NOT_PERSONAL += "|order|invoice|tracking|serial|version|imei|isbn|ean|sku|订单|单"
_PERSONAL_ID = re.compile("(?i)card|national|citizen|resident")


@cache
def _after(names: str) -> re.Pattern[str]:
    """Finds one of the names at the end of a text, also as the last word of `home_phone` or `homePhone`."""
    start = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?<=\\[nrt])|(?=[^ -~]|phone))"
    return re.compile(rf"""{start}(?i:(?:{names}){_NAME_END}(?: is| at| on)?)[\s"'`\\:：=#.>*\[(是为は]{{0,8}}$""")


@cache
def _search(form: Form) -> re.Pattern[str]:
    """Most places fail a number's pattern sooner than `_START`. An address's would read on to the end of each word."""
    ahead = "" if form.kind == "email" else f"(?={form.pattern})"
    return re.compile(f"{ahead}{_START}(?:{form.pattern}){_END}", re.ASCII)


def _hint(form: Form, after_name: str, after_form: str) -> str:
    if form.name:
        return f"(?i:(?:{form.name}){_NAME_END}{after_name})"
    return f"{_START_HINT}(?:{form.hint}){after_form}" if form.hint == form.pattern else form.hint


def compile_pattern(pattern: str) -> Any:
    """Raises ValueError."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


_PATTERN_PART = re.compile(
    r"(?s)\\Q.*?(?:\\E|$)|\\[pP]\{.*?\}|(\\[bBAz]|[$^])|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^]])*\]"
)


def _unanchored(pattern: str) -> str:
    """In msgpack, a string has no start, end or boundary that a pattern would see."""
    return _PATTERN_PART.sub(lambda part: "(?:)" if part[1] else part[0], pattern)


class PersonalFinder:
    def __init__(self, rules: Sequence[PersonalRule]) -> None:
        self._forms = [form for form in FORMS if any(form.kind in rule.kinds for rule in rules)]
        patterns = dict.fromkeys(pattern for rule in rules for pattern in rule.patterns)
        self._patterns = [(f"a match of the pattern {name}", compile_pattern(pattern)) for name, pattern in patterns]
        self._pattern_hints = [compile_pattern(_unanchored(pattern)) for _, pattern in patterns]
        self._hinted = hint_set([_hint(form, _THEN_A_NUMBER, _END_HINT) for form in self._forms])
        # In msgpack a key's value is apart from it, and any byte may follow a string.
        hints = [_hint(form, "(?:[^a-z]|$)", "") for form in self._forms]
        self.hints = [*hints, _NOT_PLAIN_HINT, *([_PACKED_NUMBER_HINT] if hints else [])]

    def suspect(self, data: bytes) -> bool:
        """For the operator's patterns. `hints` do the same for all else."""
        return any(hint.search(data) for hint in self._pattern_hints)

    def find(self, text: str, labels: Sequence[object], *, is_number: bool) -> Iterator[tuple[int, int, str]]:
        """The start, end and description of each find, in characters."""
        plain = text if text.isascii() else _NOT_PLAIN.sub(lambda char: _PLAIN.get(ord(char[0]), "-"), text)
        key, before, *outer = (label[-_REACH:] if isinstance(label, str) else "" for label in (*labels, 0, 0, 0, 0)[:4])
        key, list_key, object_key = (each.rstrip("0123456789_") for each in (key, *outer))  # as in phone2
        names = [key, before if key.lower() in ("", "value", "number") else "", list_key, object_key]
        named = "".join(f"{name} {plain[:_REACH]}\n" for name in names if name)
        for start in range(0, len(plain), _WINDOW):
            window = named + plain[max(0, start - _REACH) : start + _WINDOW + _LONGEST_FORM]
            for number in self._hinted(window.encode(errors="replace")):
                yield from _places(self._forms[number], plain, start, names)
        for what, pattern in () if is_number else self._patterns:
            for spelling in {text, plain}:
                readable = spelling.encode(errors="replace").decode()  # RE2 takes no lone surrogate
                yield from ((match.start(), match.end(), what) for match in pattern.finditer(readable) if match[0])


def _places(form: Form, text: str, position: int, labels: list[str]) -> Iterator[tuple[int, int, str]]:
    """Those that start in the window at `position`.

    `labels` name a number that starts the text. The last, its object's key, cannot tell that it is an id.
    """
    search, end = _search(form), position + _WINDOW
    while (match := search.search(text, position, end + _LONGEST_FORM)) and match.start() < end:
        start, position = match.start(), match.start() + 1
        before = text[max(0, start - _REACH) : start]
        if not form.name and _continues_something(form, before[::-1]):
            continue
        names = [before] if before.strip() else labels
        if form.name and not any(map(_after(form.name).search, names)):
            continue
        if (found := _confirmed(form, search, match[0])) is None:
            continue
        after = text[start + len(found) : start + len(found) + 10]
        if form.name or not _is_something_else(form, found, after, names[:3]):
            position = start + len(found)
            yield start, position, form.what


def _confirmed(form: Form, search: re.Pattern[str], text: str) -> str | None:
    """The longest start of `text` that checks out. A card's expiry date, or any other number, may follow it."""
    while not form.confirm(text):
        shorter = _BEFORE_LAST_GROUP.match(text)
        if not (shorter and search.fullmatch(text := shorter[0])):
            return None
    return text


def _continues_something(form: Form, backwards: str) -> bool:
    """A URL, a longer id or a row of numbers. `backwards` is the text before the find, reversed."""
    if form.kind in ("email", "iban"):
        return form.kind == "email" and bool(_URL_START_BEFORE.match(backwards))
    return bool(_HYPHENED_BEFORE.match(backwards) or (form.stands_alone and _NUMBER_BEFORE.match(backwards)))


def _is_something_else(form: Form, found: str, after: str, names: list[str]) -> bool:
    """The start of a longer id or of a row of numbers, or a number that is named as an id, a time or an amount."""
    if form.kind in ("email", "iban"):
        return False
    if _HYPHENED_AFTER.match(after) or (form.stands_alone and _NUMBER_AFTER.match(after)):
        return True
    if form.kind != "card" or not found.isdigit():
        return False
    return any(_after(_NOT_PERSONAL).search(key) and not _PERSONAL_ID.search(key[-20:]) for key in names)
