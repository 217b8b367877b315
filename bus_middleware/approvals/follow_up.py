"""What happens to an approval with no host looking: it is checked again, granted or expired; askers are told."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from itertools import count

from bus_middleware.approvals.audit import entries_of
from bus_middleware.approvals.store import STALL_MS, ApprovalStore
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.coordinator.emission import Delivery
from bus_middleware.coordinator.view import LiveView
from bus_middleware.errors import BusError, RequestError
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.protocol.approvals import StoredApproval, StoredCall
from bus_middleware.protocol.audit import Audit
from bus_middleware.runtime.clock import clock_ms

log = logging.getLogger(__name__)

TICK_S = 0.2
SWEEP_TICKS = 50
"""Now and then every open approval is read, in case a service died between resolving one and saying so."""
LEASE_MS = 4_000
"""For this long, and renewed, other services leave the telling to the one that began it."""
TRIES = 3
"""For an `onResolution` that fails. One whose worker is away is waited for."""
_ORPHAN_MS = 30_000


class FollowUp:
    def __init__(self, approvals: ApprovalStore, coordinator: Coordinator, audit: Audit) -> None:
        self.tasks: dict[str, asyncio.Task[None]] = {}
        self._approvals = approvals
        self._coordinator = coordinator
        self._audit = audit
        self._turns = asyncio.Semaphore(64)
        self._ticks = count()
        self._plan = coordinator.view.plan

    def start(self, approval_id: str, due_ms: int) -> None:
        if approval_id not in self.tasks:
            task = self.tasks[approval_id] = self._coordinator.link.spawn(self._follow(approval_id, due_ms))
            task.add_done_callback(lambda _: self.tasks.pop(approval_id))

    def sweep_soon(self) -> None:
        """Has the next tick read every open approval."""
        self._ticks = count()

    async def check_open(self) -> None:
        """To be called every TICK_S."""
        approvals, plan = self._approvals, self._coordinator.view.plan
        sweep, self._plan = next(self._ticks) % SWEEP_TICKS == 0 or plan is not self._plan, plan
        try:
            connected = self._coordinator.link.down_since is None
            index = await approvals.index()
        except BusError:
            connected, index = False, {}
        now, (since, until) = clock_ms(), approvals.reachable
        approvals.reachable = since if connected and now < until + STALL_MS else now, now
        for approval_id, (due_ms, _) in index.items():
            if due_ms <= now or sweep:
                self.start(approval_id, due_ms)

    async def _follow(self, approval_id: str, due_ms: int) -> None:
        approvals, failures = self._approvals, Counter[str]()
        with suppress(BusError):  # it is still in the index, so the next tick starts over
            try:
                async with self._turns:
                    approval = await approvals.review(await approvals.find(approval_id))
                    approval = await approvals.release_if_granted(approval)
            except RequestError:
                if due_ms + _ORPHAN_MS < clock_ms():
                    await approvals.close(approval_id)
                return
            if not approval["resolution"]:
                return
            if due_ms > clock_ms():
                await approvals.make_due(approval)
            for entry in entries_of(approval):
                await self._audit(entry)
            while approval["untold"]:
                if any(not self._away(plugin) for plugin in approval["untold"].values()):
                    async with self._turns:
                        approval = await self._tell_under_lease(approval_id, failures)
                if approval["untold"]:
                    await asyncio.sleep(2 * TICK_S)
            await approvals.close(approval_id)

    def _away(self, plugin: str) -> bool:
        """Whether the plugin is on the roster, but cannot be asked now."""
        view = self._coordinator.view
        if view.plan is None or plugin in view.plan.roster.disabled:
            return True
        revision = view.plan.revisions.get(plugin)
        return revision is not None and isinstance(view, LiveView) and not view.replicas.get(revision)

    async def _tell_under_lease(self, approval_id: str, failures: Counter[str]) -> StoredApproval:
        me = self._coordinator.id

        def lease(approval: StoredApproval) -> StoredApproval:
            holder, until = approval.get("lease", (me, 0))
            mine = approval["untold"] and (holder == me or int(until) < clock_ms())
            return approval | {"lease": [me, clock_ms() + LEASE_MS]} if mine else approval

        await self._approvals.find(approval_id)
        approval = await self._approvals.amend(approval_id, lease)
        if not approval["untold"] or approval["lease"][0] != me:
            return approval
        telling = asyncio.ensure_future(self._tell_all(approval, failures))
        try:
            while not (await asyncio.wait([telling], timeout=LEASE_MS / 3000))[0]:
                await self._approvals.amend(approval_id, lease)
        finally:
            telling.cancel()
        told = telling.result()
        return await self._approvals.amend(
            approval_id, lambda old: old | {"untold": {n: p for n, p in old["untold"].items() if n not in told}}
        )

    async def _tell_all(self, approval: StoredApproval, failures: Counter[str]) -> set[str]:
        """Returns the askers that are done with."""
        call = await self._approvals.calls.get(approval["id"])
        if not call:
            return set(approval["untold"])
        numbers = [number for number, plugin in approval["untold"].items() if not self._away(plugin)]
        done = await asyncio.gather(*(self._tell(approval, call, number, failures) for number in numbers))
        return {number for number, is_done in zip(numbers, done, strict=True) if is_done}

    async def _tell(self, approval: StoredApproval, call: StoredCall, number: str, failures: Counter[str]) -> bool:
        asker = call["askers"][int(number)]
        delivery = Delivery(asker["plugin"], frozenset([asker["handler"]]), asker["replica"], approval["resolution"])
        emission = await self._coordinator.decide_stored(
            approval["id"],
            HOOKS[approval["hook"]],
            asker.get("original", call["event"]),
            call["ctx"],
            call["now"],
            delivery,
        )
        if emission.stage == "unchecked":
            return False
        step = next(iter(emission.verdict.steps), None)  # none if the handler has left the roster
        if step is None or step.status == "pass":
            return True
        if step.status not in ("unavailable", "overloaded"):
            failures[number] += 1
        if failures[number] < TRIES:
            return False
        log.warning("gave up telling %s/%s of approval %s: %r", step.plugin, step.handler, approval["id"], step.detail)
        return True
