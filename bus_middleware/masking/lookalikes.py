"""Tells a secret from what only has its form: a placeholder, a name in code, or a stretch of base64 data.

Each check is given the supposed secret and the match that found it.
"""

import re
from base64 import b64decode
from typing import Any

_UNBROKEN = re.compile(rb"[A-Za-z0-9]{20}")
_SCRAMBLED = re.compile(rb"[a-z][0-9][A-Z]|[A-Z][0-9][a-z]|[0-9][a-z][A-Z]|[a-z][A-Z]{2}[a-z]")
_WORD_OR_NUMBER = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_PLACEHOLDER_WORD = re.compile(
    rb"(?i)your|example|sample|dummy|test|mock|change|replace|placeholder|redacted|secret|token|access|credential"
)
_LONGEST_PLACEHOLDER = 80  # in a longer value, a short word may turn up by chance
_LONG_KEY = re.compile(rb"(?=.*[a-z])(?=.*[A-Z0-9])[A-Za-z0-9+/]{32,}=*")

_RARE_IN_WORDS = re.compile(rb"(?i)[jz]|q[^ul]|(?<!e)x|[0-9][a-z]|[b-df-hj-np-tv-xz]{5}")


def not_filler(key: bytes, match: Any) -> bool:
    """Manuals fill a key with `x`, and AWS's have EXAMPLE in them."""
    return b"xxxxxxxx" not in key.lower() and b"EXAMPLE" not in key


def _has_short_words(key: bytes) -> bool:
    """Random text changes between capitals, small letters and digits about every second character. Names do not."""
    return len(key) < 3 * len(_WORD_OR_NUMBER.findall(key))


def has_both_cases(key: bytes) -> bool:
    return key not in (key.lower(), key.upper())


def not_words(key: bytes, match: Any) -> bool:
    """For prefixes that ordinary hyphenated names have too."""
    is_scrambled = _SCRAMBLED.search(key) or (has_both_cases(key) and _has_short_words(key))
    return not_filler(key, match) and bool(_UNBROKEN.search(key) or is_scrambled)


def not_placeholder(key: bytes, match: Any) -> bool:
    """For prefixes that no ordinary name has. One short random key in a hundred reads as words."""
    is_mixed = has_both_cases(key) and not _PLACEHOLDER_WORD.search(key)
    return not_filler(key, match) if is_mixed else not_words(key, match)


def is_random(key: bytes, match: Any) -> bool:
    has_many_digits = 6 <= sum(map(key.count, b"0123456789")) < len(key)
    return not_filler(key, match) and (_has_short_words(key) or has_many_digits)


def not_in_base64(key: bytes, match: Any) -> bool:
    """For prefixes that base64 data has by chance, where `+` and `/` pass for the ends of a word."""
    start, end = match.span(1)
    beside = match.string[max(0, start - 1) : start] + match.string[end : end + 1]
    return not set(beside) & set(b"+/") and b"AAAA" not in key[5:] and is_random(key, match)


def is_old_vault_token(key: bytes, match: Any) -> bool:
    """`s.` and 24 characters is also an attribute of a variable named `s`."""
    return not key[2:].isalpha() and is_random(key[2:], match)


def is_discord_token(key: bytes, match: Any) -> bool:
    """It starts with the bot's number in base64, which a long dotted name in code does not."""
    return b64decode(key[:20]).isdigit()


def _is_not_spelt_as_a_name(value: bytes) -> bool:
    """For a random value with long runs of one case, which `is_random` takes for words."""
    return b"." not in value and len(_RARE_IN_WORDS.findall(value)) >= 2


def is_literal(value: bytes, match: Any) -> bool:
    """Whether what follows a secret's name is the secret, and not a variable, a path or a placeholder."""
    if not not_filler(value, match) or (len(value) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER_WORD.search(value)):
        return False
    return bool(_LONG_KEY.fullmatch(value)) or is_random(value, match) or _is_not_spelt_as_a_name(value)


_NO_PASSWORD = re.compile(
    rb"""\$[A-Za-z_]\w*$ | \$\d$ | [$\#]?\{.*\}$ | \\?\$[({] | %(s|v|\w+%|\(\w+\)s)$ | \[[A-Za-z_ -]+\]$  # a variable
       | (?i: [*x.]+ | ((your|my|db|test|secret)?[_-]?){1,3}(pass(word|wd)?|pwd?|token|secret)([_-]here)?
            | change[_-]?me | example | test )$  # a placeholder
       | \d{1,5}[?\#,;)\]|\\\x80-\xff]  # a port, then prose with an e-mail address""",
    re.VERBOSE,
)


def is_password(password: bytes, match: Any) -> bool:
    repeats_the_user = match[0].startswith(b"://" + password + b":")  # postgres:postgres, guest:guest
    return not (repeats_the_user or b"EXAMPLE" in password or _NO_PASSWORD.match(password))
