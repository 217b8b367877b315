"""What `allow-always` leaves behind: these askers, this host, agent and workspace, this tool, these exact parameters.

A revoked grant leaves the id of its approval, so that the same approval can never make it again.
"""

import asyncio
from pathlib import PurePosixPath
from posixpath import normpath

from bus_middleware.errors import LimitError, RequestError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.codec import bounded
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import readable, stamped

MAX_GRANTS = 5_000
_SHOWN_BYTES = 4096
_ID = 12
"""A grant's id is this much of its call's digest. A match compares all of it."""


class Grants:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def ids(self) -> list[str]:
        """Revoked ones may be among them."""
        return sorted(key.partition(".")[2] for key in await self._store.keys("grant"))

    async def get(self, grant_id: str) -> Json:
        """One that is `lapsed` is listed, and matches nothing."""
        grant = readable((await self._store.get(f"grant.{grant_id}"))[0])
        return {"lapsed": "workspace" not in grant} | grant if "digest" in grant else {}

    async def match(self, call_digest: str) -> Json | None:
        grant = await self.get(call_digest[:_ID])
        return grant if grant.get("digest") == call_digest and not grant["lapsed"] else None

    async def make_room(self) -> None:
        ids = await self.ids()
        if len(ids) >= MAX_GRANTS and sum(map(bool, await asyncio.gather(*map(self.get, ids)))) >= MAX_GRANTS:
            raise LimitError(f"there are {MAX_GRANTS:,} grants, which is the limit; allow this once, or revoke some")

    async def add(self, approval: Json, masked_params: Json) -> None:
        grant = {key: approval[key] for key in ("digest", "toolName", "agentId", "askers", "by")} | {
            "id": approval["digest"][:_ID],
            "params": bounded(masked_params, _SHOWN_BYTES),
            "approval": approval["id"],
            "createdAt": approval["resolvedAt"],
        }
        grant |= {key: approval[key] for key in ("host", "workspace") if key in approval}
        await self._store.update(
            f"grant.{grant['id']}",
            lambda old: old if readable(old).get("approval") == approval["id"] else stamped(grant),
        )

    async def revoke(self, grant_id: str) -> None:
        if not await self.get(grant_id):
            raise RequestError(f"there is no grant {grant_id}; see `busmw approvals grants`")
        await self._store.update(f"grant.{grant_id}", lambda old: stamped({"approval": old["approval"]}))


async def lapse_all(store: Store) -> None:
    """For a store that has lost writes, any of which may have been a revocation."""
    for key in await store.keys("grant"):
        await store.update(key, lambda old: old and old | {"lapsed": True})


def workspace_of(ctx: Json) -> str | None:
    """Where a grant holds. A call that runs outside its workspace is at work on something else."""
    workspace, cwd = ctx.get("workspaceDir"), ctx.get("cwd")
    if not (isinstance(workspace, str) and isinstance(cwd, str)):
        return workspace or cwd
    return workspace if PurePosixPath(normpath(cwd)).is_relative_to(normpath(workspace)) else cwd
