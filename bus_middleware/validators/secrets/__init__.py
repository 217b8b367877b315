"""`secrets`: redacts them from messages and tool results, and blocks tool calls that hold one."""

import logging
import os
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from pydantic import Field

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Json
from bus_middleware.masking import MASK, Masker, shorten
from bus_middleware.masking.masker import Labels, labelled_items
from bus_middleware.masking.shortening import MIN_LENGTH
from bus_middleware.masking.stretches import Suspect
from bus_middleware.protocol.codec import pack
from bus_middleware.runtime.heavy import off_loop_if_large
from bus_middleware.tools.paths import touched_paths
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.secrets.write_back import writes_the_mask
from bus_middleware.validators.units import Texts
from bus_middleware.worker.context import Context

log = logging.getLogger(__name__)

MAX_MASKS = 10_000  # in one string of a call
_MASKS = (MASK, "__OPENCLAW_REDACTED__")
_Path = tuple[str | int, ...]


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

        def redact(event: Any, ctx: Context) -> Json | None:
            value = getattr(event, rewritten)
            masked = masker.value(value) if masker.suspect(pack(value)) else value
            return None if masked is value or masked == value else {rewritten: masked}

        def block(event: ToolCall, ctx: Context) -> Json | None:
            fault = _may_be_faulty(masker, pack(event.params)) and _first_fault(masker, event, ctx)
            # The first mask reads the whole event, so it is made here, off the loop.
            return {"block": True, "blockReason": ctx.mask(f"{site.name}: {fault}")} if fault else None

        inspect = block if site.hook == "before_tool_call" else redact
        return lambda event, ctx: off_loop_if_large(ctx.event_bytes, lambda: inspect(event, ctx))


def _may_be_faulty(masker: Masker, packed: bytes) -> bool:
    return b"REDACTED" in packed or masker.suspect(packed)


def _first_fault(masker: Masker, event: ToolCall, ctx: Context) -> str | None:
    files = touched_paths(event.tool_name, event.params)
    file = files[0] if len(files) == 1 else ""
    for path, text, labels in _strings(event.params, (), (), partial(_may_be_faulty, masker)):
        if fault := _secret_fault(masker, text, labels) or _mask_fault(str(path[-1]), text, file, ctx):
            field = "".join(f"[{s}]" if isinstance(s, int) else f".{shorten(s, 100)}" for s in path)
            return f"{field[1:]} {fault}"
    return None


def _strings(value: Any, path: _Path, labels: Labels, suspect: Suspect) -> Iterator[tuple[_Path, str, Labels]]:
    """Every string that `suspect` does not clear, keys included, with its place and its labels."""
    if isinstance(value, str):
        yield path, value, labels
    elif isinstance(value, dict | list):
        for key, item, its_labels in labelled_items(value, suspect):
            if isinstance(key, str):
                yield (*path, key), key, ()
            yield from _strings(item, (*path, key), its_labels, suspect)


def _secret_fault(masker: Masker, text: str, labels: Labels) -> str | None:
    if secrets := masker.find(text, labels):
        return f"holds {secrets[0].kind}. Leave it out, or refer to it by the name of an environment variable."
    return None


def _mask_fault(key: str, text: str, file: str, ctx: Context) -> str | None:
    for mask in _MASKS:
        if text.count(mask) > MAX_MASKS:
            return f"holds {mask} more often than the limit of {MAX_MASKS} times. Send it in parts."
        if mask in text and writes_the_mask(key, text.replace(mask, MASK), file, ctx.workspace_dir or ctx.cwd or ""):
            return (
                f"would write {mask} as a value. That is a mask over a secret that you were not shown, and writing it"
                " back would destroy the secret. Change only the parts around it."
            )
    return None
