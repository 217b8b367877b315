"""`busmw worker`: serving a policy file, which is reloaded when it changes, or the plugins of a Python module."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from math import inf
from pathlib import Path

from bus_middleware.errors import BusError
from bus_middleware.policy.loading import Policy, load_policy
from bus_middleware.policy.plugins import load_plugin, load_plugins
from bus_middleware.policy.watch import watch_policy
from bus_middleware.protocol.roster import POLICY_PLUGIN
from bus_middleware.runtime.retrying import retry
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.worker.plugin import Plugin
from bus_middleware.worker.replica import PATIENCE_S, Replica

log = logging.getLogger(__name__)

POLICY_ENDINGS = (".yaml", ".yml", ".json", ".jsonc", ".json5")

Adapt = Callable[[Plugin], Plugin]
"""Makes the plugin to serve from the one that is declared, as `--trial` does."""


@asynccontextmanager
async def serve_plugin(plugin: Plugin) -> AsyncIterator[Replica]:
    """Serves one replica, registered by the time that the block starts, and drained when it ends."""
    async with open_link(locate("plugin", plugin=plugin.name)) as link:
        replica = Replica(plugin, link)
        try:
            await replica.listen()
            await replica.register()
            yield replica
        finally:
            await replica.leave()


class _Generation:
    """One version of the policy, served in a task of its own so that it can drain while the next one works."""

    def __init__(self, policy: Policy, adapt: Adapt) -> None:
        self.replica: asyncio.Future[Replica] = asyncio.get_running_loop().create_future()
        self.retire = asyncio.Event()
        self.task = asyncio.create_task(self._serve(policy, adapt))

    async def _serve(self, policy: Policy, adapt: Adapt) -> None:
        try:
            async with policy.running() as plugin, serve_plugin(adapt(plugin)) as replica:
                self.replica.set_result(replica)
                await self.retire.wait()
        except Exception as error:
            if self.replica.done():
                raise
            self.replica.set_exception(error)

    async def stop(self) -> None:
        self.retire.set()
        if self.replica.cancelled() or not self.replica.done():
            self.task.cancel()
        await asyncio.wait([self.task])


class _PolicyWorker:
    """Serves a policy file through its edits. Each stands by until the service holds it too, or the next one comes."""

    def __init__(self, adapt: Adapt) -> None:
        self._adapt = adapt
        self.ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._generations: list[_Generation] = []
        self._replica: Replica | None = None

    async def follow(self, policy: Policy) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                taking = tasks.create_task(self._take(policy))
                async for change in watch_policy(policy):
                    taking.cancel()
                    taking = tasks.create_task(self._take(change))
        finally:
            await asyncio.gather(*(generation.stop() for generation in self._generations))

    async def _take(self, change: Policy | BusError) -> None:
        waits = "kept the last policy, since the service does not hold this worker's edit: give both the same files"
        notice = asyncio.get_running_loop().call_later(PATIENCE_S, self._report, waits)
        try:
            if isinstance(change, BusError):
                raise change
            if self.ready.done():
                await retry(partial(self._begin, change), patience_s=inf)
                log.info("reloaded %s", change.path)
            else:
                await self._begin(change)
                self.ready.set_result(None)
        except Exception as error:
            if not self.ready.done():
                self.ready.set_exception(error)
            self._report(f"kept the last good policy, since the edit is broken: {error}")
        finally:
            notice.cancel()

    async def _begin(self, policy: Policy) -> None:
        new = _Generation(policy, self._adapt)
        self._generations = [*(each for each in self._generations if not each.task.done()), new]
        try:
            self._replica = await new.replica
        except asyncio.CancelledError:
            new.task.cancel()
            raise
        for older in self._generations[:-1]:
            older.retire.set()

    def _report(self, problem: str) -> None:
        if self._replica:
            self._replica.problem = problem
            log.warning("%s", problem)


@asynccontextmanager
async def serve_policy(policy: Policy, adapt: Adapt) -> AsyncIterator[None]:
    worker = _PolicyWorker(adapt)
    following = asyncio.create_task(worker.follow(policy))
    try:
        await worker.ready
        yield
    finally:
        following.cancel()
        await asyncio.wait([following])


@asynccontextmanager
async def serve_target(
    target: str, adapt: Adapt = lambda plugin: plugin, only: str | None = None
) -> AsyncIterator[list[str]]:
    """Yields the names of the plugins, once all are registered. `only` names one of a .py file's."""
    async with AsyncExitStack() as stack:
        if target.lower().endswith(POLICY_ENDINGS):
            await stack.enter_async_context(serve_policy(load_policy(target, with_trusted=True), adapt))
            yield [POLICY_PLUGIN]
        else:
            plugins = [load_plugin(Path(target), only)] if only else load_plugins(target)
            for plugin in plugins:
                await stack.enter_async_context(serve_plugin(adapt(plugin)))
            yield [plugin.name for plugin in plugins]
