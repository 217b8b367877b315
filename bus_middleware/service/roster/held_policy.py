"""The service's own copy of the policy file, followed through its edits."""

import asyncio
from math import inf

from bus_middleware.errors import BusError, PolicyError
from bus_middleware.policy import Policy
from bus_middleware.policy.watch import watch_policy
from bus_middleware.protocol.status import Problem
from bus_middleware.runtime.retrying import retry
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.service.roster.stored import StoredRoster


class HeldPolicy:
    def __init__(self, policy: Policy | None, roster: RosterKeeper) -> None:
        self.current = policy
        self.problem: Problem | None = None
        """With the last edit."""
        self.broken: str | None = None
        """What is wrong with the file as it now stands."""
        self._roster = roster

    def apply(self, stored: StoredRoster) -> StoredRoster:
        """A service with no policy file leaves the stored overrides as they are."""
        return stored.override(self.current.overrides) if self.current else stored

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
        needs_worker = self.current.overrides.policy_version != edit.overrides.policy_version
        self._roster.awaited = edit.overrides
        try:
            while needs_worker and not self._roster.stored.runs_policy(edit.overrides):
                self._note(f"no worker has taken the last edit of {edit.path} yet", "see the output of its worker")
                await asyncio.sleep(0.02)
        finally:
            if self._roster.awaited is edit.overrides:
                self._roster.awaited = None
        self.current = edit
        try:
            await retry(lambda: self._roster.change(self.apply), patience_s=inf)
            self.problem = None
        except BusError as error:
            self._note(f"the last edit of {edit.path} could not be stored ({error})", "save it again")

    def _note(self, text: str, remedy: str) -> None:
        self.problem = Problem(kind="policy-edit", subject="policy", text=text, remedy=remedy)
