"""The verbs by which hosts and operators reach approvals and grants."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable

from pydantic import ValidationError

from bus_middleware.approvals.follow_up import FollowUp
from bus_middleware.approvals.grants import Grants
from bus_middleware.approvals.store import Approvals, pending
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.errors import ProtocolError, RequestError, explain
from bus_middleware.hooks.catalog import find_hook
from bus_middleware.hooks.model import Json
from bus_middleware.protocol import approvals as shapes
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.wire import validate
from bus_middleware.storage.store import Store

_SHOWN = (
    *("id", "hook", "toolName", "agentId", "sessionKey", "title", "severity", "allowedDecisions", "timeoutBehavior"),
    *("askers", "createdAt", "expiresAt", "resolution", "allowed", "by", "resolvedAt", "grant"),
    *("host", "workspace", "overruled"),
)
_PAGE_BYTES = 512 * 1024
_READS = 16


class ApprovalOperations:
    def __init__(
        self,
        approvals: Store,
        grants: Store,
        coordinator: Coordinator,
        on_refused: Callable[[list[str]], None],
    ) -> None:
        self.approvals = Approvals(approvals, Grants(grants), coordinator, self._on_resolved)
        self.follow_up = FollowUp(self.approvals, coordinator)
        self.verbs: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "host-ask": self._ask,
            "host-wait": self._wait,
            "host-resolve": self._report,
            "approvals": self._list,
            "resolve": self._resolve,
            "grants": self._grants,
            "revoke": self._revoke,
        }
        self._on_refused = on_refused

    def _on_resolved(self, approval: Json) -> None:
        self.follow_up.start(approval["id"], approval["resolvedAt"])
        # After a mere timeout, a host with its own prompt may have gone on.
        if approval["resolution"] == "deny" or "overruled" in approval:
            self._on_refused([approval["id"]])

    async def _ask(self, body: Json) -> Json:
        ask = validate(shapes.Ask, body)
        find_hook(ask["hook"])
        try:
            approval = await self.approvals.open(ask)
        except ValidationError as error:
            raise ProtocolError(explain(error, "request")) from None
        return _for_host(_held(approval, ask))

    async def _wait(self, body: Json) -> Json:
        wait = validate(shapes.Wait, body)
        approval = _held(await self.approvals.find(wait["id"]), wait)
        if not approval["resolution"] and (wait_ms := min(wait.get("waitMs", 0), shapes.MAX_WAIT_MS)):
            approval = await self.approvals.wait(wait["id"], wait_ms)
        return _for_host(approval)

    async def _report(self, body: Json) -> Json:
        report = validate(shapes.Report, body)
        approval = _held(await self.approvals.find(report["id"]), report)
        decision = report["decision"]
        by = None if decision in ("timeout", "cancelled") else report.get("by") or "the host's user"
        return _for_host((await self.approvals.resolve(approval, decision, by))[0])

    async def _resolve(self, body: Json) -> Json:
        wish = validate(shapes.Resolve, body)
        approval = await self.approvals.find(wish["id"])
        approval, won = await self.approvals.resolve(approval, wish["decision"], wish.get("by") or "the operator")
        if "overruled" in approval:
            raise RequestError(f"approval {wish['id']} is cancelled. {approval['overruled']}")
        if not won:
            by = f" by {approval['by']}" if approval["by"] else ""
            raise RequestError(f"approval {wish['id']} is already resolved: {approval['resolution']}{by}")
        return {"id": wish["id"], "resolution": approval["resolution"]}

    async def _list(self, body: Json) -> Json:
        listing = validate(shapes.Listing, body)
        if "id" in listing:
            return {"approvals": [await self._describe(listing["id"])]}

        async def if_pending(approval_id: str) -> Json:
            try:
                approval = await self._describe(approval_id)
            except RequestError:  # it is being stored at this moment
                return {}
            return {} if approval["resolution"] else approval

        return await _page("approvals", pending(await self.approvals.index()), listing, if_pending)

    async def _describe(self, approval_id: str) -> Json:
        approval, call = await asyncio.gather(self.approvals.find(approval_id), self.approvals.call(approval_id))
        shown = {key: approval[key] for key in _SHOWN if key in approval}
        if call:
            shown |= {key: call["request"][key] for key in ("title", "description")}
            shown |= {"params": call["event"].get("params", {}), "cwd": call["ctx"].get("cwd")}
        return shown

    async def _grants(self, body: Json) -> Json:
        grants = self.approvals.grants

        async def describe(grant_id: str) -> Json:
            return {key: value for key, value in (await grants.get(grant_id)).items() if key != "digest"}

        return await _page("grants", await grants.ids(), validate(shapes.Listing, body), describe)

    async def _revoke(self, body: Json) -> Json:
        grant_id = validate(shapes.Named, body)["id"]
        await self.approvals.grants.revoke(grant_id)
        return {"id": grant_id, "revoked": True}


async def _page(name: str, ids: list[str], listing: shapes.Listing, describe: Callable[[str], Awaitable[Json]]) -> Json:
    """As many as fit in a reply, each one whole, oldest first. Pages follow each other in the order of ids."""
    ids = sorted(each for each in ids if each > listing.get("after", ""))
    items: list[Json] = []
    more: Json = {}
    size = 0
    while ids and not more:
        some, ids = ids[:_READS], ids[_READS:]
        for item in filter(None, await asyncio.gather(*map(describe, some))):
            size += len(pack(item))
            if items and size > _PAGE_BYTES:
                more = {"cursor": items[-1]["id"]}
                break
            items.append(item)
    return {name: sorted(items, key=lambda item: item["createdAt"]), **more}


def _held(approval: Json, held: shapes.Held) -> Json:
    if not hmac.compare_digest(approval["token"], digest(held["token"])):
        raise RequestError(f"that is not the token of approval {approval['id']}")
    return approval


def _for_host(approval: Json) -> Json:
    reply = {"allowed": False} | {
        key: approval[key] for key in ("expiresAt", "resolution", "allowed", "by", "grant") if key in approval
    }
    return reply | {"reason": _refusal(approval)} if approval["resolution"] and not approval["allowed"] else reply


def _refusal(approval: Json) -> str:
    """Who decided, and what the agent can do."""
    if "overruled" in approval:
        return str(approval["overruled"])
    what = f'approval for "{approval["title"]}"'
    if approval["resolution"] == "deny":
        return f"The {what} was denied by {approval['by']}. Do not retry or work around it; ask the user what to do."
    if approval["resolution"] == "cancelled":
        return f"The {what} was cancelled before anyone decided. Ask again if the call is still needed."
    if approval["timeoutBehavior"] == "allow":
        return f"Approval outage, not a policy decision: the {what} timed out while the bus was down. Try again."
    if approval["timeoutReason"]:
        return str(approval["timeoutReason"])
    if approval.get("nobody"):
        return f"This call needs {what}, and nobody is there to ask. Go on without it, and tell the user."
    return f"The {what} timed out: nobody answered. Tell the user, and try again when they can approve it."
