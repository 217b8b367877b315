"""The bearer tokens. They are kept in KV, so they outlast a restart and every service of a bus has the same."""

import asyncio
import secrets
from collections.abc import Callable
from hmac import compare_digest
from typing import get_args

from bus_middleware.protocol.operations import TOKEN
from bus_middleware.protocol.tokens import BearerToken, StoredTokens, TokenRequest, TokenRole
from bus_middleware.protocol.wire import fields_of
from bus_middleware.storage.marks import MarkedBucket
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table
from bus_middleware.transport.answering import answers
from bus_middleware.transport.connection import NatsLink

ROLES: tuple[TokenRole, ...] = get_args(TokenRole)


def _mint(role: TokenRole) -> str:
    return f"busmw_{role}_{secrets.token_hex(24)}"


class Tokens:
    def __init__(self, link: NatsLink) -> None:
        self.by_role = fields_of(StoredTokens, {role: _mint(role) for role in ROLES})
        self.on_change: Callable[[], None] = lambda: None
        self._table = Table(MarkedBucket(link, "tokens", self._repair), StoredTokens)
        self._loading = asyncio.Lock()

    def role_of(self, token: str) -> TokenRole | None:
        given = token.encode()
        return next((role for role in ROLES if compare_digest(given, self.by_role[role].encode())), None)

    async def load(self, rotate: TokenRole | None = None) -> None:
        """Also learns of a rotation that another service made. A store that has no tokens gets those in memory."""

        def change(old: StoredTokens | None) -> StoredTokens:
            tokens = (old or self.by_role).copy()
            if rotate:
                tokens[rotate] = _mint(rotate)
            return tokens

        async with self._loading:
            stored = fields_of(StoredTokens, await self._table.update("tokens", change) or {})
            if stored != self.by_role:
                self.by_role = stored
                self.on_change()

    @answers(TOKEN)
    async def tell(self, request: TokenRequest) -> BearerToken:
        await self.load(request["role"] if request.get("rotate") else None)
        return {"token": self.by_role[request["role"]]}

    async def _repair(self, bucket: Store) -> None:
        """A lost write may have been a rotation. Those in memory are either the latest, or new."""
        await Table(bucket, StoredTokens).update("tokens", lambda _: self.by_role)
