"""What `allow-always` leaves behind: these askers, this agent, this tool, these exact parameters."""

import asyncio

from bus_middleware.errors import LimitError, RequestError
from bus_middleware.hooks.codec import bounded
from bus_middleware.hooks.model import Json
from bus_middleware.keeping.records import readable, stamped
from bus_middleware.transport.store import Store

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
        return readable((await self._store.get(f"grant.{grant_id}"))[0])

    async def match(self, call_digest: str) -> Json | None:
        grant = await self.get(call_digest[:_ID])
        return grant if grant.get("digest") == call_digest else None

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
        await self._store.swap(f"grant.{grant['id']}", stamped(grant), 0)

    async def revoke(self, grant_id: str) -> None:
        if not await self.get(grant_id):
            raise RequestError(f"there is no grant {grant_id}; see `busmw approvals grants`")
        await self._store.remove(f"grant.{grant_id}")
