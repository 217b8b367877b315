"""Where the bus itself uses plugin state: to remove a session's, to drain its injections, and to cap retries."""

import asyncio
from contextlib import AbstractAsyncContextManager, suppress
from math import inf
from time import monotonic
from typing import NamedTuple

from bus_middleware.coordinator.emission import Emission
from bus_middleware.errors import BusError, LimitError
from bus_middleware.hooks.merge import join
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.operations import COUNT_RETRY, DRAIN, RESET_SESSION
from bus_middleware.protocol.state import AFTER_RESET, Candidate, Injection, Occasion, Retries, session_of
from bus_middleware.runtime.retrying import first_reply, retry
from bus_middleware.transport.link import Link

MAX_UNSENT = 10_000
ANSWER_S = 1.0


class Turn(NamedTuple):
    """What was done for an event before its handlers ran."""

    drained: list[Injection]
    warnings: list[str]


class Sessions:
    def __init__(self, link: Link) -> None:
        self.unsent: dict[str, Occasion] = {}
        """By session: resets that the service has not confirmed."""
        self._link = link
        self._resending: asyncio.Task[None] | None = None

    async def begin(self, emission: Emission, event: Json) -> Turn:
        """Runs before the handlers."""
        try:
            async with _within_deadline(emission):
                return Turn(await self._reset_and_drain(emission, event), [])
        except (BusError, TimeoutError) as error:
            return Turn([], [f"queued injections wait for a later turn: {str(error) or 'the deadline passed'}"])

    async def complete(self, emission: Emission, turn: Turn) -> None:
        """Runs after the handlers, on their verdict."""
        result, warnings = emission.verdict.result, emission.verdict.warnings
        warnings += turn.warnings
        for field, placement in (("prependContext", "prepend_context"), ("appendContext", "append_context")):
            if texts := [each["text"] for each in turn.drained if each["placement"] == placement]:
                result[field] = join([*texts, *filter(None, [result.get(field)])])
        if emission.hook.caps_retries and "retry" in result:
            try:
                async with _within_deadline(emission):
                    await self._cap_retries(emission, result)
            except (BusError, TimeoutError) as error:
                warnings.append(f"a retry was dropped, since it could not be counted: {str(error) or 'time ran out'}")

    async def close(self) -> None:
        if self._resending:
            self._resending.cancel()
        await asyncio.gather(*map(self._send_reset, list(self.unsent)))

    async def _reset_and_drain(self, emission: Emission, event: Json) -> list[Injection]:
        hook, ctx = emission.hook, unpack(emission.ctx)
        sessions = [session_of(ctx) or session_of(event)]
        if hook.ends_session and hook.ends_session(event):
            sessions = [fields.get(key) for fields in (ctx, event) for key in ("sessionKey", "sessionId")]
            for session in sessions:
                if session and isinstance(session, str) and len(self.unsent) < MAX_UNSENT:
                    self.unsent[session] = _occasion(emission, session)
            if self._resending is None or self._resending.done():
                self._resending = self._link.spawn(self._resend_resets())
        if unsent := {session for session in sessions if isinstance(session, str) and session in self.unsent}:
            await asyncio.gather(*map(self._send_reset, unsent))
            if (reset := self.unsent.get(session_of(ctx) or "")) and reset["eventId"] != emission.id:
                emission.id += AFTER_RESET + reset["eventId"]
        if not hook.drains_injections or emission.finished or not isinstance(sessions[0], str):
            return []
        occasion = _occasion(emission, sessions[0])
        drained = (await retry(lambda: self._link.call(DRAIN, occasion, ANSWER_S), 0))["injections"]
        if drained:
            own = unpack(emission.event)
            packed = pack(own | {"queuedInjections": [*own.get("queuedInjections", ()), *drained]})
            if len(packed) + len(emission.ctx) <= self._link.max_event_bytes:
                emission.event = packed
        return drained

    async def _cap_retries(self, emission: Emission, result: Json) -> None:
        retries = result.pop("retryCandidates", None) or [result["retry"]]
        event, ctx = unpack(emission.event), unpack(emission.ctx)
        candidates = [
            Candidate(key=digest(r.get("idempotencyKey") or r["instruction"]), maxAttempts=r.get("maxAttempts") or 1)
            for r in retries
        ]
        occasion = _occasion(emission, str(session_of(ctx) or session_of(event) or ""))
        request = Retries(**occasion, run=event.get("runId") or ctx.get("runId") or "", candidates=candidates)
        emission.verdict.result = {"action": "continue"}  # a retry that cannot be counted could loop for ever
        reply = await retry(lambda: self._link.call(COUNT_RETRY, request, ANSWER_S), 0)
        if reply["chosen"] is not None:
            emission.verdict.result = result | {"retry": retries[reply["chosen"]]}

    async def _resend_resets(self) -> None:
        while self.unsent:
            await asyncio.sleep(0.2)
            for session in list(self.unsent):
                if not await self._send_reset(session):
                    break

    async def _send_reset(self, session: str) -> bool:
        if reset := self.unsent.get(session):
            try:
                with suppress(LimitError):  # a name too long to send has no state either
                    async with asyncio.timeout(ANSWER_S):
                        await first_reply(lambda: self._link.call(RESET_SESSION, reset, ANSWER_S), patience_s=0)
            except (BusError, TimeoutError):
                return False
            if self.unsent.get(session) is reset:
                del self.unsent[session]
        return True


def _within_deadline(emission: Emission) -> AbstractAsyncContextManager[object]:
    return asyncio.timeout(None if emission.deadline == inf else emission.deadline - monotonic())


def _occasion(emission: Emission, session: str) -> Occasion:
    return Occasion(session=session, eventId=emission.id, now=emission.now_ms)
