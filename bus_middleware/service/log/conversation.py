"""Takes conversation out of a record: out of its event, and out of what its handlers said about that."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import Any

from bus_middleware.hooks.catalog import Hook
from bus_middleware.protocol.log import LogRecord

WITHHELD = "[withheld]"
QUOTE = 16
"""This many characters in a row are a quotation. So is a whole text of half as many, unless it is one plain word."""
MAX_WORDS = 4096
MAX_SEARCH = 100_000_000
"""A handler's characters, and those times the conversation's. Past either, its words are withheld unread."""
_EXCEPTION_TYPE = re.compile(r"failed \((\w{0,60}(?:Error|Exception)):")


def without_conversation(hook: Hook, records: list[LogRecord]) -> list[LogRecord]:
    return [_strip(hook, record) for record in records] if hook.conversation else records


def _strip(hook: Hook, record: LogRecord) -> LogRecord:
    event = dict(record["event"])
    said = {field: event.pop(field) for field in hook.conversation if field in event}
    if not said:
        return record
    stripped = record | {"event": event, "withheld": list(said)}
    if record["reason"] or any("detail" in step for step in record["steps"]):
        return _unquoted_record(hook, stripped, {text for text in _texts(said) if len(text) >= QUOTE // 2})
    return stripped


def _unquoted_record(hook: Hook, record: LogRecord, said: set[str]) -> LogRecord:
    """An exception's text goes whole: its author did not choose what it shows, and the verdict has it."""
    steps, result = record["steps"], record["result"]
    exceptions = [step["detail"] for step in steps if step["status"] == "error" and "detail" in step]

    @cache
    def clean(text: str) -> str:
        for detail in exceptions:
            named = _EXCEPTION_TYPE.match(detail)
            text = text.replace(detail, f"failed ({named[1]})" if named else "failed")
        return _unquoted(text, said)

    shown = hook.refusal and hook.refusal.reason
    return record | {
        "reason": record["reason"] and clean(record["reason"]),
        "warnings": [clean(warning) for warning in record["warnings"]],
        "steps": [step | {"detail": clean(step["detail"])} if "detail" in step else step for step in steps],
        "result": {key: clean(value) if key == shown else value for key, value in result.items()},
    }


def _unquoted(text: str, said: set[str]) -> str:
    whole = "\0".join(said)
    if len(text) > MAX_WORDS or len(text) * len(whole) > MAX_SEARCH:
        return WITHHELD
    short = [each for each in said if len(each) < QUOTE and each in text and not (each.isascii() and each.isalpha())]
    quoted: set[int] = set()
    for start in range(len(text)):
        run = text[start : start + QUOTE]
        for quote in [run] if len(run) == QUOTE and run in whole else filter(run.startswith, short):
            quoted.update(range(start, start + len(quote)))
    parts = groupby(enumerate(text), lambda pair: pair[0] in quoted)
    return "".join(WITHHELD if hidden else "".join(letter for _, letter in part) for hidden, part in parts)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
