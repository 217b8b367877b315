"""Keeps the roster in KV, counts live replicas, and tells coordinators of each change.

Every service hears every heartbeat and every poll, so each knows every replica and none leads.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from bus_middleware.errors import BusError, PluginError, UnavailableError, explain
from bus_middleware.hooks.model import Json
from bus_middleware.protocol import wire
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.operations import POLL_ROSTER
from bus_middleware.protocol.roster import POLICY_PLUGIN, Manifest, Overrides
from bus_middleware.service.roster.stored import StoredRoster
from bus_middleware.storage.marks import MarkedBucket
from bus_middleware.storage.store import Store
from bus_middleware.transport.answering import answers
from bus_middleware.transport.connection import NatsLink
from bus_middleware.transport.link import NoRespondersError

CHECK_S = wire.HEARTBEAT_S / 2
ROSTER_KEY = "roster"
_POLICY_VERSION = re.compile("[0-9a-f]{12}-[0-9a-f]{12}")
_NOT_THE_POLICY = (
    "it stands by, since only the policy that the service holds may serve, and this one has other validators or "
    "scripts, lies in another folder, or lacks a variable that `secrets` names. `busmw status` names the service's file"
)


class LastHeartbeat(NamedTuple):
    at: float
    problem: str | None = None


class LastPoll(NamedTuple):
    at: float
    had: int
    """The number of the roster that it held."""
    in_flight: int


class RosterKeeper:
    def __init__(self, link: NatsLink) -> None:
        self.stored = StoredRoster()
        self.awaited: Overrides | None = None
        """Those of an edit to this service's policy, which apply as soon as a worker has its validators."""
        self.live: dict[str, dict[str, LastHeartbeat]] = {}
        """By revision and replica."""
        self.sampling: wire.Sampling | None = None
        """For coordinators, if this service exports traces."""
        self.missing: list[str] = []
        self.store_problem: str | None = None
        self.followers: list[Callable[[], Awaitable[None]]] = []
        """Each is awaited after a change made here, before the change is acknowledged."""
        self._link = link
        self._bucket = MarkedBucket(link, "roster", self._repair)
        self._number = 0
        self._coordinators: dict[str, LastPoll] = {}
        self._all_heard_at = 0.0  # from then on, every live replica has had time to be heard
        self._writing = asyncio.Lock()
        self._checked_at = time.monotonic()

    @property
    def version(self) -> str:
        return f"{self.stored.epoch}:{self._number}:{len(self.missing)}"

    @property
    def coordinators(self) -> int:
        return len(self._coordinators)

    @property
    def in_flight(self) -> int:
        return sum(polled.in_flight for polled in self._coordinators.values())

    async def open(self, first: Callable[[StoredRoster], StoredRoster]) -> None:
        """Applies `first` before any coordinator can see the roster."""
        await self.change(first)
        if self.stored.plugins:
            self._all_heard_at = time.monotonic() + 1.3 * wire.HEARTBEAT_S
        link, subjects = self._link, self._link.subjects
        await link.respond(subjects.plugin("*", "heartbeat"), self._on_heartbeat, queue="")
        await link.respond(subjects.plugin("*", "register"), self._on_register, queue="")
        while POLICY_PLUGIN in self.missing and time.monotonic() < self._all_heard_at:
            await asyncio.sleep(0.01)  # in a rolling change, the last policy's workers have yet to be heard
        await link.respond(subjects.service(POLL_ROSTER.name), self._note_poll, queue="")

    async def change(self, rule: Callable[[StoredRoster], StoredRoster]) -> None:
        """Returns once the change is stored, and every coordinator has it or will poll before it next decides."""
        async with self._writing:
            before = self._number
            stored, number = await self._bucket.update(ROSTER_KEY, lambda old: rule(self._read(old)).wire())
            self._take(stored, number)
        if number != before:
            self._announce()
        for follow in self.followers:
            await follow()
        deadline = time.monotonic() + wire.FRESH_S
        while (now := time.monotonic()) < deadline and any(
            had < number and now - at < wire.FRESH_S for at, had, _ in self._coordinators.values()
        ):
            await asyncio.sleep(0.002)

    async def _repair(self, bucket: Store) -> None:
        """A service that was running has the roster in memory. One that starts cannot know what is gone."""
        if self._number:
            await bucket.update(ROSTER_KEY, lambda _: self._read(None).wire())
        else:
            await bucket.update(ROSTER_KEY, lambda stored: self._read(stored).lose("roster").wire())

    def _read(self, stored: Json | None) -> StoredRoster:
        """A store that has lost the roster gets back the one in memory."""
        if stored is None:
            return self.stored.model_copy(update={"epoch": StoredRoster().epoch})
        try:
            return StoredRoster.model_validate(stored)
        except ValidationError as error:
            raise BusError(f"the stored roster is from a newer release or damaged ({explain(error)})") from None

    def _take(self, stored: Json, number: int) -> None:
        if number != self._number or stored.get("epoch") != self.stored.epoch:
            self.stored, self._number = self._read(stored), number
        self.missing = self.stored.missing(self.live)

    async def _load(self) -> None:
        async with self._writing:
            stored, number = await self._bucket.get(ROSTER_KEY)
            if stored is None:
                stored, number = await self._bucket.update(ROSTER_KEY, lambda old: self._read(old).wire())
            self._take(stored, number)

    def _announce(self) -> None:
        self._link.send(self._link.subjects.roster_changed, str(self._number).encode())

    def _note_replica(self, revision: str, replica: str, problem: str | None = None) -> None:
        replicas = self.live.setdefault(revision, {})
        is_new = replica not in replicas
        replicas[replica] = LastHeartbeat(time.monotonic(), problem)
        if is_new:
            self.missing = self.stored.missing(self.live)
            self._announce()

    def _forget(self, revision: str, replica: str) -> None:
        if self.live.get(revision, {}).pop(replica, None):
            if not self.live[revision]:
                del self.live[revision]
            self.missing = self.stored.missing(self.live)
            self._announce()

    def _settle(self, roster: StoredRoster) -> StoredRoster:
        return roster.settle(self.live) if time.monotonic() > self._all_heard_at else roster

    async def _on_register(self, subject: str, body: Json) -> Json:
        message = wire.validate(wire.Registration, body)
        name = subject.split(".")[-2]
        try:
            manifest = Manifest.model_validate(message["manifest"], by_name=False)
        except ValidationError as error:
            raise PluginError(f"plugin {name}: {explain(error, 'manifest')}") from None
        if manifest.name != name:
            raise PluginError(f"plugin {name} cannot register {manifest.name}")
        revision, returns = manifest.revision, "ageMs" in message
        if message.get("dryRun"):
            self._admit(self.stored, manifest)
            return {"revision": revision}
        joins = returns or await self._joins(name, revision, message["replica"])

        def register(roster: StoredRoster) -> StoredRoster:
            roster = self._admit(roster, manifest)
            self._note_replica(revision, message["replica"])
            known = roster.find(name, revision)
            if known and (returns or (known.appeared_ms and known is roster.plugins[name][-1]) or joins):
                return roster.mark(name, revision, left=False)
            return roster.appear(manifest, 0 if returns else int(time.time() * 1000))

        await self.change(register)
        return {"revision": revision} | self.stored.overrides.masked

    def _admit(self, roster: StoredRoster, manifest: Manifest) -> StoredRoster:
        """Raises if the manifest may not serve. One that has this service's awaited edit puts that edit in force."""
        if manifest.name == POLICY_PLUGIN and self.awaited and self.awaited.is_the_policy(manifest):
            roster = roster.override(self.awaited)
        in_use = [revision.manifest.revision for revision in roster.plugins.get(manifest.name, [])[-1:]]
        if not (roster.may_serve(manifest) or (manifest.revision in in_use and manifest.revision in self.live)):
            if not _POLICY_VERSION.match(manifest.version):
                raise PluginError(f"the name {POLICY_PLUGIN} belongs to the policy file; give this plugin another")
            raise UnavailableError(_NOT_THE_POLICY)
        roster.overrides.admit(manifest)
        return roster

    async def _joins(self, plugin: str, revision: str, replica: str) -> bool:
        """Whether a replica only adds to an older revision that runs beside the newest. If not, it is a rollback."""
        revisions = [r.manifest.revision for r in self.stored.plugins.get(plugin, ())]
        if revision not in revisions[:-1] or plugin in self.missing:
            return False
        await self.probe_replicas(plugin)
        return revisions[-1] in self.live and bool(self.live.get(revision, {}).keys() - {replica})

    async def probe_replicas(self, plugin: str) -> None:
        """Forgets the plugin's replicas that have died since their last heartbeat."""

        async def call(revision: str, replica: str) -> None:
            subject = self._link.subjects.replica(plugin, replica)
            try:
                await self._link.exchange(subject, pack({"v": wire.VERSION, "cancel": []}), 0.2)
            except NoRespondersError:
                self._forget(revision, replica)
            except UnavailableError:
                pass  # it listens, and a cancellation gets no reply

        revisions = [r.manifest.revision for r in self.stored.plugins.get(plugin, ())]
        await asyncio.gather(*(call(r, replica) for r in revisions for replica in self.live.get(r, ())))

    async def _on_heartbeat(self, subject: str, body: Json) -> Json:
        beat = wire.validate(wire.Heartbeat, body)
        name, revision = subject.split(".")[-2], beat["revision"]
        known = self.stored.find(name, revision)
        if known and beat.get("leaving"):
            self._forget(revision, beat["replica"])
            await self.change(lambda roster: self._settle(roster.mark(name, revision, left=revision not in self.live)))
        elif known:
            self._note_replica(revision, beat["replica"], beat.get("problem"))
            if known.left:
                await self.change(lambda roster: roster.mark(name, revision, left=False))
        return {"known": known is not None} | self.stored.overrides.masked

    def _number_in(self, version: str) -> int:
        epoch, _, rest = version.partition(":")
        number = rest.partition(":")[0]
        return int(number) if epoch == self.stored.epoch and number.isdecimal() else 0

    async def _note_poll(self, _: str, body: Json) -> None:
        poll = wire.validate(wire.Poll, body)
        if poll.get("leaving"):
            self._coordinators.pop(poll["coordinator"], None)
        else:
            self._coordinators[poll["coordinator"]] = LastPoll(
                time.monotonic(), self._number_in(poll["have"]), poll.get("inFlight", 0)
            )

    @answers(POLL_ROSTER)
    async def answer_poll(self, poll: wire.Poll) -> wire.PollReply:
        had = self._number_in(poll["have"])
        if self._number < max(had, poll.get("atLeast", 0)):  # another service has changed it
            with suppress(BusError, TimeoutError):
                await asyncio.wait_for(self._load(), 0.3)
        reply: wire.PollReply = {"replicas": {revision: list(replicas) for revision, replicas in self.live.items()}}
        if self.sampling:
            reply["sampling"] = self.sampling
        if poll["have"] != self.version and had <= self._number:
            reply |= {"version": self.version, "roster": self.stored.roster(self.live).wire()}
        return reply

    async def check(self) -> None:
        """Forgets replicas and coordinators that have gone silent, and reads the store. To be called every CHECK_S."""
        now = time.monotonic()
        if self._link.down_since is not None or now - self._checked_at > wire.HEARTBEAT_S:
            self._all_heard_at = now + 1.3 * wire.HEARTBEAT_S  # it was this service that could not hear
        if now > self._all_heard_at:
            for revision, replicas in list(self.live.items()):
                for replica in [r for r, seen in replicas.items() if now - seen.at > wire.LAPSE_S]:
                    self._forget(revision, replica)
        self._coordinators = {c: seen for c, seen in self._coordinators.items() if now - seen.at < wire.LAPSE_S}
        try:
            await self._load()
            await self._bucket.check()
            if self._settle(self.stored) != self.stored:
                await self.change(self._settle)
            self.store_problem = None
        except BusError as error:
            self.store_problem = str(error)
        self._checked_at = time.monotonic()
