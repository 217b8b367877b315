"""The operations by which hosts and operators reach approvals and grants."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pydantic import ValidationError

from bus_middleware.approvals.follow_up import FollowUp
from bus_middleware.approvals.grants import Grants
from bus_middleware.approvals.store import ApprovalStore, pending
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.errors import ProtocolError, RequestError, explain
from bus_middleware.hooks.catalog import find_hook
from bus_middleware.hooks.outage import outage_reason
from bus_middleware.protocol import approvals as shapes
from bus_middleware.protocol import operations
from bus_middleware.protocol.approvals import ApprovalOutcome, ListedApproval, ListedGrant, StoredApproval
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.state import EventIds, RefusedEvents
from bus_middleware.protocol.status import PartReport
from bus_middleware.protocol.wire import fields_of
from bus_middleware.storage.store import Store
from bus_middleware.transport.answering import answers

_PAGE_BYTES = 512 * 1024
_READS = 16

Listed = TypeVar("Listed", ListedApproval, ListedGrant)


class ApprovalOperations:
    def __init__(self, approvals: Store, grants: Store, coordinator: Coordinator) -> None:
        self._grants, self._link = Grants(grants), coordinator.link
        self.approvals = ApprovalStore(approvals, self._grants, coordinator, self._on_resolved)
        self.follow_up = FollowUp(self.approvals, coordinator)

    async def report(self) -> PartReport:
        return {"pendingApprovals": len(pending(await self.approvals.index()))}, []

    def close(self) -> None:
        for task in self.follow_up.tasks.values():
            task.cancel()

    @answers(operations.ASK)
    async def ask(self, ask: shapes.Ask) -> ApprovalOutcome:
        find_hook(ask["hook"])
        try:
            approval = await self.approvals.open(ask)
        except ValidationError as error:
            raise ProtocolError(explain(error, "request")) from None
        if not approval["resolution"]:
            self._link.announce(operations.HOLD_COUNTS, EventIds(ids=[approval["id"]]))
        return _for_host(_held(approval, ask))

    @answers(operations.WAIT)
    async def wait(self, wait: shapes.Wait) -> ApprovalOutcome:
        approval = _held(await self.approvals.find(wait["id"]), wait)
        if not approval["resolution"] and (wait_ms := min(wait.get("waitMs", 0), shapes.MAX_WAIT_MS)):
            approval = await self.approvals.wait(wait["id"], wait_ms)
        self._uncount_if_refused(approval)
        return _for_host(approval)

    @answers(operations.REPORT)
    async def take_report(self, report: shapes.Report) -> ApprovalOutcome:
        approval = _held(await self.approvals.find(report["id"]), report)
        decision = report["decision"]
        by = None if decision in ("timeout", "cancelled") else report.get("by") or "the host's user"
        approval, _ = await self.approvals.resolve(approval, decision, by)
        if not decision.startswith("allow"):  # else the host may have run it, whatever the bus says
            self._uncount_if_refused(approval)
        return _for_host(approval)

    @answers(operations.RESOLVE)
    async def resolve(self, request: shapes.Resolve) -> shapes.Resolved:
        approval = await self.approvals.find(request["id"])
        approval, won = await self.approvals.resolve(approval, request["decision"], request.get("by") or "the operator")
        if "overruled" in approval:
            raise RequestError(f"approval {request['id']} is cancelled. {approval['overruled']}")
        if not won:
            by = f" by {approval['by']}" if approval["by"] else ""
            raise RequestError(f"approval {request['id']} is already resolved: {approval['resolution']}{by}")
        return {"id": request["id"], "resolution": request["decision"]}

    @answers(operations.LIST_APPROVALS)
    async def list_approvals(self, listing: shapes.Listing) -> shapes.ApprovalPage:
        if "id" in listing:
            return {"approvals": [await self._describe(listing["id"])]}

        async def if_pending(approval_id: str) -> ListedApproval | None:
            try:
                approval = await self._describe(approval_id)
            except RequestError:  # it is being stored at this moment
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
    async def revoke(self, grant: shapes.Named) -> shapes.Revoked:
        await self._grants.revoke(grant["id"])
        return {"id": grant["id"], "revoked": True}

    async def _describe(self, approval_id: str) -> ListedApproval:
        approval, call = await asyncio.gather(self.approvals.find(approval_id), self.approvals.calls.get(approval_id))
        listed = fields_of(ListedApproval, approval)
        if call:
            listed["title"], listed["description"] = call["request"]["title"], call["request"]["description"]
            listed["params"], listed["cwd"] = call["event"].get("params", {}), call["ctx"].get("cwd")
        return listed

    def _on_resolved(self, approval: StoredApproval) -> None:
        self.follow_up.start(approval["id"], approval["resolvedAt"])
        # After a mere timeout, a host with its own prompt may have gone on.
        if approval["resolution"] == "deny" or "overruled" in approval:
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
    if approval["resolution"] == "cancelled":
        return f"The {what} was cancelled before anyone decided. Ask again if the call is still needed."
    if approval["timeoutBehavior"] == "allow":
        return outage_reason(f"the {what} timed out while the bus was down", of="Approval")
    if approval["timeoutReason"]:
        return approval["timeoutReason"]
    if approval.get("nobody"):
        return f"This call needs {what}, and nobody is there to ask. Go on without it, and tell the user."
    return f"The {what} timed out: nobody answered. Tell the user, and try again when they can approve it."
