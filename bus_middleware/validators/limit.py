"""`limit`: so many calls in a window, so large a sum of their amounts, or so many identical calls in a row."""

import unicodedata
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from math import ceil
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from bus_middleware.errors import WrongTypeError, did_you_mean
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import KEEP_MS, MAX_COUNT, session_of
from bus_middleware.validators.amounts import read_amount, spell_amount
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.units import Duration, Text, listed, quoted, spell_duration
from bus_middleware.worker.context import Context

Reader = Callable[[Any, Context], Any]

_PARTS: dict[str, Reader] = {
    "agent": lambda event, ctx: ctx.agent_id or "",
    "host": lambda event, ctx: [ctx.verified_host] if ctx.verified_host else ctx.host or "",
    "session": lambda event, ctx: session_of(ctx.wire()) or "",
    "sender": lambda event, ctx: str(ctx.sender_id or (ctx.requester or {}).get("senderId") or ""),
    "tool": lambda event, ctx: str(getattr(event, "tool_name", "")).lower(),
}
"""Events that lack a part share one count."""


def _most(value: object) -> Decimal:
    if amount := read_amount(value):
        return amount
    raise ValueError(f"{quoted(value)} is not an amount above zero (try 1000 or 49.90)")


Most = Annotated[int, Field(gt=0, le=MAX_COUNT)]


class Limit(Validator):
    possible_hooks: ClassVar[tuple[str, ...]] = ("before_tool_call", "message_sending")
    keeps_state: ClassVar[bool] = True
    default_priority: ClassVar[int] = -1000
    """Last, so that it sees the final parameters, and few calls that another validator refuses."""

    calls: Most | None = Field(None, description="The most calls in any window.")
    sum: Text | None = Field(None, description="CEL. The amount that a call adds, such as event.params.amount.")
    most: Annotated[Decimal, PlainValidator(_most, json_schema_input_type=float | str)] | None = Field(
        None, description="The largest sum in any window."
    )
    repeats: Most | None = Field(None, description="The most identical calls in a row, within the window.")
    per: Annotated[Duration, Field(ge=timedelta(milliseconds=1), le=timedelta(milliseconds=KEEP_MS))] | None = Field(
        None, description="The window. `repeats` has 10m by default."
    )
    by: Annotated[list[Text], BeforeValidator(listed, json_schema_input_type=Text | list[Text])] = Field(
        ["session"],
        description="What is counted apart: agent, host, session, sender, tool, or CEL such as event.params.customer. "
        "[] for one count of everything.",
    )
    message: Text | None = Field(None, description="Added to a refusal.")

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if bool(self.sum) != bool(self.most):
            raise ValueError("sum and most go together (try sum: event.params.amount, most: 1000)")
        if not (self.calls or self.repeats or self.sum):
            raise ValueError("limits nothing; set calls (with per), sum (with most and per) or repeats")
        if (self.calls or self.sum) and not self.per:
            raise ValueError(f"{'calls' if self.calls else 'sum'} needs a window; set per (try 1m or 24h)")
        return self

    def handler(self, site: Site) -> Check:
        hook, per = HOOKS[site.hook], self.per or timedelta(minutes=10)
        refusal, noun = hook.refusal, "call" if hook.has_tool else "message"
        assert refusal
        parts = {part: _PARTS.get(part) or _field(part) for part in sorted(set(self.by))}
        amount_of = _amount(self.sum) if self.sum else None
        in_session = "session" in parts
        window = f"per {spell_duration(per)}" + (f" for this {' and '.join(map(_name, parts))}" if parts else "")

        def refuse(what: str, advice: str, ctx: Context) -> Json:
            if in_session and not session_of(ctx.wire()):
                advice += " Calls that name no session share one count: the host should send ctx.sessionKey."
            return refusal.result(f"{site.name}: {what}. {advice} {self.message or ''}".rstrip())

        async def check(event: Any, ctx: Context) -> Json | None:
            key = digest([site.name, site.hook, {part: read(event, ctx) for part, read in parts.items()}])
            amount = amount_of(event, ctx) if amount_of else None
            if self.repeats:
                call = [event.tool_name, event.params] if hook.has_tool else [event.to, event.content]
                streak = digest(call)[:16]
                if retry := await ctx.state.count(
                    f"{key}:row", self.repeats, per, streak=streak, in_session=in_session
                ):
                    what = f"the limit of {_counted(self.repeats, f'identical {noun}')} in a row is reached"
                    return refuse(what, f"Try something else, or {_again(retry)}.", ctx)
            if self.calls and (retry := await ctx.state.count(key, self.calls, per, in_session=in_session)):
                what = f"the limit of {_counted(self.calls, noun)} {window} is reached"
                return refuse(what, f"Try {_again(retry)}.", ctx)
            if amount and self.most:
                what = f"{spell_amount(amount)} would pass the limit of {spell_amount(self.most)} {window}"
                if amount > self.most:
                    return refuse(what, "Waiting will not help: tell the user.", ctx)
                if full := await ctx.state.sum(f"{key}:sum", amount, self.most, per, in_session=in_session):
                    return refuse(f"{what}, of which {spell_amount(full[1])} is left", f"Try {_again(full[0])}.", ctx)
            return None

        return check


def _amount(source: str) -> Reader:
    from bus_middleware.validators.cel import Scalar

    read = Scalar("sum", source)

    def amount(event: Any, ctx: Context) -> Decimal:
        if (found := read_amount(read(event, ctx))) is None:
            raise WrongTypeError(f"{source} must be a number of zero or more, such as 12.50. Send it as one.")
        return found

    return amount


def _field(source: str) -> Reader:
    """Spellings that a tool may take for the same thing share a count: 42 and "042", Ann and " ann"."""
    if source.isidentifier():
        known = did_you_mean(source, _PARTS) or f" (try {', '.join(_PARTS)} or event.params.{source})"
        raise ValueError(f"by: {quoted(source)} is not known{known}")
    from bus_middleware.validators.cel import Scalar

    read = Scalar("by", source)

    def identity(event: Any, ctx: Context) -> str:
        if (value := read(event, ctx)) is None:
            raise WrongTypeError(f"{source} must be one text or number. Send it as one.")
        text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
        return text if (number := read_amount(text)) is None else spell_amount(number)

    return identity


def _name(part: str) -> str:
    field = part.rpartition(".")[2]
    return field if field.isidentifier() else part


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _again(retry: timedelta) -> str:
    return f"again in {ceil(retry.total_seconds())}s"
