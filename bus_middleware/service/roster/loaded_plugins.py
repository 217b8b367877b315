"""The workers that `busmw up` runs for the plugins that its policy names with `load`."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from bus_middleware.policy import Policy
from bus_middleware.policy.loading import Stamp
from bus_middleware.runtime.children import Child

Version = tuple[str, Path, Stamp]


class LoadedPlugins:
    def __init__(self, worker: Callable[[str, Path], Child]) -> None:
        self._worker = worker
        self._running: dict[Version, AsyncExitStack] = {}

    def to_start(self, policy: Policy) -> list[str]:
        return sorted(name for name, *_ in _versions(policy) - self._running.keys())

    async def start(self, policy: Policy) -> None:
        """Beside those that run. Returns once all have registered, and raises BusError if one cannot."""
        children = []
        for version in _versions(policy) - self._running.keys():
            stack = self._running[version] = AsyncExitStack()
            children.append(await stack.enter_async_context(self._worker(*version[:2]).running()))
        for child in children:
            await child.ready()

    async def keep_only(self, policy: Policy | None) -> None:
        others = self._running.keys() - (_versions(policy) if policy else set())
        await asyncio.shield(asyncio.gather(*(self._running.pop(version).aclose() for version in others)))


def _versions(policy: Policy) -> set[Version]:
    return {(name, path, policy.stamps[path]) for name, path in policy.loads.items()}
