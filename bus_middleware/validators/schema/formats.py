"""The values of `format`: JSON Schema's own, and those that OpenAPI and pydantic write."""

import ipaddress
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import jsonschema_rs

STANDARD = frozenset(jsonschema_rs.known_formats(jsonschema_rs.Draft202012))
_NOTES = ("float", "double", "decimal", "binary", "password", "path", "file-path", "directory-path")
"""They tell how to store or show a value, and any value fits."""
_PARSERS: dict[str, Callable[[str], object]] = {
    "ipvanyaddress": ipaddress.ip_address,
    "ipvanyinterface": ipaddress.ip_interface,
    "ipvanynetwork": ipaddress.ip_network,
    "ipv4interface": ipaddress.IPv4Interface,
    "ipv4network": ipaddress.IPv4Network,
    "ipv6interface": ipaddress.IPv6Interface,
    "ipv6network": ipaddress.IPv6Network,
    "json-string": json.loads,
}
_PATTERNS = {
    "byte": r"[A-Za-z0-9+/]*={0,2}",
    "base64": r"[A-Za-z0-9+/]*={0,2}",
    "base64url": r"[A-Za-z0-9_-]*={0,2}",
    **{
        f"uuid{n}": rf"(?i)[0-9a-f]{{8}}-[0-9a-f]{{4}}-{n}[0-9a-f]{{3}}-[0-9a-f]{{4}}-[0-9a-f]{{12}}"
        for n in range(1, 9)
    },
}
_BITS = (8, 16, 32, 64)
CHECKED_TYPES = {
    **dict.fromkeys((*STANDARD, *_PARSERS, *_PATTERNS), "string"),
    **{f"{sign}int{bits}": "number" for sign in ("", "u") for bits in _BITS},
}
"""By format, the one type of value that it checks."""


@cache
def formats(draft: int) -> dict[str, Any]:
    """The check of each format that the library lacks under this draft, such as `uuid` under draft 7."""
    checks: dict[str, Any] = {
        name: jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid
        for name in STANDARD.difference(jsonschema_rs.known_formats(draft))
    }
    for bits in _BITS:
        checks[f"int{bits}"] = _integer(-(2 ** (bits - 1)), 2 ** (bits - 1))
        checks[f"uint{bits}"] = _integer(0, 2**bits)
    checks |= {name: _parses(parser) for name, parser in _PARSERS.items()}
    checks |= {name: _matches(pattern) for name, pattern in _PATTERNS.items()}
    return checks | dict.fromkeys(_NOTES, lambda text: True)


def _integer(least: int, end: int) -> Any:
    return jsonschema_rs.number_format(lambda number: least <= number < end and number == int(number))


def _matches(pattern: str) -> Callable[[str], bool]:
    return lambda text: re.fullmatch(pattern, text) is not None


def _parses(parser: Callable[[str], object]) -> Callable[[str], bool]:
    def check(text: str) -> bool:
        try:
            parser(text)
        except (ValueError, RecursionError):
            return False
        return True

    return check
