"""The service's own copy of the policy file, followed through its edits."""

import asyncio
from collections.abc import Callable
from math import inf

from bus_middleware.errors import BusError, PolicyError
from bus_middleware.policy import Policy
from bus_middleware.policy.watch import watch_policy
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.status import Problem
from bus_middleware.runtime.retrying import retry
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.service.roster.loaded_plugins import LoadedPlugins
from bus_middleware.service.roster.stored import StoredRoster


class HeldPolicy:
    def __init__(self, policy: Policy | None, roster: RosterKeeper, loaded: LoadedPlugins | None = None) -> None:
        """With `loaded`, this service runs the plugins that the policy names with `load`."""
        self.current = policy
        self.in_force = policy
        """`current`, once every coordinator has it or will ask for it before it next decides."""
        self.problem: Problem | None = None
        """With the last edit."""
        self.broken: str | None = None
        """What is wrong with the file as it now stands."""
        self._roster, self._loaded = roster, loaded

    def apply(self, stored: StoredRoster) -> StoredRoster:
        """A service with no policy file leaves the stored overrides as they are."""
        if not self.current:
            return stored
        path, version = str(self.current.path.absolute()), self.current.overrides.policy_version
        said = [version, *(part.file.model_dump(mode="json", exclude_defaults=True) for part in self.current.parts)]
        stored = stored.note_policy(path, digest(said)[:12], version)
        return self._without_unloaded(stored, stored.overrides.loaded).override(self.current.overrides)

    async def follow(self) -> None:
        assert self.current
        async with asyncio.TaskGroup() as tasks:
            adopting: asyncio.Task[None] | None = None
            async for change in watch_policy(self.current):
                if adopting:
                    adopting.cancel()
                self.broken = str(change) if isinstance(change, PolicyError) else None
                if isinstance(change, PolicyError):
                    self._note(f"kept the last good policy, since the edit is broken: {change}", "mend the file")
                else:
                    self.problem = None
                    adopting = tasks.create_task(self._adopt(change))

    async def _adopt(self, edit: Policy) -> None:
        """Waits for a worker to take the edit's validators: if none can, no part of the edit may apply."""
        assert self.current
        if self._loaded and not await self._start_plugins(self._loaded, edit):
            return
        needs_worker = self.current.overrides.policy_version != edit.overrides.policy_version
        self._roster.awaited = edit.overrides
        try:
            while needs_worker and not self._roster.stored.runs_policy(edit.overrides):
                self._note(f"no worker has taken the last edit of {edit.path} yet", "see the output of its worker")
                await asyncio.sleep(0.02)
        finally:
            if self._roster.awaited is edit.overrides:
                self._roster.awaited = None
        were_loaded, self.current = self.current.overrides.loaded, edit
        try:
            await self._store(lambda stored: self.apply(self._without_unloaded(stored, were_loaded)))
            self.problem, self.in_force = None, edit
            if self._loaded:
                await self._loaded.keep_only(edit)
                await self._store(lambda stored: self._without_unloaded(stored, were_loaded))  # one may have come back
        except BusError as error:
            self._note(f"the last edit of {edit.path} could not be stored ({error})", "save it again")

    async def _start_plugins(self, loaded: LoadedPlugins, edit: Policy) -> bool:
        """They start with their permissions before the edit makes them required, so that no good call is refused."""
        await loaded.keep_only(self.current)
        if names := loaded.to_start(edit):
            text = f"no part of the last edit of {edit.path} is in force until {', '.join(names)} has started"
            self._note(text, "if this lasts, look in its file for what hangs on import")
        try:
            await self._store(lambda stored: stored.expect(edit.overrides))
            await loaded.start(edit)
        except BusError as error:
            await loaded.keep_only(self.current)
            await self._store(self.apply)
            self._note(f"kept the last good policy, since the edit is broken: {error}", "mend the file")
            return False
        self.problem = None
        return True

    def _without_unloaded(self, stored: StoredRoster, were_loaded: list[str]) -> StoredRoster:
        """A plugin that this service ran leaves the roster with its `load`."""
        assert self.current
        for name in set(were_loaded).difference(self.current.loads) if self._loaded else ():
            stored = stored.remove(name, ())
        return stored

    async def _store(self, rule: Callable[[StoredRoster], StoredRoster]) -> None:
        await retry(lambda: self._roster.change(rule), patience_s=inf)

    def _note(self, text: str, remedy: str) -> None:
        self.problem = Problem(kind="policy-edit", subject="policy", text=text, remedy=remedy)
