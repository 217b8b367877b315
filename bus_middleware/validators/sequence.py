"""`sequence`: one tool only after another has succeeded in this session, or never after others were allowed."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from bus_middleware.hooks.events import ToolCall, ToolOutcome, ToolResult
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.refusals import BLOCK
from bus_middleware.masking import shorten
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import KEEP_MS, MAX_COUNT, session_of
from bus_middleware.tools.globs import ToolGlobs
from bus_middleware.tools.names import MAX_NAME
from bus_middleware.tools.outcomes import has_failed, reports_failure
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.refusals import shown
from bus_middleware.validators.units import Duration, Text, Tools
from bus_middleware.worker.context import Context

ON_ITS_WAY = timedelta(seconds=1)
"""How long a result may take to arrive when no call is known to be running: results are delivered in the background."""
MAX_RUNNING = 32
MAX_USED = 32
"""The most names of tools that a session keeps for one glob of `after`."""
REMEMBERED = timedelta(milliseconds=KEEP_MS)

Progress = Json | None
"""{succeeded: true, tool: its name}, or else {running: [digests of tool call ids]}. Format 1 may lack `tool`."""
Used = dict[str, list[str]]
"""By the key of each count, the tools that it has counted. An edited glob finds its earlier calls by these."""


class Sequence(Validator):
    possible_hooks: ClassVar[tuple[str, ...]] = ("before_tool_call", "after_tool_call", "tool_result_persist")
    keeps_state: ClassVar[bool] = True
    names_its_tools: ClassVar[bool] = True
    default_priority: ClassVar[int] = -900
    """Late, so that a call which another validator refuses is neither waited for nor counted."""

    first: Tools | None = Field(None, description="Globs over tool names. One of these tools must have succeeded.")
    then: Tools | None = Field(None, description="Globs over the names of the tools that are refused until then.")
    wait: Annotated[Duration, Field(le=timedelta(minutes=10))] = Field(
        timedelta(seconds=5), description="How long to wait for a result that is due. Keep it below timeoutMs."
    )
    after: Tools | None = Field(None, description="Globs over tool names. Each must have matched an allowed call.")
    never: Tools | None = Field(None, description="Globs over the names of the tools that are refused from then on.")
    message: Text | None = Field(None, description="Added to a refusal.")

    @model_validator(mode="after")
    def _has_one_pair(self) -> Self:
        given = {name for name in ("first", "then", "after", "never") if getattr(self, name)}
        if given not in ({"first", "then"}, {"after", "never"}):
            raise ValueError("set first and then, or after and never; for both pairs, use two validators")
        if self.after and "wait" in self.model_fields_set:
            raise ValueError("wait goes with first and then; after and never wait for nothing")
        return self

    @property
    def default_hooks(self) -> tuple[str, ...]:  # type: ignore[override]
        return "before_tool_call", "tool_result_persist" if self.after else "after_tool_call"

    def handler(self, site: Site) -> Check:
        if self.after and self.never:
            return self._never_after(site, self.after, self.never)
        assert self.first and self.then
        return self._only_after(site, self.first, self.then)

    def _never_after(self, site: Site, after: list[str], never: list[str]) -> Check:
        """A call is counted before its verdict, so no later call overtakes it. A refusal takes the count back."""
        counts = {digest(["sequence", site.name, glob]): ToolGlobs([glob]).match_any_spelling for glob in after}
        is_never, used_key = ToolGlobs(never).match_any_spelling, f"sequence:{site.name}:used"
        rule = f"is not allowed once this session has used {' and '.join(after)}"
        advice = f"Go on without it, and tell the user that it needs a new session. {self.message or ''}".rstrip()

        async def count(tool: str, ctx: Context) -> None:
            for key, matches in counts.items():
                if not matches(tool):
                    continue
                if not session_of(ctx.wire()):
                    await ctx.state.counted(key, REMEMBERED)  # fails for want of one, where `count` would not
                # Every call is counted, since the ones before it may yet be taken back.
                await ctx.state.count(key, MAX_COUNT, REMEMBERED)
                if _with_tool(used := await ctx.state.get(used_key, {}), key, tool) != used:
                    await ctx.state.update(used_key, partial(_with_tool, key=key, tool=tool), {})

        async def was_used(key: str, ctx: Context) -> bool:
            if await ctx.state.counted(key, REMEMBERED):
                return True
            used: Used = await ctx.state.get(used_key, {})
            for former, tools in used.items():
                may_match = former not in counts and (len(tools) == MAX_USED or any(map(counts[key], tools)))
                if may_match and await ctx.state.counted(former, REMEMBERED):
                    return True
            return False

        async def before(event: ToolCall, ctx: Context) -> Json | None:
            await count(event.tool_name, ctx)  # first, so that of two parallel calls one sees the other
            if not is_never(event.tool_name):
                return None
            for key in counts:
                if not await was_used(key, ctx):
                    return None
            return BLOCK.result(f"{site.name}: {shown(event.tool_name)} {rule}. {advice}")

        async def result(event: ToolResult, ctx: Context) -> None:
            """A yes in a host's own prompt runs a call even after the bus has timed it out, and taken it back."""
            failed = event.message.get("isError") or reports_failure(event.message.get("details"))  # as a refusal looks
            if event.tool_name and not failed and session_of(ctx.wire()):
                await count(event.tool_name, ctx)

        return before if site.hook == "before_tool_call" else result

    def _only_after(self, site: Site, firsts: list[str], thens: list[str]) -> Check:
        is_first, is_then = ToolGlobs(firsts).match_exactly, ToolGlobs(thens).match_any_spelling
        key, first = f"sequence:{site.name}", " or ".join(firsts)

        def current(progress: Progress) -> Progress:
            """Without a success of a tool that an edit has since taken out of `first`."""
            return None if progress and "tool" in progress and not is_first(progress["tool"]) else progress

        async def wait(ctx: Context, until: Callable[[Progress], object], timeout: timedelta) -> Progress:
            return current(await ctx.state.wait(key, lambda now: until(current(now)), timeout))

        def refuse(event: ToolCall, advice: str) -> Json:
            rule = f"{shown(event.tool_name)} is allowed only after {first} has succeeded in this session"
            return BLOCK.result(f"{site.name}: {rule}. {advice} {self.message or ''}".rstrip())

        async def before(event: ToolCall, ctx: Context) -> Json | None:
            in_session = session_of(ctx.wire())
            if is_first(event.tool_name):
                if in_session and ctx.in_shadow:
                    await ctx.state.update(f"{key}:since", lambda since: since or _moment(ctx))
                if in_session:
                    await ctx.state.update(key, lambda progress: _started(current(progress), event))
                return None
            if not is_then(event.tool_name):
                return None
            if not in_session:
                return refuse(event, "This call names no session: the host must send ctx.sessionKey.")
            progress = await wait(ctx, lambda now: _succeeded(now) or _running(now), min(ON_ITS_WAY, self.wait))
            if ctx.in_shadow and await ctx.state.get(f"{key}:since", []) > _moment(ctx):
                progress = None  # the host did not wait for this answer, and called `first` afterwards
            if _running(progress):
                progress = await wait(ctx, lambda now: not _running(now), self.wait)
            if _succeeded(progress):
                return None
            if _running(progress):
                return refuse(event, "Its result has not come yet: wait for that, then try again.")
            return refuse(event, "It did not succeed: put that right first." if progress else "Call that first.")

        async def after(event: ToolOutcome, ctx: Context) -> None:
            if is_first(event.tool_name) and session_of(ctx.wire()):
                await ctx.state.update(key, lambda progress: _ended(current(progress), event))

        return before if site.hook == "before_tool_call" else after


def _stored_name(tool: str) -> str:
    """Masked, since state is not. A host may put a server's name before the tool's own."""
    return shorten(tool, 2 * MAX_NAME)


def _with_tool(used: Used, key: str, tool: str) -> Used:
    return used | {key: list(dict.fromkeys([*used.get(key, ()), _stored_name(tool)]))[:MAX_USED]}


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
    if not has_failed(dict(event)):
        return {"succeeded": True, "tool": _stored_name(event.tool_name)}
    if _succeeded(progress):
        return progress
    return {"running": [call for call in _running(progress) if call != _call_id(event)]}
