"""`allow`: destinations that always pass. A wildcard never reaches past the part that it stands in."""

import re

import re2

from bus_middleware.validators.provenance.spelling import normal

_ENTRY = re.compile(
    r"(?:https?://(?=[^/]*\.)|(?P<scheme>\w+://))?(?P<user>[^/]*@)?(?P<host>[^/]*)(?P<path>.*)", re.I | re.S
)
_WILD_HOST = re.compile(r"(?:\*\.)?[^*]+")
_IN_USER = r"[A-Za-z0-9._+'-]*"
_IN_NAME = r"[A-Za-z0-9_-]*"
_SUBDOMAINS = r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*"
_IN_PATH = r"[A-Za-z0-9._~/?#=&%+:@-]*"
"""No sign by which markup or a sentence could end one link and start another."""
_LEAVES_ITS_PATH = re.compile(r"(?i)(?:/|%2f)(?:\.|%2e){2}|//|%2f%2f|%25|%5c|~~|__|www\.|(?:https?|ftp|wss?|mailto):")
"""A step up, or another URL such as a redirect's target, however it is escaped."""


def check_entry(entry: str) -> str:
    _, user, host, _ = _parts(entry)
    if host == "*" or ((user or "." in host) and not _WILD_HOST.fullmatch(host)):
        examples = "*@corp.example, *.corp.example or corp.example/*"
        raise ValueError(f"{entry!r:.100} would match an outsider's address too (try {examples})")
    return entry


class AllowList:
    def __init__(self, entries: list[str]) -> None:
        self._exact = {normal(entry) for entry in entries if "*" not in entry}
        patterns = [_pattern(entry) for entry in entries if "*" in entry]
        self._wild = re2.compile("|".join(patterns).encode()) if patterns else None

    def has(self, value: str) -> bool:
        """`value` is in its normal spelling."""
        if value in self._exact:
            return True
        if not (self._wild and self._wild.fullmatch(value.encode())):
            return False
        return not _LEAVES_ITS_PATH.search(_parts(value)[3])


def _parts(text: str) -> tuple[str, ...]:
    """The scheme, the user with its @, the host and the path. A web address's scheme is dropped, as `normal` does."""
    found = _ENTRY.fullmatch(text)
    assert found
    return found.groups("")


def _pattern(entry: str) -> str:
    scheme, user, host, path = _parts(entry)
    name = _any_case(scheme + user, _IN_USER) + _any_case(host, _SUBDOMAINS if "." in host else _IN_NAME)
    if path == "/*":
        return f"{name}(?:[/?#]{_IN_PATH})?"
    return name + _IN_PATH.join(map(re.escape, path.removesuffix("/").split("*")))


def _any_case(glob: str, wildcard: str) -> str:
    """Letter by letter, since a flag would let the Kelvin sign pass for k."""
    parts = map(re.escape, glob.split("*"))
    return wildcard.join(re.sub("[A-Za-z]", lambda it: f"[{it[0]}{it[0].swapcase()}]", part) for part in parts)
