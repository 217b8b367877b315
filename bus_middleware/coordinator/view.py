"""What a coordinator knows of the roster, and how it keeps that fresh."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from bus_middleware.engine.plan import Plan
from bus_middleware.errors import BusError
from bus_middleware.protocol.operations import POLL_ROSTER
from bus_middleware.protocol.roster import Roster
from bus_middleware.protocol.wire import FRESH_S, POLL_S, Poll, PollReply, Sampling
from bus_middleware.transport.link import Link, Message, NoRespondersError

_ANSWER_S = 0.5
_TRIES_AFTER_NOTICE = 6
"""A roster that is known to be old is kept only if no service answers for this many."""


class View:
    """A fixed roster."""

    def __init__(self, roster: Roster | None) -> None:
        self.plan = Plan(roster) if roster else None
        self.problem = ""
        """Why there is no plan."""
        self.fresh_until = float("inf")
        self.replicas: dict[str, list[str]] = {}
        """The live ones, by revision."""
        self.sampling: Sampling | None = None
        """Set while the service exports traces."""
        self.followers: list[Callable[[], Awaitable[None]]] = []
        """Each is awaited after a change, before the service is told that we have it."""

    async def open(self) -> None:
        pass

    def close(self) -> None:
        pass

    async def refresh(self) -> None:
        """Returns once the service has answered, or has been found missing."""


class LiveView(View):
    """Is told of changes, and polls as well. With no service, it goes on with the last roster that it had."""

    def __init__(self, link: Link, coordinator: str, in_flight: Callable[[], int]) -> None:
        super().__init__(None)
        self.fresh_until = 0.0
        self._link = link
        self._coordinator = coordinator
        self._in_flight = in_flight
        self._have = ""
        self._at_least = 0
        self._notified = False
        self._settled = asyncio.Event()
        self._polling: asyncio.Task[None] | None = None
        self._ticking: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self._link.subscribe(self._link.subjects.roster_changed, self._on_notice)
        self._link.on_down.append(self._mark_stale)
        await self.refresh()
        self._ticking = self._link.spawn(self._tick())

    def close(self) -> None:
        for task in filter(None, (self._ticking, self._polling)):
            task.cancel()
        self._link.announce(POLL_ROSTER, self._body() | {"leaving": True})

    async def refresh(self) -> None:
        self._settled.clear()
        self._poll_soon()
        await self._settled.wait()

    def _mark_stale(self) -> None:
        """The roster may have changed: a poll that is already under way may bring the old one."""
        self.fresh_until, self._notified = 0.0, True

    def _on_notice(self, message: Message) -> None:
        self._at_least = int(message.data) if message.data.isdigit() and len(message.data) < 19 else 0
        self._mark_stale()
        self._poll_soon()

    def _poll_soon(self) -> None:
        if self._polling is None or self._polling.done():
            self._polling = self._link.spawn(self._poll())
            self._polling.add_done_callback(lambda _: self._settled.set())

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(POLL_S / 5 if self.problem else POLL_S)
            self._poll_soon()

    def _body(self) -> Poll:
        return {
            "coordinator": self._coordinator,
            "have": self._have,
            "atLeast": self._at_least,
            "inFlight": self._in_flight(),
        }

    async def _poll(self) -> None:
        """Asks until nothing is new: the last request is what tells the service that we have the roster."""
        tries = 2  # the first request after a long sleep may go into a connection that the server has dropped
        while tries:
            tries = max(tries, _TRIES_AFTER_NOTICE) if self._notified else tries
            asked, self._notified = monotonic(), False
            try:
                timeout = _ANSWER_S if self.plan else 3 * _ANSWER_S
                reply = await self._link.call(POLL_ROSTER, self._body(), timeout)
            except BusError as error:
                self.problem = str(error)
                if not self._notified or self._link.down_since is not None:
                    tries = 0 if isinstance(error, NoRespondersError) else tries - 1
                continue
            self.replicas, self.sampling = reply["replicas"], reply.get("sampling")
            if changed := "roster" in reply:
                self._adopt(reply)
            if self.plan:
                self.problem = ""
            if not self._notified:
                self.fresh_until = asked + FRESH_S
                self._settled.set()
            for follow in self.followers if changed else ():
                await follow()
            if not (changed or self._notified):
                return
        if self._link.down_since is None:  # it is the service that is away: events need not wait on each poll
            self.fresh_until = monotonic() + POLL_S + 2 * _ANSWER_S

    def _adopt(self, reply: PollReply) -> None:
        self._have = reply["version"]
        try:
            self.plan = Plan(Roster.model_validate(reply["roster"]))
            self.plan.roster.overrides.start_masking("roster")
        except ValueError:
            self.plan, self.problem = None, "this coordinator cannot read the service's roster; upgrade it"
