"""The operator's switches on the roster, and the records of its changes."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from bus_middleware.errors import RequestError, UnavailableError, did_you_mean
from bus_middleware.protocol.audit import Action, Audit
from bus_middleware.protocol.operations import ACCEPT_LOSS, SWITCH_PLUGIN
from bus_middleware.protocol.roster import POLICY_PLUGIN, Overrides
from bus_middleware.protocol.status import AcceptedLoss, Signed, Switch
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.service.roster.stored import StoredRoster
from bus_middleware.transport.answering import answers

LOG_S = 0.25
_ACTIONS: dict[str, Action] = {"enable": "plugin-enabled", "disable": "plugin-disabled", "remove": "plugin-removed"}
_UNNAMED = "the operator"


class RosterOperations:
    def __init__(self, roster: RosterKeeper, audit: Audit, *, has_policy: bool) -> None:
        self._roster, self._audit, self._has_policy = roster, audit, has_policy

    @answers(SWITCH_PLUGIN)
    async def switch(self, request: Switch) -> Switch:
        name, action = request["name"], request["action"]

        def switched(stored: StoredRoster) -> StoredRoster:
            known = {*stored.plugins, *stored.disabled, *self._roster.missing}
            if name not in known:
                raise RequestError(f"no plugin named {name} is on the roster{did_you_mean(name, known)}")
            if action != "remove":
                return stored.switch(name, on=action == "enable")
            if name == POLICY_PLUGIN and not self._has_policy:
                stored = stored.override(Overrides())
            return stored.remove(name, self._roster.live)

        def rule(stored: StoredRoster) -> StoredRoster:
            new = switched(stored)
            return new if new == stored else new.note(_ACTIONS[action], name, request.get("by") or _UNNAMED)

        if action == "remove":
            await self._roster.probe_replicas(name)
        await self._change(rule)
        return Switch(name=name, action=action)

    @answers(ACCEPT_LOSS)
    async def accept_loss(self, request: Signed) -> AcceptedLoss:
        lost = self._roster.stored.lost

        def rule(stored: StoredRoster) -> StoredRoster:
            new = stored.accept_loss(lost)
            return new if new == stored else new.note("loss-accepted", ", ".join(lost), request.get("by") or _UNNAMED)

        await self._change(rule)
        return {"accepted": lost}

    async def log_changes(self) -> None:
        """To be called every LOG_S."""
        if entries := self._roster.stored.unlogged:
            for entry in entries:
                await self._audit(entry)
            await self._roster.change(lambda stored: stored.logged(entries))

    async def _change(self, rule: Callable[[StoredRoster], StoredRoster]) -> None:
        """An emergency switch works while the log does not. Its record then follows later."""
        await self._roster.change(rule)
        with suppress(UnavailableError, TimeoutError):
            await asyncio.wait_for(self.log_changes(), 2)
