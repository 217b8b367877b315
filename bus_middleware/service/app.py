"""`busmw serve`: a coordinator for hosts that embed none, and the only writer of KV and streams."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from math import inf
from time import monotonic

from bus_middleware.coordinator.bus import Bus, open_bus
from bus_middleware.errors import BusError, PolicyError
from bus_middleware.hooks.model import Json
from bus_middleware.policy import Policy
from bus_middleware.policy.watch import watch_policy
from bus_middleware.protocol import wire
from bus_middleware.runtime.retrying import retry
from bus_middleware.service import approvals, log, recovery, state
from bus_middleware.service.health import activity, stats
from bus_middleware.service.log.store import LogStore
from bus_middleware.service.observers import supervisor as observers
from bus_middleware.service.roster import operations as plugins
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.service.roster.stored import StoredRoster
from bus_middleware.telemetry.metrics import Metrics
from bus_middleware.transport.connection import NatsLink

Verb = Callable[[Json], Awaitable[Json]]
Part = Callable[["Service"], AbstractAsyncContextManager[object]]

STORE_WAIT_S = 30
"""A cluster that has just started takes some seconds to elect its leaders."""
DRAIN_S = 15


class Service:
    """What the service's parts share."""

    bus: Bus
    log_store: LogStore
    http: str | None = None
    """The address of the HTTP API, once it listens."""

    def __init__(self, link: NatsLink, policy: Policy | None) -> None:
        self.id = secrets.token_hex(6)
        self.link = link
        self.policy = policy
        self.roster = RosterKeeper(link)
        self.metrics = Metrics()
        self.verbs: dict[str, Verb] = {}
        """What `busmw.service.<verb>` answers; the HTTP API calls the same functions."""
        self.reporters: list[Callable[[], Awaitable[Json]]] = []
        """Each adds its keys to the status, and its `problems` to the list."""
        self.listeners: list[Callable[[str, list[Json]], None]] = []
        """Each is given the hook and the masked records of every batch that this service stores."""
        self.policy_problem: str | None = None
        self._deciding = 0

    async def offer(self, verb: str, answer: Verb) -> None:
        self.verbs[verb] = answer
        await self.link.respond(self.link.subjects.service(verb), lambda _, body: answer(body))

    async def decide(self, hook: str, body: Json) -> Json:
        """A host's event in, its verdict out."""
        emit = wire.validate(wire.Emit, body)
        self._deciding += 1
        try:
            verdict = await self.bus.emit(
                hook,
                emit["event"],
                emit.get("ctx"),
                deadline_ms=emit.get("deadlineMs"),
                approval=emit.get("approval", "ask"),
            )
        finally:
            self._deciding -= 1
        return verdict.to_json()

    async def status(self, _: Json) -> Json:
        described = plugins.describe(self.roster)
        problems = [*recovery.problems(self.roster.stored), *plugins.problems(described)]
        problems += [*filter(None, [self.roster.store_problem])]
        if self.policy_problem and not any(self.policy_problem in problem for problem in problems):
            problems.append(self.policy_problem)
        elif self.policy and not (problems or self.roster.stored.runs_policy(self.policy.overrides)):
            problems.append(
                f"the policy's worker runs other validators than those of {self.policy.path}: start it on that file"
            )
        status: Json = {
            "nats": str(self.link.address),
            "http": self.http,
            "policy": self.policy and str(self.policy.path),
            "coordinators": self.roster.coordinators,
            "plugins": described,
        }
        for report in await asyncio.gather(*(report() for report in self.reporters), return_exceptions=True):
            if isinstance(report, BaseException):
                problems.append(str(report))
            else:
                problems += report.pop("problems", [])
                status |= report
        return {"ok": not problems, "problems": list(dict.fromkeys(problems))} | status

    async def follow(self, policy: Policy) -> None:
        async with asyncio.TaskGroup() as tasks:
            adopting: asyncio.Task[None] | None = None
            async for change in watch_policy(policy):
                if adopting:
                    adopting.cancel()
                if isinstance(change, PolicyError):
                    self.policy_problem = f"kept the last good policy, since the edit is broken: {change}"
                else:
                    self.policy_problem = None
                    adopting = tasks.create_task(self._adopt(change))

    async def _adopt(self, policy: Policy) -> None:
        """Waits for a worker to take the edit's validators: if none can, no part of the edit may apply."""
        assert self.policy
        self.roster.awaited = policy.overrides
        try:
            while self.policy.overrides.policy_version != policy.overrides.policy_version and not (
                self.roster.stored.runs_policy(policy.overrides)
            ):
                self.policy_problem = f"no worker has taken the last edit of {policy.path} yet"
                await asyncio.sleep(0.02)
        finally:
            if self.roster.awaited is policy.overrides:
                self.roster.awaited = None
        self.policy = policy
        try:
            await retry(lambda: self.roster.change(self.apply_policy), patience_s=inf)
            self.policy_problem = None
        except BusError as error:
            self.policy_problem = f"the last edit of {policy.path} could not be stored: {error}"

    def apply_policy(self, ledger: StoredRoster) -> StoredRoster:
        """A service with no policy file leaves the stored overrides as they are."""
        return ledger.override(self.policy.overrides) if self.policy else ledger

    async def drain(self) -> None:
        end = monotonic() + DRAIN_S
        while self._deciding and monotonic() < end:
            await asyncio.sleep(0.01)


@asynccontextmanager
async def serving(link: NatsLink, policy: Policy | None, fronts: Sequence[Part] = ()) -> AsyncIterator[Service]:
    """Runs the service. `fronts`, such as the HTTP API, start last and stop first."""
    service = Service(link, policy)
    async with AsyncExitStack() as stack:
        await retry(lambda: service.roster.open(service.apply_policy), STORE_WAIT_S)
        for keeper in (log.run, state.run):  # these outlast the coordinator, which sends its last records on closing
            await stack.enter_async_context(keeper(service))
        service.bus = await stack.enter_async_context(open_bus(link))
        for part in (approvals.run, observers.run, activity.run, stats.run):
            await stack.enter_async_context(part(service))
        await service.offer("plugins", lambda body: plugins.switch(service, body))
        await service.offer("accept-loss", lambda _: recovery.accept(service.roster))
        await service.offer("status", service.status)
        if policy:
            stack.callback(link.spawn(service.follow(policy)).cancel)
        hosts = await link.respond(
            link.subjects.hook("*"), lambda subject, body: service.decide(subject.rpartition(".")[2], body)
        )
        stack.push_async_callback(service.drain)
        stack.push_async_callback(hosts.drain)
        for front in fronts:
            await retry(lambda front=front: stack.enter_async_context(front(service)), STORE_WAIT_S)  # type: ignore[misc]
        yield service
