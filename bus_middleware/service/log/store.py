"""The log's streams and the observers' consumers, kept in step with the policy and the roster."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.policy.model import LogSettings
from bus_middleware.service.log.saved_head import SavedHead
from bus_middleware.service.roster.held_policy import HeldPolicy
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.service.roster.stored import StoredRoster
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.streams import Limits, Stream
from bus_middleware.transport.connection import NatsLink

CONSUMER_PREFIX = "observer-"
LOSS_SHOWN_MS = 3_600_000
"""For this long after a record or an observed event is lost, `status` calls that a problem."""


class Observer(NamedTuple):
    """One plugin's handlers on one observation hook."""

    plugin: str
    hook: str
    conversation: bool
    """Whether it gets the conversation fields."""

    @property
    def consumer(self) -> str:
        return f"{CONSUMER_PREFIX}{self.plugin}-{self.hook}"


def observers_of(stored: StoredRoster) -> set[Observer]:
    overrides = stored.overrides
    return {
        Observer(name, hook.name, bool(hook.conversation) and overrides.permits(name, "allowConversationAccess"))
        for name, revisions in stored.plugins.items()
        for spec in revisions[-1].manifest.handlers
        if (hook := HOOKS[spec.hook]).kind == "observe" and not overrides.denial(name, spec)
    }


class LogStore:
    def __init__(self, link: NatsLink, roster: RosterKeeper, policy: HeldPolicy) -> None:
        self.events = Stream(link, "log", link.subjects.event("*"))
        self.content = Stream(link, "content", link.subjects.content("*"))
        self.conversation = Stream(link, "conversation", link.subjects.conversation("*"), until_consumed=True)
        self.losses = Bucket(link, "losses")
        self.head = SavedHead(self.losses)
        self.observers: set[Observer] = set()
        """Those that have a consumer."""
        self.conversation_hooks: set[str] = set()
        """The hooks whose conversation fields are published."""
        self.limits: dict[Stream, Limits] = {}
        self._subjects, self._roster, self._policy = link.subjects, roster, policy
        self._settings: LogSettings | None = None
        self._prepared_for: StoredRoster | None = None
        self._preparing = asyncio.Lock()

    def place(self, observer: Observer) -> tuple[Stream, str]:
        """The stream and the subject that it reads."""
        if observer.conversation:
            return self.conversation, self._subjects.conversation(observer.hook)
        return self.events, self._subjects.event(observer.hook)

    async def prepare(self) -> None:
        """Makes whatever is missing. It runs before each batch is stored, so no event can get past a new observer."""
        async with self._preparing:
            policy, stored = self._policy.current, self._roster.stored
            settings = policy.log if policy else self._settings or LogSettings()
            unsure = self._settings is None
            if settings is self._settings and stored is self._prepared_for:
                return
            with self.rechecking_after_outage():
                if settings != self._settings:
                    for stream, share in ((self.events, 1), (self.content, 4), (self.conversation, 4)):
                        limits = Limits(settings.max_age.total_seconds(), settings.max_bytes // share)
                        self.limits[stream] = await stream.ensure(limits, update=policy is not None)
                    await self.head.open()
                await self._follow(stored, unsure)
            self._settings, self._prepared_for = settings, stored

    @contextmanager
    def rechecking_after_outage(self) -> Iterator[None]:
        """After a failure the store may be a new and empty one, so the next `prepare` looks at everything."""
        try:
            yield
        except UnavailableError:
            self._settings = None
            raise

    async def _follow(self, stored: StoredRoster, unsure: bool) -> None:
        wanted = observers_of(stored)
        self.conversation_hooks = {o.hook for o in wanted if o.conversation and o.plugin not in stored.disabled}
        for observer in wanted if unsure else wanted - self.observers:
            stream, subject = self.place(observer)
            await stream.add_consumer(observer.consumer, subject)
        for observer in self.observers - wanted:
            await self.place(observer)[0].remove_consumer(observer.consumer)  # and the conversation that waited for it
        self.observers = wanted
