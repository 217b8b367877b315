"""The operations by which hosts and operators reach approvals and grants."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from pydantic import ValidationError

from bus_middleware.approvals import rights
from bus_middleware.approvals.follow_up import FollowUp
from bus_middleware.approvals.grants import Grants
from bus_middleware.approvals.notices import Notices
from bus_middleware.approvals.record import require_offered
from bus_middleware.approvals.store import ApprovalStore, pending
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.errors import BusError, ProtocolError, RequestError, explain
from bus_middleware.hooks.catalog import find_hook
from bus_middleware.hooks.outage import outage_reason
from bus_middleware.hooks.results import Resolution
from bus_middleware.protocol import approvals as shapes
from bus_middleware.protocol import operations
from bus_middleware.protocol.approvals import ApprovalOutcome, ListedApproval, ListedGrant, StoredApproval
from bus_middleware.protocol.audit import Audit, AuditEntry
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import EventIds, RefusedEvents
from bus_middleware.protocol.status import PartReport
from bus_middleware.protocol.tokens import StoredHolder
from bus_middleware.protocol.wire import fields_of
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.runtime.retrying import retry
from bus_middleware.storage.store import Store
from bus_middleware.transport.answering import answers

_PAGE_BYTES = 512 * 1024
_READS = 16
_USED = "This call's approval has been used already. Send the call again if it is still needed."

Listed = TypeVar("Listed", ListedApproval, ListedGrant)


class ApprovalOperations:
    def __init__(
        self,
        approvals: Store,
        grants: Store,
        coordinator: Coordinator,
        audit: Audit,
        people: Callable[[], Awaitable[list[StoredHolder]]],
        notices: Notices | None = None,
        count_late_refusal: Callable[[str, list[str]], None] = lambda hook, askers: None,
    ) -> None:
        """`people` reads the approvers as they now stand."""
        self._grants, self._link = Grants(grants, people), coordinator.link
        self._audit, self._people, self._notices = audit, people, notices
        self._count_late_refusal = count_late_refusal
        self.approvals = ApprovalStore(approvals, self._grants, coordinator, self._on_resolved)
        self.follow_up = FollowUp(self.approvals, coordinator, audit)

    async def report(self) -> PartReport:
        return {"pendingApprovals": len(pending(await self.approvals.index()))}, []

    def close(self) -> None:
        for task in self.follow_up.tasks.values():
            task.cancel()

    @answers(operations.ASK)
    async def ask(self, ask: shapes.Ask) -> ApprovalOutcome:
        find_hook(ask["hook"])
        try:
            approval = await self.approvals.open(ask, self._notices.expect if self._notices else None)
        except ValidationError as error:
            raise ProtocolError(explain(error, "request")) from None
        if not approval["resolution"]:
            self._link.announce(operations.HOLD_COUNTS, EventIds(ids=[approval["id"]]))
        return _for_host(_held(approval, ask))

    @answers(operations.WAIT)
    async def wait(self, wait: shapes.Wait) -> ApprovalOutcome:
        wait_ms = min(wait.get("waitMs", 0), shapes.MAX_WAIT_MS)
        approval = await self.approvals.attend(_held(await self.approvals.find(wait["id"]), wait), wait, wait_ms)
        if not approval["resolution"] and wait_ms:
            try:
                approval = await self.approvals.wait(wait["id"], wait_ms)
            except asyncio.CancelledError:
                if wait.get("attended"):
                    self._link.spawn(self._note_hang_up(wait["id"]))
                raise
        self._uncount_if_refused(approval)
        return _for_host(approval)

    async def _note_hang_up(self, approval_id: str) -> None:
        with suppress(BusError):
            await self.approvals.note_hang_up(approval_id)

    @answers(operations.REPORT)
    async def take_report(self, report: shapes.Report) -> ApprovalOutcome:
        approval = _held(await self.approvals.find(report["id"]), report)
        decision = report["decision"]
        if approval.get("approvers") and not approval["resolution"]:  # its host can only give it up
            if decision.startswith("allow"):
                reason = f"A host's yes does not count: {rights.obstacle(approval, None)}. Wait for that."
                return _for_host(approval) | {"reason": reason}
            decision = "cancelled"
        by = None if decision in ("timeout", "cancelled") else report.get("by") or "the host's user"
        approval, _ = await self.approvals.resolve(approval, decision, by)
        if not decision.startswith("allow"):  # else the host may have run it, whatever the bus says
            self._uncount_if_refused(approval)
        elif (claim := report.get("claim")) and approval.get("allowed"):
            approval = await self.approvals.amend(approval["id"], lambda old: old | {"claim": old.get("claim", claim)})
            if approval["claim"] != claim:
                return _for_host(approval) | {"allowed": False, "reason": _USED}
        return _for_host(approval)

    @answers(operations.RESOLVE)
    async def resolve(self, request: shapes.Resolve) -> shapes.Resolved:
        person, people = await self._who(request)
        approval, won = await self._find_for(request["id"], person), False
        decision: Resolution = request["decision"]
        by = person["name"] if person else request.get("by") or "the operator"
        if not approval["resolution"] and (obstacle := rights.obstacle(approval, person)):
            raise RequestError(f"approval {request['id']} is not yours to answer: {obstacle}")
        if person and request["decision"] != "deny":
            approval = await self._agree(approval, rights.agreement(person, request["decision"], clock_ms()))
            if not approval["resolution"]:
                agreed = rights.standing(approval["agreed"], people)
                if lacking := rights.lacking(approval["approvers"], agreed):
                    return {"id": request["id"], "resolution": None, "waitsFor": rights.spell_groups(lacking)}
                decision, by = rights.joint_resolution(agreed)
        if not approval["resolution"]:
            approval, won = await self.approvals.resolve(approval, decision, by)
        if "overruled" in approval:
            raise RequestError(f"approval {request['id']} is cancelled. {approval['overruled']}")
        if not won:
            by = f" by {approval['by']}" if approval["by"] else ""
            since = f", since {approval['endedSince']}" if "endedSince" in approval else ""
            raise RequestError(f"approval {request['id']} is already resolved: {approval['resolution']}{by}{since}")
        return {"id": request["id"], "resolution": decision, "by": approval["by"]}

    async def _agree(self, approval: StoredApproval, agreement: shapes.Agreement) -> StoredApproval:
        def add(old: StoredApproval) -> StoredApproval:
            others = [each for each in old.get("agreed", ()) if each["by"] != agreement["by"]]
            return old if old["resolution"] else old | {"agreed": [*others, agreement]}

        require_offered(approval := await self.approvals.review(approval), agreement["decision"])
        return await self.approvals.amend(approval["id"], add)

    async def _who(self, request: shapes.FromApprover) -> tuple[StoredHolder | None, list[StoredHolder]]:
        """The approver, or None for the operator; and all approvers."""
        if "approverToken" not in request:
            return None, []
        people, wanted = await self._people(), digest(request["approverToken"])
        if person := next((each for each in people if hmac.compare_digest(each["digest"], wanted)), None):
            return person, people
        raise RequestError("that is no approver's token, or it has been replaced or revoked")

    async def _find_for(self, approval_id: str, person: StoredHolder | None) -> StoredApproval:
        approval = await self.approvals.find(approval_id)
        if person and not rights.concerns(approval, person):
            raise RequestError(f"approval {approval_id} is for none of your groups")
        return approval

    @answers(operations.LIST_APPROVALS)
    async def list_approvals(self, listing: shapes.ApprovalListing) -> shapes.ApprovalPage:
        person, _ = await self._who(listing)
        if "id" in listing:
            return {"approvals": [await self._describe(listing["id"], person)]}

        async def if_pending(approval_id: str) -> ListedApproval | None:
            try:
                approval = await self._describe(approval_id, person)
            except RequestError:  # it is being stored at this moment, or is not theirs
                return None
            return None if approval["resolution"] else approval

        items, cursor = await _page(pending(await self.approvals.index()), listing, if_pending)
        return {"approvals": items, "cursor": cursor} if cursor else {"approvals": items}

    @answers(operations.LIST_GRANTS)
    async def list_grants(self, listing: shapes.Listing) -> shapes.GrantPage:
        async def describe(grant_id: str) -> ListedGrant | None:
            grant = await self._grants.get(grant_id)
            return grant and fields_of(ListedGrant, grant)

        items, cursor = await _page(await self._grants.ids(), listing, describe)
        return {"grants": items, "cursor": cursor} if cursor else {"grants": items}

    @answers(operations.REVOKE)
    async def revoke(self, request: shapes.Revocation) -> shapes.Revoked:
        grant = await self._grants.revoke(request["id"])
        entry = AuditEntry(
            id=f"{grant['approval']}-revoked",
            action="grant-revoked",
            subject=grant["id"],
            by=request.get("by") or "the operator",
            details={"approval": grant["approval"], **fields_of(shapes.Coverage, grant)},
        )
        await retry(lambda: self._audit(entry))
        return {"id": grant["id"], "revoked": True}

    async def _describe(self, approval_id: str, person: StoredHolder | None) -> ListedApproval:
        approval, call = await asyncio.gather(
            self._find_for(approval_id, person), self.approvals.calls.get(approval_id)
        )
        listed = fields_of(ListedApproval, approval)
        if not approval["resolution"] and (obstacle := rights.obstacle(approval, person)):
            listed["allowedDecisions"], listed["waitsFor"] = [], obstacle
        if not approval["resolution"] and "agreed" in approval:
            listed["agreed"] = rights.standing(approval["agreed"], await self._people())
            listed["stillNeeds"] = rights.spell_groups(rights.lacking(approval["approvers"], listed["agreed"]))
        if call:
            listed["title"], listed["description"] = call["request"]["title"], call["request"]["description"]
            listed["params"], listed["cwd"] = call["event"].get("params", {}), call["ctx"].get("cwd")
        return listed

    def _on_resolved(self, approval: StoredApproval) -> None:
        self.follow_up.start(approval["id"], approval["resolvedAt"])
        if approval["resolution"] == "allow-always" and "grant" not in approval:
            self.follow_up.sweep_soon()
        if not (approval["allowed"] or approval.get("nobody") or approval.get("inVerdict")):
            self._count_late_refusal(approval["hook"], approval["askers"])
        # After a mere timeout, a host with its own prompt may have gone on.
        if approval["resolution"] == "deny" or ("overruled" in approval and not approval.get("inHostPrompt")):
            self._uncount_if_refused(approval)

    def _uncount_if_refused(self, approval: StoredApproval) -> None:
        if approval["resolution"] and not approval["allowed"]:
            self._link.announce(operations.UNCOUNT, RefusedEvents(ids=[approval["id"]], asked=True))


async def _page(
    ids: list[str], listing: shapes.Listing, describe: Callable[[str], Awaitable[Listed | None]]
) -> tuple[list[Listed], str | None]:
    """As many as fit in a reply, oldest first, and a cursor if there are more. Pages go in the order of ids."""
    ids = sorted(each for each in ids if each > listing.get("after", ""))
    items: list[Listed] = []
    cursor, size = None, 0
    while ids and not cursor:
        some, ids = ids[:_READS], ids[_READS:]
        for item in filter(None, await asyncio.gather(*map(describe, some))):
            size += len(pack(item))
            if items and size > _PAGE_BYTES:
                cursor = items[-1]["id"]
                break
            items.append(item)
    return sorted(items, key=lambda item: item["createdAt"]), cursor


def _held(approval: StoredApproval, held: shapes.Held) -> StoredApproval:
    if not hmac.compare_digest(approval["token"], digest(held["token"])):
        raise RequestError(f"that is not the token of approval {approval['id']}")
    return approval


def _for_host(approval: StoredApproval) -> ApprovalOutcome:
    outcome = fields_of(ApprovalOutcome, {"allowed": False, **approval})
    return outcome | {"reason": _refusal(approval)} if outcome["resolution"] and not outcome["allowed"] else outcome


def _refusal(approval: StoredApproval) -> str:
    """Who decided, and what the agent can do."""
    if "overruled" in approval:
        return approval["overruled"]
    what = f'approval for "{approval["title"]}"'
    if approval["resolution"] == "deny":
        return f"The {what} was denied by {approval['by']}. Do not retry or work around it; ask the user what to do."
    if "endedSince" in approval:
        return f"The {what} ended before anyone decided, since {approval['endedSince']}. Try again later."
    if approval["resolution"] == "cancelled":
        return f"The {what} was cancelled before anyone decided. Ask again if the call is still needed."
    if approval["timeoutBehavior"] == "allow":
        return outage_reason(f"the {what} timed out while the bus was down", of="Approval")
    if approval["timeoutReason"]:
        return approval["timeoutReason"]
    if approval.get("nobody"):
        return f"This call needs {what}, and nobody is there to ask. Go on without it, and tell the user."
    return f"The {what} timed out: nobody answered. Tell the user, and try again when they can approve it."
