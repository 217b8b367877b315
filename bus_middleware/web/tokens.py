"""The bearer tokens. They are kept in KV, so they outlast a restart and every service of a bus has the same."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from hmac import compare_digest
from typing import Literal, NotRequired, get_args

from typing_extensions import TypedDict

from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol import wire
from bus_middleware.storage.marks import MarkedBucket
from bus_middleware.storage.store import Store
from bus_middleware.transport.connection import NatsLink

Role = Literal["host", "operator", "metrics"]
ROLES: tuple[Role, ...] = get_args(Role)


class TokenRequest(TypedDict):
    role: Role
    rotate: NotRequired[bool]


def _mint(role: Role) -> str:
    return f"busmw_{role}_{secrets.token_hex(24)}"


class Tokens:
    def __init__(self, link: NatsLink) -> None:
        self.by_role = {role: _mint(role) for role in ROLES}
        self.on_change: Callable[[], None] = lambda: None
        self._bucket = MarkedBucket(link, "tokens", self._repair)
        self._loading = asyncio.Lock()

    def role_of(self, token: str) -> Role | None:
        given = token.encode()
        return next((role for role, known in self.by_role.items() if compare_digest(given, known.encode())), None)

    async def load(self, **replacements: str) -> None:
        """A store that has none, being new or having lost them, gets those in memory."""
        async with self._loading:
            held: Json = {"format": 1} | {role: self.by_role[role] for role in ROLES}
            stored, _ = await self._bucket.update("tokens", lambda old: held | (old or {}) | replacements)
            if stored != held:
                self.by_role = {role: stored[role] for role in ROLES}
                self.on_change()

    async def _repair(self, bucket: Store) -> None:
        """A lost write may have been a rotation. Those in memory are either the latest, or new."""
        await bucket.update("tokens", lambda _: {"format": 1} | {role: self.by_role[role] for role in ROLES})

    async def follow(self) -> None:
        """Learns of a rotation that another service made."""
        while True:
            await asyncio.sleep(wire.POLL_S)
            with suppress(UnavailableError):
                await self.load()

    async def tell(self, body: Json) -> Json:
        request = wire.validate(TokenRequest, body)
        role = request["role"]
        await self.load(**({role: _mint(role)} if request.get("rotate") else {}))
        return {"token": self.by_role[role]}
