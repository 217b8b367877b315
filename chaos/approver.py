"""Asks for approvals all through a run, resolves most, and finds out at the end whether the bus still knows."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from threading import Thread
from time import monotonic

from bus_middleware.cli.common import run
from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.link import Link
from chaos.host import HOOK

_CALL = {"event": {"toolName": "wire", "params": {"target": "bank"}}}


@dataclass
class _Asked:
    id: str
    token: str
    at: float
    sent: str | None = None
    acknowledged: bool = False


class Approver(Thread):
    def __init__(self, seed: int) -> None:
        super().__init__(daemon=True)
        self.asked: list[_Asked] = []
        self.wrong: list[str] = []
        self.lost: list[str] | None = None
        """None until the last look has been taken."""
        self.stopping = False
        self._rng = Random(seed)

    def is_served(self, since: float) -> bool:
        return any(asked.at > since for asked in self.asked[-1:])

    def run(self) -> None:
        run(self._run())

    async def _run(self) -> None:
        async with open_link(locate("host")) as host, open_link(locate("operator")) as operator:
            while not self.stopping:
                with suppress(UnavailableError):
                    await self._ask(host, operator)
                await asyncio.sleep(0.4)
            self.lost = [fault for asked in self.asked if (fault := await self._look_up(host, asked))]

    async def _ask(self, host: Link, operator: Link) -> None:
        verdict = await host.request(host.subjects.hook(HOOK), _CALL, 2)
        if verdict["outcome"] == "allow":
            self.wrong.append(f"{verdict['id']} allowed a call that needs approval")
        elif verdict["outcome"] == "ask":
            asked = _Asked(verdict["approval"]["id"], verdict["approval"]["token"], monotonic())
            self.asked.append(asked)
            asked.sent = self._rng.choice(["allow-once", "allow-once", "deny", "deny", None])
            if asked.sent:
                with suppress(BusError):  # if it is not found, the last look will say so
                    await operator.request(
                        host.subjects.service("resolve"), {"id": asked.id, "decision": asked.sent}, 2
                    )
                    asked.acknowledged = True

    async def _look_up(self, host: Link, asked: _Asked) -> str | None:
        try:
            body = {"id": asked.id, "token": asked.token, "waitMs": 0}
            reply = await host.request(host.subjects.service("host-wait"), body)
        except BusError as error:
            return f"{asked.id}: {error}"
        if reply["allowed"] and asked.sent != "allow-once":
            self.wrong.append(f"{asked.id} is allowed, though nobody approved it")
        if asked.acknowledged and reply["resolution"] != asked.sent:
            return f"{asked.id} was resolved as {asked.sent} and now is {reply['resolution']}"
        return None
