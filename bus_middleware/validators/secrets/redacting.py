"""What `secrets` and `pii` do with what they find: block the call, or redact the message or result."""

from functools import partial
from typing import Any

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Json
from bus_middleware.masking import MASK, Masker, shorten
from bus_middleware.masking.masker import texts_in
from bus_middleware.protocol.codec import pack
from bus_middleware.runtime.heavy import off_loop_if_large
from bus_middleware.tools.paths import touched_paths
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.secrets.write_back import writes_the_mask
from bus_middleware.worker.context import Context

MAX_MASKS = 10_000  # in one string of a call
_MASKS = (MASK, "__OPENCLAW_REDACTED__")


class Redacting(Validator):
    default_hooks = ("before_tool_call", "message_sending", "reply_payload_sending", "tool_result_persist")
    possible_hooks = (*default_hooks, "before_message_write")
    default_priority = -1_000_000

    @staticmethod
    def redacting(site: Site, masker: Masker, advice: str) -> Check:
        rewritten = HOOKS[site.hook].rewrites or ""

        async def redact(event: Any, ctx: Context) -> Json | None:
            value = getattr(event, rewritten)
            if not masker.suspect(packed := pack(value)):
                return None
            masked = await off_loop_if_large(len(packed) * masker.cost, lambda: masker.value(value))
            return None if masked == value else {rewritten: masked}

        async def block(event: ToolCall, ctx: Context) -> Json | None:
            packed = pack(event.params)
            if not _may_be_faulty(masker, packed):
                return None
            fault = await off_loop_if_large(len(packed) * masker.cost, lambda: _first_fault(masker, advice, event, ctx))
            return {"block": True, "blockReason": f"{site.name}: {fault}"} if fault else None

        return block if site.hook == "before_tool_call" else redact


def _may_be_faulty(masker: Masker, packed: bytes) -> bool:
    return b"REDACTED" in packed or masker.suspect(packed)


def _first_fault(masker: Masker, advice: str, event: ToolCall, ctx: Context) -> str | None:
    files = touched_paths(event.tool_name, event.params)
    file = files[0] if len(files) == 1 else ""
    for path, text, labels in texts_in(event.params, suspect=partial(_may_be_faulty, masker)):
        found = [] if masker.excepts(path) else masker.find(text, labels)
        if fault := f"holds {found[0].kind}. {advice}" if found else _mask_fault(str(path[-1]), text, file, ctx):
            field = "".join(f"[{s}]" if isinstance(s, int) else f".{shorten(s, 100)}" for s in path)
            return f"{field[1:]} {fault}"
    return None


def _mask_fault(key: str, text: str, file: str, ctx: Context) -> str | None:
    for mask in filter(text.__contains__, _MASKS):
        if text.count(mask) > MAX_MASKS:
            return f"holds {mask} more often than the limit of {MAX_MASKS} times. Send it in parts."
        if writes_the_mask(key, text.replace(mask, MASK), file, ctx.workspace_dir or ctx.cwd or ""):
            return (
                f"would write {mask} as a value. That is a mask over something that you were not shown, and writing it"
                " back would destroy the real value. Change only the parts around it."
            )
    return None
