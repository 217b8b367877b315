"""One tool call, from the SDK's question whether it needs approval, through a pause, to its result."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from inspect import isawaitable
from typing import Any

from agents import RunContextWrapper, RunState

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import CheckedCall, Refused, raise_in_place
from bus_middleware.hosts.python.shared_bus import Check
from bus_middleware.integrations.agent_guard import AgentGuard, warnings_text
from bus_middleware.integrations.openai_agents.run import current_run, running_tool
from bus_middleware.integrations.openai_agents.saved import PausedCall, Saved, asked_calls
from bus_middleware.protocol.digest import digest


class SdkCall:
    """Made anew at each step. A verdict is found again only for the same tool, parameters and call id."""

    def __init__(
        self, guard: AgentGuard, agent: str, context: RunContextWrapper[Any], name: str, params: Json, call_id: str
    ) -> None:
        self._guard, self._agent, self._run, self._saved = guard, agent, current_run(), Saved(context)
        self._name, self._params, self._id = name, params, call_id
        self._key = digest([name, params, call_id])

    async def must_pause(self, *, can_pause: bool = True) -> bool:
        """Gets the verdict, unless there is one. A refusal is kept for `start`, which can give it to the model."""
        if self._key in self._saved:
            return any(paused.ticket for key, paused in self._saved.calls() if key == self._key)
        if self._key in self._run.decided:
            return False
        try:
            ctx = self._guard.context(self._run.session, self._agent)
            call = self._guard.call(self._name, self._params, self._id, ctx)
            if ticket := await self._guard.decide(call, can_pause=can_pause and self._run.can_pause):
                self.save(call, ticket)
                return True
            self._run.decided[self._key] = call
        except Refused as refusal:
            self._run.decided[self._key] = refusal
        return False

    async def start(self) -> CheckedCall:
        """Raises `Refused` unless the tool may run now. The SDK skips `must_pause` for a call that it has approved."""
        self._run.has_called_tool = True
        if self._key in self._saved:
            return await _resume(self._guard, self._saved.take(self._key), self._saved.is_approved(self._id))
        await self.must_pause(can_pause=False)
        decided = self._run.decided.pop(self._key)
        if isinstance(decided, Refused):
            raise decided
        return decided

    def save(self, call: CheckedCall, ticket: Json | None = None) -> None:
        paused = PausedCall(name=self._name, params=self._params, call_id=self._id, ctx=call.ctx, ticket=ticket)
        paused.rewrite, paused.warnings = call.rewrite, call.warnings
        self._saved.add(self._key, paused)


def rejections(given: object) -> Iterator[Check[Json]]:
    """Each tells the bus of a no in a resumed state, and raises `Refused`. The SDK tells nobody of a rejection."""
    if isinstance(given, RunState):
        for interruption in given.get_interruptions():
            for paused, ticket, is_rejected in asked_calls(given, interruption):
                if is_rejected:
                    yield CheckedCall(paused.name, paused.params, paused.ctx, paused.call_id).resume(ticket, "deny")


async def deny_unanswered(guard: AgentGuard, saved: Saved) -> None:
    """A call that is still paused when the run has moved on will never run."""
    for key, _ in saved.calls():
        with suppress(Refused):
            await _resume(guard, saved.take(key), is_approved=False)


async def _resume(guard: AgentGuard, paused: PausedCall, is_approved: bool) -> CheckedCall:
    call = guard.call(paused.name, paused.rewrite or paused.params, paused.call_id, paused.ctx)
    if paused.ticket:
        await call.resume(paused.ticket, "allow-once" if is_approved else "deny")
    else:
        call.rewrite, call.warnings = paused.rewrite, paused.warnings
    return call


async def invoked(call: CheckedCall, invoke: Callable[[], object], *, passes_pauses_on: bool = False) -> Any:
    """Gives the tool's own result, for `screened`. An exception is screened and reported here."""
    try:
        with running_tool(passes_pauses_on=passes_pauses_on):
            return await resolved(invoke())
    except BaseException as error:
        shown: BaseException | None = error
        try:
            if isinstance(error, Exception):
                shown = await call.screen_error(error)
        finally:
            call.report(None, error)
        if shown is None or shown is error:
            raise
        raise_in_place(shown)


async def screened(call: CheckedCall, result: object) -> Any:
    try:
        return await call.screen(result)
    finally:
        call.report(result)


def with_warnings(call: CheckedCall, text: str) -> str:
    return "\n\n".join(filter(None, [text, warnings_text(call)]))


async def resolved(value: Awaitable[Any] | Any) -> Any:
    return await value if isawaitable(value) else value
