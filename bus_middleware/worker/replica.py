"""One replica of one plugin on the bus: it listens, registers, sends heartbeats, and leaves without losing a call."""

import asyncio
import logging
import secrets
from contextlib import suppress
from time import monotonic

from bus_middleware.errors import BusError, PluginError, UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.masking import shorten
from bus_middleware.protocol.roster import Masked
from bus_middleware.protocol.wire import HEARTBEAT_S
from bus_middleware.transport.link import Link, Subscription
from bus_middleware.worker.plugin import Plugin
from bus_middleware.worker.runner import Runners

log = logging.getLogger(__name__)

PATIENCE_S = 3


class Replica:
    def __init__(self, plugin: Plugin, link: Link) -> None:
        self.id = secrets.token_hex(6)
        self.manifest = plugin.manifest()
        self.problem: str | None = None
        """Shown to the operator in `busmw status`."""
        self._link = link
        self._waiting: str | None = None  # the last reason that was logged
        self._runners = Runners(plugin, link, self.id)
        self._subscriptions: list[Subscription] = []
        self._heartbeats: asyncio.Task[None] | None = None

    async def listen(self) -> None:
        subjects, name, receive = self._link.subjects, self.manifest.name, self._runners.receive
        self._subscriptions = [
            await self._link.subscribe(subjects.call("*", "*", name, self.manifest.revision), receive, queue=name),
            await self._link.subscribe(subjects.replica(name, self.id), receive),
        ]

    async def register(self) -> None:
        """Waits for a service that will have it. When this returns, the coordinators know the plugin."""
        start = monotonic()
        while True:
            try:
                reply = await self._tell("register", {"manifest": self.manifest.wire()}, timeout=5)
                break
            except UnavailableError as error:
                patient = monotonic() > start + PATIENCE_S
                if patient:
                    self._note_waiting(error)
                await asyncio.sleep(0.2 if patient else 0.03)
        self._waiting = None
        Masked.model_validate(reply).start_masking("roster")
        self._heartbeats = self._link.spawn(self._beat(monotonic()))

    async def leave(self, drain_s: float = 30) -> None:
        """Tells the service first, so that coordinators turn elsewhere before this replica stops listening."""
        if self._heartbeats:
            self._heartbeats.cancel()
            with suppress(BusError):
                await self._tell("heartbeat", {"revision": self.manifest.revision, "leaving": True}, timeout=3)
        end = monotonic() + drain_s
        for subscription in self._subscriptions:
            await subscription.drain()
            while self._runners.busy and monotonic() < end:
                await asyncio.sleep(0.01)
        self._runners.close()

    async def _beat(self, registered: float) -> None:
        while True:
            beat: Json = {"revision": self.manifest.revision} | (
                {"problem": shorten(self.problem, 2000)} if self.problem else {}
            )
            pause = asyncio.get_running_loop().time() + HEARTBEAT_S
            try:
                reply = await self._tell("heartbeat", beat, timeout=HEARTBEAT_S)
                if reply.get("known"):
                    Masked.model_validate(reply).start_masking("roster")
                else:
                    await self._register_again(int((monotonic() - registered) * 1000))
            except PluginError as error:
                log.error("%s", error)
            except BusError:
                pass  # decisions go on while the service is away
            await asyncio.sleep(pause - asyncio.get_running_loop().time())

    async def _register_again(self, age_ms: int) -> None:
        try:
            await self._tell("register", {"manifest": self.manifest.wire(), "ageMs": age_ms}, timeout=3)
            self._waiting = None
        except UnavailableError as error:
            self._note_waiting(error)

    def _note_waiting(self, error: UnavailableError) -> None:
        if self._waiting != str(error):
            self._waiting = str(error)
            log.warning("%s is waiting to register: %s", self.manifest.name, error)

    async def _tell(self, verb: str, body: Json, timeout: float) -> Json:
        subject = self._link.subjects.plugin(self.manifest.name, verb)
        return await self._link.request(subject, {"replica": self.id} | body, timeout)
