"""The operator's switches on the roster."""

from bus_middleware.errors import RequestError, did_you_mean
from bus_middleware.protocol.operations import ACCEPT_LOSS, SWITCH_PLUGIN
from bus_middleware.protocol.roster import POLICY_PLUGIN, Overrides
from bus_middleware.protocol.status import AcceptedLoss, Switch
from bus_middleware.protocol.wire import Empty
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.service.roster.stored import StoredRoster
from bus_middleware.transport.answering import answers


class RosterOperations:
    def __init__(self, roster: RosterKeeper, *, has_policy: bool) -> None:
        self._roster, self._has_policy = roster, has_policy

    @answers(SWITCH_PLUGIN)
    async def switch(self, request: Switch) -> Switch:
        name, action = request["name"], request["action"]

        def rule(stored: StoredRoster) -> StoredRoster:
            known = {*stored.plugins, *stored.disabled, *self._roster.missing}
            if name not in known:
                raise RequestError(f"no plugin named {name} is on the roster{did_you_mean(name, known)}")
            if action != "remove":
                return stored.switch(name, on=action == "enable")
            if name == POLICY_PLUGIN and not self._has_policy:
                stored = stored.override(Overrides())
            return stored.remove(name, self._roster.live)

        if action == "remove":
            await self._roster.probe_replicas(name)
        await self._roster.change(rule)
        return request

    @answers(ACCEPT_LOSS)
    async def accept_loss(self, _: Empty) -> AcceptedLoss:
        lost = self._roster.stored.lost
        await self._roster.change(lambda stored: stored.accept_loss(lost))
        return {"accepted": lost}
