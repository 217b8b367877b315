"""The four hooks on which the bus itself uses plugin state: to remove it, to drain injections, to cap retries."""

import asyncio
from contextlib import suppress

from bus_middleware.coordinator.emission import Emission
from bus_middleware.errors import BusError, LimitError
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.merge import join
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import session_of
from bus_middleware.runtime.retrying import retry
from bus_middleware.transport.link import Link

SESSION_HOOKS = frozenset(
    HOOKS[name] for name in ("before_reset", "session_end", "agent_turn_prepare", "before_agent_finalize")
)
FINAL_REASONS = ("new", "reset", "idle", "daily", "deleted")
"""After a `session_end` for any other reason, such as a shutdown or a compaction, the session goes on."""
MAX_PENDING_RESETS = 10_000
ANSWER_S = 1.0


class Sessions:
    def __init__(self, link: Link) -> None:
        self.pending_resets: dict[str, Json] = {}
        """By session: resets that the service has not confirmed."""
        self._link = link
        self._resending: asyncio.Task[None] | None = None

    async def prepare(self, emission: Emission, event: Json) -> list[Json]:
        """Runs before the handlers. Returns the injections that this turn has drained."""
        hook, ctx = emission.hook.name, unpack(emission.ctx)
        sessions = [session_of(ctx) or session_of(event)]
        if hook == "before_reset" or (hook == "session_end" and event.get("reason") in FINAL_REASONS):
            sessions = [fields.get(key) for fields in (ctx, event) for key in ("sessionKey", "sessionId")]
            for session in sessions:
                if session and isinstance(session, str) and len(self.pending_resets) < MAX_PENDING_RESETS:
                    self.pending_resets[session] = _occasion(emission, session)
            if self._resending is None or self._resending.done():
                self._resending = self._link.spawn(self._resend_resets())
        if pending_resets := {
            session for session in sessions if isinstance(session, str) and session in self.pending_resets
        }:
            await asyncio.gather(*map(self._send_reset, pending_resets))
        if hook != "agent_turn_prepare" or emission.unchecked or not isinstance(sessions[0], str):
            return []
        drained: list[Json] = (await self._ask("host-drain", _occasion(emission, sessions[0])))["injections"]
        if drained:
            own = unpack(emission.event)
            packed = pack(own | {"queuedInjections": [*own.get("queuedInjections", ()), *drained]})
            if len(packed) + len(emission.ctx) <= self._link.max_event_bytes:
                emission.event = packed
        return drained

    async def complete(self, emission: Emission, drained: list[Json]) -> None:
        """Runs after the handlers, on their verdict."""
        result = emission.verdict.result
        for field, placement in (("prependContext", "prepend_context"), ("appendContext", "append_context")):
            if texts := [each["text"] for each in drained if each["placement"] == placement]:
                result[field] = join([*texts, *filter(None, [result.get(field)])])
        if emission.hook.name == "before_agent_finalize" and "retry" in result:
            await self._cap_retries(emission, result)

    async def close(self) -> None:
        if self._resending:
            self._resending.cancel()
        await asyncio.gather(*map(self._send_reset, list(self.pending_resets)))

    async def _cap_retries(self, emission: Emission, result: Json) -> None:
        retries = result.pop("retryCandidates", None) or [result["retry"]]
        event, ctx = unpack(emission.event), unpack(emission.ctx)
        candidates = [
            {
                "key": digest(each.get("idempotencyKey") or each["instruction"]),
                "maxAttempts": each.get("maxAttempts") or 1,
            }
            for each in retries
        ]
        body = _occasion(emission, str(session_of(ctx) or session_of(event) or ""))
        body |= {"run": event.get("runId") or ctx.get("runId") or "", "candidates": candidates}
        emission.verdict.result = {"action": "continue"}  # a retry that cannot be counted could loop for ever
        if (chosen := (await self._ask("host-retry", body))["chosen"]) is not None:
            emission.verdict.result = result | {"retry": retries[chosen]}

    async def _resend_resets(self) -> None:
        while self.pending_resets:
            await asyncio.sleep(0.2)
            for session in list(self.pending_resets):
                if not await self._send_reset(session):
                    break

    async def _send_reset(self, session: str) -> bool:
        if reset := self.pending_resets.get(session):
            try:
                with suppress(LimitError):  # a name too long to send has no state either
                    await self._link.request(self._link.subjects.service("host-forget"), reset, ANSWER_S)
            except BusError:
                return False
            if self.pending_resets.get(session) is reset:
                del self.pending_resets[session]
        return True

    async def _ask(self, verb: str, body: Json) -> Json:
        return await retry(lambda: self._link.request(self._link.subjects.service(verb), body, ANSWER_S), 0)


def _occasion(emission: Emission, session: str) -> Json:
    return {"session": session, "eventId": emission.id, "now": emission.now_ms}
