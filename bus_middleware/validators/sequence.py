"""`sequence`: one tool only after another has succeeded in this session."""

from datetime import timedelta
from typing import Annotated, ClassVar

from pydantic import Field

from bus_middleware.hooks.events import ToolCall, ToolOutcome
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.refusals import BLOCK
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import session_of
from bus_middleware.tools.globs import ToolGlobs
from bus_middleware.tools.outcomes import has_failed
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.refusals import shown
from bus_middleware.validators.units import Duration, Text, Texts
from bus_middleware.worker.context import Context

ON_ITS_WAY = timedelta(seconds=1)
"""How long a result may take to arrive when no call is known to be running: results are delivered in the background."""
MAX_RUNNING = 32

Progress = Json | None
"""{succeeded: true}, or else {running: [digests of tool call ids]}."""


class Sequence(Validator):
    default_hooks: ClassVar[tuple[str, ...]] = ("before_tool_call", "after_tool_call")
    possible_hooks: ClassVar[tuple[str, ...]] = default_hooks
    keeps_state: ClassVar[bool] = True
    names_its_tools: ClassVar[bool] = True
    default_priority: ClassVar[int] = -900
    """Late, so that a call which another validator refuses is not waited for."""

    first: Texts = Field(description="Globs over tool names. One of these tools must have succeeded.")
    then: Texts = Field(description="Globs over the names of the tools that are refused until then.")
    wait: Annotated[Duration, Field(le=timedelta(minutes=10))] = Field(
        timedelta(seconds=5), description="How long to wait for a result that is due. Keep it below timeoutMs."
    )
    message: Text | None = Field(None, description="Added to a refusal.")

    def handler(self, site: Site) -> Check:
        is_first, is_then = ToolGlobs(self.first).match_exactly, ToolGlobs(self.then).match_any_spelling
        key, first = f"sequence:{site.name}", " or ".join(self.first)

        def refuse(event: ToolCall, advice: str) -> Json:
            rule = f"{shown(event.tool_name)} is allowed only after {first} has succeeded in this session"
            return BLOCK.result(f"{site.name}: {rule}. {advice} {self.message or ''}".rstrip())

        async def before(event: ToolCall, ctx: Context) -> Json | None:
            in_session = session_of(ctx.wire())
            if is_first(event.tool_name):
                if in_session and ctx.in_shadow:
                    await ctx.state.update(f"{key}:since", lambda since: since or _moment(ctx))
                if in_session:
                    await ctx.state.update(key, lambda progress: _started(progress, event))
                return None
            if not is_then(event.tool_name):
                return None
            if not in_session:
                return refuse(event, "This call names no session: the host must send ctx.sessionKey.")
            progress = await ctx.state.wait(
                key, lambda now: _succeeded(now) or _running(now), min(ON_ITS_WAY, self.wait)
            )
            if ctx.in_shadow and await ctx.state.get(f"{key}:since", []) > _moment(ctx):
                progress = None  # the host did not wait for this answer, and called `first` afterwards
            if _running(progress):
                progress = await ctx.state.wait(key, lambda now: not _running(now), self.wait)
            if _succeeded(progress):
                return None
            if _running(progress):
                return refuse(event, "Its result has not come yet: wait for that, then try again.")
            return refuse(event, "It did not succeed: put that right first." if progress else "Call that first.")

        async def after(event: ToolOutcome, ctx: Context) -> None:
            if is_first(event.tool_name) and session_of(ctx.wire()):
                await ctx.state.update(key, lambda progress: _ended(progress, event))

        return before if site.hook == "before_tool_call" else after


def _moment(ctx: Context) -> list[object]:
    """Sorts in the order of events: within a millisecond, one coordinator's ids count up."""
    return [ctx.now.timestamp(), len(ctx.event_id), ctx.event_id]


def _succeeded(progress: Progress) -> bool:
    return bool(progress and progress.get("succeeded"))


def _running(progress: Progress) -> list[str]:
    return list((progress or {}).get("running", ()))


def _call_id(event: ToolCall) -> str:
    """A digest, since state is stored unmasked."""
    return digest(event.tool_call_id)[:16]


def _started(progress: Progress, event: ToolCall) -> Progress:
    running = dict.fromkeys([*_running(progress), _call_id(event)])
    return progress if _succeeded(progress) else {"running": list(running)[-MAX_RUNNING:]}


def _ended(progress: Progress, event: ToolOutcome) -> Progress:
    if _succeeded(progress) or not has_failed(dict(event)):
        return {"succeeded": True}
    return {"running": [call for call in _running(progress) if call != _call_id(event)]}
