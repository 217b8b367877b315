"""Approvals in the store. Any service can take over from another at any line of this file.

- `approval.<id>` is small. Its first resolution is written by compare-and-swap, and never changes.
- `call.<id>` is the masked call, kept until the askers have been told.
- `open` lists the ids that have a call, each with its size and the time from which it needs attention: its expiry,
  or its resolution. An id is added before anything else is written, and removed after all else is done.
"""

import asyncio
from collections.abc import Awaitable, Callable
from math import inf
from weakref import WeakValueDictionary

from bus_middleware.approvals.grants import Grants
from bus_middleware.approvals.recheck import is_current, recheck
from bus_middleware.approvals.record import attended, new_approval, rechecked, require_offered, resolved, with_posts_of
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.errors import LimitError, RequestError, UnavailableError
from bus_middleware.hooks.results import ApprovalRequest, Resolution, map_free_text
from bus_middleware.masking import process_masker, quote_masker, shorten, without_settings
from bus_middleware.protocol.approvals import (
    HOST_GONE_MS,
    MAX_PENDING,
    Ask,
    Attendance,
    Grant,
    OpenApprovals,
    StoredApproval,
    StoredCall,
)
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.wire import fields_of
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table

MAX_OPEN = 10_000
"""Pending, or resolved and waiting for an asker's worker to come back."""
MAX_OPEN_BYTES = 256 * 1024 * 1024
STALL_MS = 5_000
"""A service that has not seen its store for this long has had an outage."""
PREVIEW = 700
_HOST_GONE = "its host has gone"
_WRITES_LOST = "the store has gone back in time, and may have lost its answer"
_HOST_DEADLINE = "its host's deadline passed"

Index = dict[str, list[int]]


