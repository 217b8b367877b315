"""The same engine, coordinator and runner as on NATS, over a link in memory."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from bus_middleware.coordinator.bus import Bus
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.hooks.roster import Overrides, Roster
from bus_middleware.transport.memory import MemoryLink
from bus_middleware.worker.plugin import Plugin
from bus_middleware.worker.replica import Replica


@asynccontextmanager
async def local_bus(*plugins: Plugin, overrides: Overrides | None = None) -> AsyncIterator[Bus]:
    """A bus on which these plugins are the whole roster. It never waits for a person: `ask` is the verdict."""
    roster = Roster(manifests=[plugin.manifest() for plugin in plugins], overrides=overrides or Overrides())
    for manifest in roster.manifests:
        roster.overrides.admit(manifest)
    link = MemoryLink()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(link.close)
        for plugin in plugins:
            replica = Replica(plugin, link)
            await replica.listen()
            stack.push_async_callback(replica.leave, 0)
        coordinator = Coordinator(link, roster)
        await coordinator.open()
        stack.callback(coordinator.close)
        yield Bus(coordinator, lambda emission: None)
