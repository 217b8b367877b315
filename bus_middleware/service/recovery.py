"""What the operator is told when the store has lost writes that restrict, and how they accept that."""

from bus_middleware.hooks.model import Json
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.service.roster.stored import StoredRoster

STATE_LOST = (
    "the store has lost its last writes of plugin state, so a limit that was used up may have room again, and calls "
    "that need state are refused: run `busmw accept-loss`"
)
_PROBLEMS = {
    "roster": "the store has lost its last changes to the roster, so guarded actions are refused: "
    "start each plugin that `busmw plugins list` lacks, then run `busmw accept-loss`",
    "state": STATE_LOST,
}


def problems(ledger: StoredRoster) -> list[str]:
    return [_PROBLEMS[bucket] for bucket in ledger.lost]


async def accept(roster: RosterKeeper) -> Json:
    accepted = roster.stored.lost
    await roster.change(lambda old: old.model_copy(update={"lost": [b for b in old.lost if b not in accepted]}))
    return {"accepted": accepted}