class ApprovalStore:
    def __init__(
        self, store: Store, grants: Grants, coordinator: Coordinator, on_resolved: Callable[[StoredApproval], None]
    ) -> None:
        self.reachable: tuple[float, float] = (0, inf)
        """From when to when a person could have reached this service without a break."""
        self.calls = Table(store, StoredCall, "call.")
        self._approvals = Table(store, StoredApproval, "approval.")
        self._open = Table(store, OpenApprovals)
        self._grants, self._coordinator, self._on_resolved = grants, coordinator, on_resolved
        self._watched: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    async def open(self, ask: Ask, expect_notices: Callable[[str], Awaitable[bool]] | None) -> StoredApproval:
        """Stores a pending approval, unless a grant or the absence of any person resolves it at once."""
        source = [ask["event"], ask.get("original"), ask["ctx"]]
        masker = process_masker().sparing(ask["event"].get("params", {}))
        request = ApprovalRequest.model_validate(map_free_text(ask["request"], quote_masker(source, masker)))
        approval = attended(new_approval(ask, request), ask, 0)
        if grant := await self._grant_for(approval):
            approval = resolved(approval, "allow-always", grant["by"]) | {"grant": grant["id"]}
        elif ask["nobody"]:
            if "approvers" in approval:  # a host may not take away their chance to refuse
                approval["timeoutBehavior"] = "deny"
            approval = resolved(approval, "timeout", None) | {"nobody": True}
        if approval["resolution"] and not approval["untold"]:
            return approval
        call = fields_of(StoredCall, ask) | {"ctx": without_settings(ask["ctx"]), "request": request.wire()}
        call = masker.value(call)
        for masked, asker in zip(call["askers"], ask["askers"], strict=True):  # a pattern may match a worker's id
            masked["plugin"], masked["handler"], masked["replica"] = asker["plugin"], asker["handler"], asker["replica"]
        await self._admit(ask["id"], approval.get("resolvedAt") or approval["expiresAt"], len(pack(call)))
        if expect_notices and not approval["resolution"] and await expect_notices(ask["id"]):
            approval["preview"] = shorten(request.description, PREVIEW)
        try:
            await self.calls.create(ask["id"], call)
        except LimitError:
            await self.close(ask["id"])
            raise
        if not await self._approvals.create(ask["id"], approval):
            return await self.find(ask["id"])
        if approval["resolution"]:
            self._on_resolved(approval)
        return approval

    async def _grant_for(self, approval: StoredApproval) -> Grant | None:
        """The digest covers the askers and their approvers, so a grant matches only for the same groups."""
        return await self._grants.match(approval["digest"]) if "allow-always" in approval["allowedDecisions"] else None

    async def release_if_granted(self, approval: StoredApproval) -> StoredApproval:
        """Allows a waiting call that a newer grant covers, unless only its host's own prompt can."""
        if approval["resolution"] or approval.get("inHostPrompt") or not (grant := await self._grant_for(approval)):
            return approval
        return (await self.resolve(approval, "allow-always", grant["by"], grant=grant["id"]))[0]

    async def find(self, approval_id: str) -> StoredApproval:
        """As it now stands: whoever reads an approval also does what is overdue on it."""
        approval = _existing(approval_id, await self._approvals.get(approval_id))
        if not approval["resolution"] and (why := self._why_abandoned(approval)):
            return (await self.resolve(approval | {"endedSince": why}, "cancelled", None))[0]
        if not approval["resolution"] and approval["expiresAt"] <= clock_ms():
            since, until = self.reachable
            outage = since > approval["createdAt"] or until + STALL_MS < clock_ms()
            return (await self.resolve(approval, "timeout", None, outage=outage))[0]
        if approval.get("granting"):
            call = await self.calls.get(approval_id)
            await self._grants.add(approval, call["event"].get("params", {}) if call else {})
            return await self.amend(approval_id, lambda old: old | {"granting": False})
        return approval

    async def resolve(
        self, approval: StoredApproval, resolution: Resolution, by: str | None, *, outage: bool = False, grant: str = ""
    ) -> tuple[StoredApproval, bool]:
        """The approval with the resolution that won, and whether that was this one."""
        lenient = resolution == "timeout" and approval["timeoutBehavior"] == "allow" and not outage
        try:
            if resolution.startswith("allow") or lenient:
                approval = await self.review(approval)
        except UnavailableError:
            if not lenient:
                raise
            outage = True
        if approval["resolution"]:
            return approval, False
        require_offered(approval, resolution)
        makes_grant = resolution == "allow-always" and not grant
        if makes_grant:
            await self._grants.require_room()
        new = resolved(approval, resolution, by and process_masker().sparing(by).text(by), outage=outage)
        if resolution == "cancelled" and approval.get("hostDeadline") and approval["expiresAt"] < clock_ms() + 500:
            new["endedSince"] = _HOST_DEADLINE  # the host has said so itself
        new["granting"] = makes_grant
        if grant:
            new["grant"] = grant
        won = await self._approvals.transact(
            approval["id"],
            lambda old: (with_posts_of(new, old), True) if old and not old["resolution"] else (old, False),
        )
        approval = await self.find(approval["id"])
        if won:
            self._wake(approval["id"])
            await self.make_due(approval)
            self._on_resolved(approval)
        return approval, won

    async def review(self, approval: StoredApproval) -> StoredApproval:
        """Checks a pending call again if its plugins have changed, and cancels it if it can no longer be allowed."""
        if approval["resolution"] or is_current(self._coordinator, approval):
            return approval
        checked = await recheck(self._coordinator, approval, await self.calls.get(approval["id"]))
        if "overruled" in checked:
            return (await self.resolve(checked, "cancelled", None))[0]
        return await self.amend(approval["id"], lambda old: old if old["resolution"] else rechecked(old, checked))

    async def attend(self, approval: StoredApproval, attendance: Attendance, wait_ms: int) -> StoredApproval:
        """Notes that its host is there, and will ask again within `wait_ms` and a little."""
        new = attended(approval, attendance, wait_ms)
        is_fresh = new.get("attendedUntil", 0) - approval.get("attendedUntil", 0) < HOST_GONE_MS / 2
        if approval["resolution"] or (is_fresh and new["expiresAt"] == approval["expiresAt"]):
            return approval
        new = await self.amend(
            approval["id"], lambda old: old if old["resolution"] else attended(old, attendance, wait_ms)
        )
        if new["expiresAt"] != approval["expiresAt"]:
            await self._set_due(new["id"], new["expiresAt"])
        return new

    async def note_hang_up(self, approval_id: str) -> None:
        """Its host may only be turning to another service, so it has a moment to ask again."""
        until = clock_ms() + HOST_GONE_MS // 4
        await self.amend(approval_id, lambda old: old if old["resolution"] else old | {"attendedUntil": until})

    def _why_abandoned(self, approval: StoredApproval) -> str | None:
        now, (since, until) = clock_ms(), self.reachable
        if approval.get("lapsed"):
            return _WRITES_LOST
        if approval.get("hostDeadline") and approval["expiresAt"] <= now:
            return _HOST_DEADLINE
        could_be_heard = now < until + STALL_MS and (since + HOST_GONE_MS < now or since < approval["createdAt"])
        return _HOST_GONE if approval.get("attendedUntil", inf) < now and could_be_heard else None

    async def wait(self, approval_id: str, wait_ms: int) -> StoredApproval:
        end = clock_ms() + wait_ms
        while True:
            changed = self._watched.setdefault(approval_id, asyncio.Event())
            approval = await self.find(approval_id)
            if approval["resolution"] or clock_ms() >= end:
                return approval
            left_ms = min(end, approval["expiresAt"]) - clock_ms()
            timer = asyncio.get_running_loop().call_later(left_ms / 1000, self._wake, approval_id)
            try:
                await changed.wait()
            finally:
                timer.cancel()

    async def amend(self, approval_id: str, change: Callable[[StoredApproval], StoredApproval]) -> StoredApproval:
        return _existing(approval_id, await self._approvals.update(approval_id, lambda old: old and change(old)))

    async def index(self) -> Index:
        """Reading it also wakes those who wait for an approval that another service has resolved."""
        index = stored["ids"] if (stored := await self._open.get("open")) else {}
        for approval_id in set(self._watched).difference(pending(index)):
            self._wake(approval_id)
        return index

    async def make_due(self, approval: StoredApproval) -> None:
        await self._set_due(approval["id"], approval["resolvedAt"])

    async def _set_due(self, key: str, at: int) -> None:
        await self._edit(
            lambda index: index | {key: [min(at, index[key][0]), index[key][1]]} if key in index else index
        )

    async def close(self, approval_id: str, *, forget: bool = False) -> None:
        await self.calls.remove(approval_id)
        if forget:
            await self._approvals.remove(approval_id)
        await self._edit(lambda index: {key: entry for key, entry in index.items() if key != approval_id})

    async def _admit(self, approval_id: str, due_ms: int, size: int) -> None:
        def admit(index: Index) -> Index:
            if approval_id in index:
                return index
            if due_ms > clock_ms() and len(pending(index)) >= MAX_PENDING:
                raise LimitError(f"{MAX_PENDING:,} approvals are pending, which is the limit")
            if len(index) >= MAX_OPEN:
                raise LimitError(f"{MAX_OPEN:,} approvals wait for a person or for their askers, which is the limit")
            if size + sum(held for _, held in index.values()) > MAX_OPEN_BYTES:
                raise LimitError(f"the calls that wait for approval are at their limit of {MAX_OPEN_BYTES:,} bytes")
            return index | {approval_id: [due_ms, size]}

        await self._edit(admit)

    async def _edit(self, change: Callable[[Index], Index]) -> None:
        await self._open.transact("open", lambda old: (OpenApprovals(ids=change(old["ids"] if old else {})), None))

    def _wake(self, approval_id: str) -> None:
        if changed := self._watched.pop(approval_id, None):
            changed.set()


async def lapse_pending(store: Store) -> None:
    """For a store that has lost writes, any of which may have been a denial."""
    stored, approvals = await Table(store, OpenApprovals).get("open"), Table(store, StoredApproval, "approval.")
    for approval_id in stored["ids"] if stored else ():
        await approvals.update(approval_id, lambda old: old if not old or old["resolution"] else old | {"lapsed": True})


def pending(index: Index) -> list[str]:
    """Oldest first."""
    now = clock_ms()
    return [approval_id for approval_id, (due_ms, _) in index.items() if due_ms > now]


def _existing(approval_id: str, approval: StoredApproval | None) -> StoredApproval:
    if approval is None:
        raise RequestError(f"there is no approval {approval_id}; see `busmw approvals list`")
    return approval
