"""`busmw conformance`: holds a worker in any language to docs/protocol.md."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass

from bus_middleware.conformance import optional, required
from bus_middleware.conformance.rig import Rig, Unmet, open_rig
from bus_middleware.errors import BusError, did_you_mean

CHECKS = {check.__name__.replace("_", "-"): check for check in (*required.CHECKS, *optional.CHECKS)}
"""In the order that they run. The first waits for the worker to register, and the last stops it."""


@dataclass(frozen=True)
class CheckResult:
    name: str
    requirement: str
    required: bool
    fault: str | None

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"passed": self.fault is None}


async def examine(command: Sequence[str], only: Collection[str], patience_s: float) -> AsyncIterator[CheckResult]:
    """Runs `command` on a private bus, and yields what each check finds, or each of those that `only` names."""
    for name in only:
        if name not in CHECKS:
            raise BusError(f"no such check: {name}{did_you_mean(name, CHECKS)}")
    async with open_rig(command, patience_s) as rig:
        for name, check in CHECKS.items():
            if not only or name in only or check is required.register:
                yield CheckResult(name, check.__doc__ or name, check in required.CHECKS, await _fault(rig, name))


async def _fault(rig: Rig, name: str) -> str | None:
    if CHECKS[name] is not required.register and not rig.revision:
        return "not tried: the worker did not register"
    try:
        await CHECKS[name](rig)
        rig.raise_faults()
    except Unmet as unmet:
        return str(unmet)
    return None
