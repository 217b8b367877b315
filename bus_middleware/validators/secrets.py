"""`secrets`: redacts them from messages and tool results, and blocks tool calls that hold one."""

import logging
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pydantic import Field

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Json
from bus_middleware.masking import MASK, Masker, shorten
from bus_middleware.masking.shortening import MIN_LENGTH
from bus_middleware.protocol.codec import pack
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.units import Texts
from bus_middleware.worker.context import Context

log = logging.getLogger(__name__)

MAX_MASKS = 10_000  # in one string of a call
_MASKS = (MASK, "__OPENCLAW_REDACTED__")

# Parameters that are searched for, replaced or only read by someone: a mask in them overwrites nothing.
_NOT_WRITTEN = re.compile(r"(?i)old_?(text|str|string)|pattern|query|search|regex|message|prompt|task|description")
# What stands before it: a name for the mask itself, or the start of code quoted in a sentence.
_SPEAKS_OF_THE_MASK = re.compile(r"(?i)(?:(?:mask|redact|placeholder|marker|censor|expect)\w*\W*|\w `[^`]*)$")
# A search, or a filter that hides values on their way to the screen.
_ONLY_PRINTS = re.compile(
    r"(?!.*(?:\btee |sed .*(?<= )-(?:\w*i|-in-place)))(?:[^>;&\n]*\| *)?(?:grep|rg|sed) [^>;&\n]*"
)
_REACH = 120  # characters of the line that are read on each side of a mask
_QUOTE = r"""\\?["']"""
# Each is what stands before a mask that is a value, and what stands after.
_VALUE_PLACES = [
    (re.compile(f"(?:{before})$"), re.compile(after))
    for before, after in (
        (rf"""[\w"'\]] *(?::=|=>|[:=])\s*{_QUOTE}(?:Basic |[\w.-]+/)?""", rf"{_QUOTE}|\\n"),  # "key": "…"  key = '…'
        (r"\w=", ""),  # KEY=…  ?token=…
        (r"^[ \t+-]*(?:export )?[\w.-]+ *[:=] *", r"\s*(?:[#;,].*)?$"),  # key: …
        (r"[{,] *[\w.-]+: *", r" *[,}]"),  # {key: …}
        (rf"[:=] *\[(?:[^][]*, *)?{_QUOTE}", _QUOTE),  # "keys": ["…"]
        (rf"^[ \t+-]*(?:{_QUOTE})?", rf"(?:{_QUOTE},?)?\s*$"),  # alone on its line, as a private key was
        (r"://[^\s/:]*:", "@"),
        (r"://\S*/(?:bot)?", ""),
        (rf"(?:\bBearer|\s--[\w-]*(?:key|token|password|secret)|config set \S+) +(?:{_QUOTE})?", ""),
        (rf"(?:-H|--header) +{_QUOTE}[\w-]+: *(?:\w+ )?", ""),
        (r"<(?!code|tt|td|em|b>|span)[\w:-]+>", "</"),
    )
]


class Secrets(Validator):
    default_hooks = ("before_tool_call", "message_sending", "reply_payload_sending", "tool_result_persist")
    possible_hooks = (*default_hooks, "before_message_write")
    default_priority = -1_000_000

    env: Texts | None = Field(None, description="Environment variables whose values are guarded too.")

    @property
    def secret_variables(self) -> list[str]:
        return self.env or []

    @cached_property
    def guarded_values(self) -> list[str]:
        values = {name: os.environ.get(name, "").strip() for name in self.env or ()}
        for name, value in values.items():
            if not value:
                log.warning("secrets: %r is not set in this process, so its value is not guarded", name)
            elif len(value) < MIN_LENGTH:
                raise ValueError(f"env: the value of {name} is too short to guard (under {MIN_LENGTH} characters)")
        return [value for value in values.values() if value]

    def handler(self, site: Site) -> Check:
        masker = Masker(self.guarded_values)
        rewritten = HOOKS[site.hook].rewrites or ""

        async def redact(event: Any, ctx: Context) -> Json | None:
            value = getattr(event, rewritten)
            masked = masker.value(value) if masker.suspect(pack(value)) else value
            return None if masked == value else {rewritten: masked}

        async def block(event: ToolCall, ctx: Context) -> Json | None:
            packed = pack(event.params)
            if b"REDACTED" in packed or masker.suspect(packed):
                for path, text in _strings(event.params, ()):
                    if fault := _fault(masker, path, text):
                        field = "".join(f"[{s}]" if isinstance(s, int) else f".{shorten(s, 100)}" for s in path)
                        return {"block": True, "blockReason": f"{site.name}: {field[1:]} {fault}"}
            return None

        return block if site.hook == "before_tool_call" else redact


def _strings(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Every string, keys included, with its place."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str):
                yield (*path, key), key
            yield from _strings(item, (*path, key))


def _fault(masker: Masker, path: tuple[str | int, ...], text: str) -> str | None:
    if secrets := masker.find(text):
        return f"holds {secrets[0].kind}. Leave it out, or refer to it by the name of an environment variable."
    for mask in _MASKS:
        if text.count(mask) > MAX_MASKS:
            return f"holds {mask} more often than the limit of {MAX_MASKS} times. Send it in parts."
        if mask in text and _writes_the_mask(str(path[-1]), text.replace(mask, MASK)):
            return (
                f"would write {mask} as a value. That is a mask over a secret that you were not shown, and writing it"
                " back would destroy the secret. Change only the parts around it."
            )
    return None


def _writes_the_mask(key: str, text: str) -> bool:
    if _NOT_WRITTEN.fullmatch(key) or (len(text) <= 4 * _REACH and _ONLY_PRINTS.fullmatch(text)):
        return False
    if text.strip() == MASK:
        return True
    is_patch = text.startswith(("*** Begin Patch", "diff ", "--- ", "@@"))
    for line in text.splitlines():
        if MASK not in line or (is_patch and not line.startswith("+")):
            continue
        for mask in re.finditer(re.escape(MASK), line):
            before, after = line[max(0, mask.start() - _REACH) : mask.start()], line[mask.end() : mask.end() + _REACH]
            is_value = any(right.match(after) and left.search(before) for left, right in _VALUE_PLACES)
            if is_value and not _SPEAKS_OF_THE_MASK.search(before):
                return True
    return False
