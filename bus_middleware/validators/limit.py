"""`limit`: so many calls in a window, or so many identical calls in a row."""

from datetime import timedelta
from math import ceil
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import KEEP_MS, MAX_COUNT, session_of
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.units import Duration, Text, spell_duration
from bus_middleware.worker.context import Context

Part = Literal["agent", "session", "sender", "tool"]
Most = Annotated[int, Field(gt=0, le=MAX_COUNT)]
Parts = Annotated[
    list[Part],
    BeforeValidator(lambda by: [by] if isinstance(by, str) else by, json_schema_input_type=Part | list[Part]),
]


class Limit(Validator):
    possible_hooks: ClassVar[tuple[str, ...]] = ("before_tool_call", "message_sending")
    keeps_state: ClassVar[bool] = True
    default_priority: ClassVar[int] = -1000
    """Last, so that it sees the final parameters, and few calls that another validator refuses."""

    calls: Most | None = Field(None, description="The most calls in any window.")
    repeats: Most | None = Field(None, description="The most identical calls in a row, within the window.")
    per: Annotated[Duration, Field(ge=timedelta(milliseconds=1), le=timedelta(milliseconds=KEEP_MS))] | None = Field(
        None, description="The window. `repeats` has 10m by default."
    )
    by: Parts = Field(["session"], description="What is counted apart; [] for one count of everything.")
    message: Text | None = Field(None, description="Added to a refusal.")

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not (self.calls or self.repeats):
            raise ValueError("limits nothing; set calls (with per) or repeats")
        if self.calls and not self.per:
            raise ValueError("calls needs a window; set per (try 1m or 24h)")
        return self

    def handler(self, site: Site) -> Check:
        hook, per, by = HOOKS[site.hook], self.per or timedelta(minutes=10), sorted(set(self.by))
        refusal, noun = hook.refusal, "call" if hook.has_tool else "message"
        assert refusal
        scope = f" for this {' and '.join(by)}" if by else ""

        def refuse(what: str, retry: timedelta, otherwise: str = "") -> Json:
            when = f"again in {ceil(retry.total_seconds())}s"
            return refusal.result(f"{site.name}: {what}. Try {otherwise}{when}. {self.message or ''}".rstrip())

        async def check(event: Any, ctx: Context) -> Json | None:
            key = digest([site.name, site.hook, {part: _identity(part, event, ctx) for part in by}])
            in_session = "session" in by
            if self.repeats:
                call = [event.tool_name, event.params] if hook.has_tool else [event.to, event.content]
                streak = digest(call)[:16]
                if retry := await ctx.state.count(
                    f"{key}:row", self.repeats, per, streak=streak, in_session=in_session
                ):
                    most = _counted(self.repeats, f"identical {noun}")
                    return refuse(f"the limit of {most} in a row is reached", retry, "something else, or ")
            if self.calls and (retry := await ctx.state.count(key, self.calls, per, in_session=in_session)):
                return refuse(
                    f"the limit of {_counted(self.calls, noun)} per {spell_duration(per)}{scope} is reached", retry
                )
            return None

        return check


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _identity(part: Part, event: Any, ctx: Context) -> str:
    """Events that lack the part share one count."""
    if part == "tool":
        return str(getattr(event, "tool_name", "")).lower()
    if part == "sender":
        return str(ctx.sender_id or (ctx.requester or {}).get("senderId") or "")
    return (ctx.agent_id if part == "agent" else session_of(ctx.wire())) or ""
