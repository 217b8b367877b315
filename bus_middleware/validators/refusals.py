"""What the validators that read the tool table share: how they look at a call, and how they refuse it."""

import json
from collections.abc import Callable

from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Json
from bus_middleware.masking import Masker, shorten
from bus_middleware.tools.fields import FieldError
from bus_middleware.validators.base import Check, Site
from bus_middleware.validators.tools import ToolUse
from bus_middleware.worker.context import Context


class RuleError(FieldError):
    """A refusal by a rule that the operator can lift. `note` says how."""

    def __init__(self, reason: str, note: str | None) -> None:
        super().__init__(reason)
        self.note = note


def lift_by_adding(rule: str, entry: str, key: str) -> str:
    """A note for the operator. The entry is quoted as YAML takes it."""
    return f"Rule {rule}. To lift it, add {json.dumps(entry, ensure_ascii=False)} to {key}."


def lift_by_removing(rule: str, entry: str, key: str) -> str:
    return f"Rule {rule}. To lift it, take {json.dumps(entry, ensure_ascii=False)} out of {key}."


def refusing(site: Site, inspect: Callable[[ToolUse, ToolCall, Context], Json | None]) -> Check:
    """A handler that runs `inspect` on each call, and turns the FieldError that it may raise into a refusal."""

    async def check(event: ToolCall, ctx: Context) -> Json | None:
        use = site.tools.use(event)
        if not use.entry and not event.derived_paths:
            return None
        try:
            return inspect(use, event, ctx)
        except FieldError as error:
            ctx.note = error.note if isinstance(error, RuleError) else None
            return {"block": True, "blockReason": f"{site.name}: {'args.' if use.wrapped else ''}{error}"}

    return check


def shown(text: str, limit: int = 160, masker: Masker | None = None) -> str:
    """The agent's own text, short and on one line, for a reason that a terminal may print."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in shorten(text, limit, masker))
