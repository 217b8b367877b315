"""Reading `{hook, event, ctx}` objects from JSON, a JSON list, or JSON Lines."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bus_middleware.errors import EventError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import MAX_DEPTH
from bus_middleware.protocol.strict_json import unique_keys

MAX_TEXT = 64 * 1024 * 1024
"""Characters in one line, or in a file that is not JSON Lines."""
_START = re.compile(r"\S")


def read_events(file: Path | None) -> Iterator[tuple[str, Json]]:
    """Yields each object with its place, such as `events.jsonl:3`. Lines are read as they come."""
    name = "stdin" if file in (None, Path("-")) else str(file)
    count = 0
    for number, value in _values(name, None if name == "stdin" else file):
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict) or not {"hook", "event"} <= item.keys():
                raise EventError(f'{name}:{number}: expected an object with "hook" and "event"')
            count += 1
            yield f"{name}:{number}", item
    if not count:
        raise EventError(f"{name} holds no events")


def _values(name: str, file: Path | None) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=unique_keys)
    number = 0
    try:
        with open(file or sys.stdin.fileno(), encoding="utf-8-sig", closefd=bool(file)) as source:
            while text := source.readline(MAX_TEXT + 1):
                number += 1
                _check_length(text)
                if not text.strip():
                    continue
                try:
                    yield number, decoder.decode(text)
                    continue
                except json.JSONDecodeError:  # not JSON Lines from here on: values may span lines
                    text += source.read(MAX_TEXT + 1 - len(text))
                _check_length(text)
                end = 0
                while match := _START.search(text, end):
                    start = match.start()
                    number += text.count("\n", end, start)
                    value, end = decoder.raw_decode(text, start)
                    yield number, value
                    number += text.count("\n", start, end)
    except json.JSONDecodeError as error:
        line = number + text.count("\n", start, error.pos)
        raise EventError(f"{name}:{line}: not JSON ({error.msg} at column {error.colno})") from None
    except UnicodeDecodeError:
        raise EventError(f"{name} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise EventError(f"{name}:{number}: nested deeper than the limit of {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise EventError(f"{name}:{number}: {error}") from None


def _check_length(text: str) -> None:
    if len(text) > MAX_TEXT:
        raise ValueError(f"past the limit of {MAX_TEXT:,} characters for a line, or for a file that is not JSON Lines")
