"""What `allow-always` leaves: these askers, this host, agent and workspace, this tool, these exact parameters."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import PurePosixPath
from posixpath import normpath

from bus_middleware.approvals import rights
from bus_middleware.errors import LimitError, RequestError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.approvals import Coverage, Grant, StoredApproval, StoredGrant
from bus_middleware.protocol.codec import bounded
from bus_middleware.protocol.tokens import Holder
from bus_middleware.protocol.wire import fields_of, validate
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table

MAX_GRANTS = 5_000
_PREFIX = "grant."
_SHOWN_BYTES = 4096
_ID = 12
"""A grant's id is this much of its call's digest. A match compares all of it."""


class Grants:
    def __init__(self, store: Store, people: Callable[[], Awaitable[Iterable[Holder]]]) -> None:
        self._table, self._people = Table(store, StoredGrant, _PREFIX), people

    async def ids(self) -> list[str]:
        """Revoked ones are among them."""
        return await self._table.keys()

    async def get(self, grant_id: str) -> Grant | None:
        stored = await self._table.get(grant_id)
        if stored is None or "digest" not in stored:
            return None
        grant = validate(Grant, stored)
        needed = grant.get("approvers")
        is_unbacked = needed and rights.lacking(needed, rights.standing(grant.get("agreed", ()), await self._people()))
        return grant | {"lapsed": bool(grant.get("lapsed") or "workspace" not in grant or is_unbacked)}

    async def match(self, call_digest: str) -> Grant | None:
        grant = await self.get(call_digest[:_ID])
        return grant if grant and grant["digest"] == call_digest and not grant["lapsed"] else None

    async def require_room(self) -> None:
        ids = await self.ids()
        if len(ids) >= MAX_GRANTS and sum(map(bool, await asyncio.gather(*map(self.get, ids)))) >= MAX_GRANTS:
            raise LimitError(f"there are {MAX_GRANTS:,} grants, which is the limit; allow this once, or revoke some")

    async def add(self, approval: StoredApproval, masked_params: Json) -> None:
        grant = Grant(
            **fields_of(Coverage, approval),
            id=grant_id_of(approval),
            digest=approval["digest"],
            params=bounded(masked_params, _SHOWN_BYTES),
            by=approval["by"],
            approval=approval["id"],
            createdAt=approval["resolvedAt"],
            lapsed=False,
            agreed=approval.get("agreed", []),
        )
        await self._table.update(grant["id"], lambda old: old if old and old["approval"] == approval["id"] else grant)

    async def revoke(self, grant_id: str) -> Grant:
        if not (grant := await self.get(grant_id)):
            raise RequestError(f"there is no grant {grant_id}; see `busmw approvals grants`")
        await self._table.update(grant_id, lambda old: old and StoredGrant(approval=old["approval"]))
        return grant


async def lapse_grants(store: Store) -> None:
    """For a store that has lost writes, any of which may have been a revocation."""

    def lapse(old: StoredGrant | None) -> StoredGrant | None:
        if old is None or "digest" not in old:
            return old
        grant = validate(Grant, old)
        grant["lapsed"] = True
        return grant

    table = Table(store, StoredGrant, _PREFIX)
    for grant_id in await table.keys():
        await table.update(grant_id, lapse)


def grant_id_of(approval: StoredApproval) -> str:
    return approval["digest"][:_ID]


def workspace_of(event: Json, ctx: Json) -> str | None:
    """Where a grant holds. A call that runs outside its workspace needs a grant of its own."""
    workspace, cwd = ctx.get("workspaceDir"), ctx.get("cwd")
    if not (isinstance(workspace, str) and isinstance(cwd, str)):
        return workspace or cwd
    links = event.get("linkedPaths") or {}
    roots = [normpath(root) for root in (workspace, *links.get(workspace, ()))]
    places = [normpath(place) for place in links.get(cwd) or [cwd]]
    return next((place for place in places if not any(map(PurePosixPath(place).is_relative_to, roots))), workspace)
