"""What a plugin's handlers ask of the service. State requests that come together share one message."""

import asyncio
from typing import Any

from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.state import BATCHED_OPS, MAX_BATCH
from bus_middleware.runtime.retrying import first_reply
from bus_middleware.transport.link import Link

_Waiting = list[tuple[Json, asyncio.Future[Json | None]]]

_QUIET_TURNS = 3
"""A runner takes two turns of the loop to start the next handler when one waits."""


class ServiceRequests:
    def __init__(self, link: Link, plugin: str) -> None:
        self._link, self._plugin = link, plugin
        self._next: _Waiting = []

    async def once(self, verb: str, body: Json) -> Json:
        subject = self._link.subjects.plugin(self._plugin, verb)
        return await self._link.request(subject, body, timeout=5 + body.get("waitMs", 0) / 1000)

    async def repeating(self, verb: str, body: Json) -> Json:
        """Only for a request that is safe to repeat."""
        if body.get("op") in BATCHED_OPS and "waitMs" not in body and (reply := await self._join_batch(body)):
            return reply
        return await first_reply(lambda: self.once(verb, body), body.get("waitMs", 0) / 1000)

    def _join_batch(self, body: Json) -> asyncio.Future[Json | None]:
        """None comes back for a request that must be sent alone."""
        if not 0 < len(self._next) < MAX_BATCH:
            self._next = []
            self._link.spawn(self._send(self._next))
        reply = asyncio.get_running_loop().create_future()
        self._next.append((body, reply))
        return reply

    async def _send(self, batch: _Waiting) -> None:
        try:
            await self._let_fill(batch)
            if len(batch) > 1:
                await first_reply(lambda: self._ask_for_waiting(batch))
        except UnavailableError as error:
            for _, reply in batch:
                if not reply.done():
                    reply.set_exception(UnavailableError(str(error)))
        except Exception:
            pass  # too large, or the service is of an earlier release; sent alone, each gets its own reply or error
        finally:
            for _, reply in batch:
                if not reply.done():
                    reply.set_result(None)

    async def _let_fill(self, batch: _Waiting) -> None:
        size = 0
        while size < len(batch):
            size = len(batch)
            for _ in range(_QUIET_TURNS):
                await asyncio.sleep(0)
        if self._next is batch:
            self._next = []

    async def _ask_for_waiting(self, batch: _Waiting) -> None:
        """A handler that has been cancelled is left out, so that a repeat counts no call that is over."""
        if waiting := [(body, reply) for body, reply in batch if not reply.done()]:
            whole = await self.once("state", {"op": "batch", "requests": [body for body, _ in waiting]})
            answers: list[Any] = whole.pop("replies")
            for (_, reply), answer in zip(waiting, answers, strict=True):
                if not reply.done():
                    reply.set_result(answer and answer | whole)
