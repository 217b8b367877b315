"""`busmw worker`: serving a policy file, which is reloaded when it changes, or the plugins of a Python module."""

import asyncio
import importlib
import importlib.util
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from math import inf
from pathlib import Path
from traceback import extract_tb

from bus_middleware.errors import BusError, PluginError
from bus_middleware.hooks.roster import POLICY_PLUGIN
from bus_middleware.policy import Policy, load_policy
from bus_middleware.policy.watch import watch_policy
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.insisting import insist
from bus_middleware.worker.plugin import Plugin
from bus_middleware.worker.replica import Replica

log = logging.getLogger(__name__)

POLICY_ENDINGS = (".yaml", ".yml", ".json", ".json5")


def load_plugins(target: str) -> list[Plugin]:
    """The plugins of `file.py` or `module`, or the one that `:name` picks."""
    source, _, name = target.partition(":")
    path = Path(source)
    try:
        if path.suffix == ".py":
            sys.path.insert(0, str(path.resolve(strict=True).parent))
            spec = importlib.util.spec_from_file_location(f"busmw_plugin_{path.stem}", path)
            assert spec and spec.loader
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            sys.path.insert(0, str(Path.cwd()))
            module = importlib.import_module(source)
    except BusError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if Path(frame.filename).name == path.name]
        raise PluginError(f"{source}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None
    found = [value for key, value in vars(module).items() if isinstance(value, Plugin) and name in ("", key)]
    if not found:
        raise PluginError(f'{target} holds no Plugin; declare one with `{name or "plugin"} = Plugin("name")`')
    return list(dict.fromkeys(found))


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

    def __init__(self, policy: Policy) -> None:
        self.replica: asyncio.Future[Replica] = asyncio.get_running_loop().create_future()
        self.retire = asyncio.Event()
        self.task = asyncio.create_task(self._serve(policy))

    async def _serve(self, policy: Policy) -> None:
        try:
            async with policy.running() as plugin, serve_plugin(plugin) as replica:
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


@asynccontextmanager
async def serve_policy(policy: Policy) -> AsyncIterator[None]:
    generations: list[_Generation] = []

    async def begin(policy: Policy) -> Replica:
        generations[:] = [*(g for g in generations if not g.task.done()), _Generation(policy)]
        replica = await generations[-1].replica
        for older in generations[:-1]:
            older.retire.set()
        return replica

    async def follow(replica: Replica) -> None:
        async for change in watch_policy(policy):
            try:
                if isinstance(change, BusError):
                    raise change
                replica = await insist(partial(begin, change), patience_s=inf)
                log.info("reloaded %s", policy.path)
            except Exception as error:
                replica.problem = f"kept the last good policy, since the edit is broken: {error}"
                log.warning("%s", replica.problem)

    try:
        following = asyncio.create_task(follow(await begin(policy)))
        try:
            yield
        finally:
            following.cancel()
            await asyncio.wait([following])
    finally:
        await asyncio.gather(*(generation.stop() for generation in generations))


@asynccontextmanager
async def serve_target(target: str) -> AsyncIterator[list[str]]:
    """Yields the names of the plugins, once all are registered."""
    async with AsyncExitStack() as stack:
        if target.lower().endswith(POLICY_ENDINGS):
            await stack.enter_async_context(serve_policy(load_policy(Path(target))))
            yield [POLICY_PLUGIN]
        else:
            plugins = load_plugins(target)
            for plugin in plugins:
                await stack.enter_async_context(serve_plugin(plugin))
            yield [plugin.name for plugin in plugins]
