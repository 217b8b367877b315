"""What is wrong with the store, from what the service has lately seen of it. Asking takes no time."""

from bus_middleware.protocol.status import Problem
from bus_middleware.service.log.log import Log
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.storage.watchdog import StoreProbe

EFFECT = "records wait, and calls that need an approval or plugin state may be refused"
REMEDY = (
    "see the output of NATS. If its disk is or was full, make room, then kill nats-server with -9 and start it again; "
    "`busmw up` does that for its own"
)


class StoreHealth:
    def __init__(self, probe: StoreProbe, roster: RosterKeeper, log: Log) -> None:
        self.probe = probe
        self._roster, self._log = roster, log

    @property
    def fault(self) -> str | None:
        if self.probe.hangs:
            return "the store of NATS hangs"
        return self._roster.store_problem or self._log.write_fault


def store_problem(fault: str) -> Problem:
    return Problem(kind="store-unavailable", subject="", text=f"{fault} (meanwhile {EFFECT})", remedy=REMEDY)
