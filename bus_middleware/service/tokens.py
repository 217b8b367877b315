"""The bearer tokens. They are kept in KV, so they outlast a restart and every service of a bus has the same."""

import asyncio
import secrets
from collections.abc import Callable
from hmac import compare_digest
from typing import NamedTuple, get_args

from bus_middleware.errors import LimitError, RequestError
from bus_middleware.protocol import tokens as shapes
from bus_middleware.protocol.audit import Action, Audit, AuditEntry, new_entry_id
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.operations import LIST_TOKENS, NAMED_TOKEN, TOKEN, TOKENS_CHANGED
from bus_middleware.protocol.tokens import SharedRole, StoredHolder, StoredHolders, StoredTokens, TokenRole
from bus_middleware.protocol.wire import Empty, fields_of
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.runtime.retrying import retry
from bus_middleware.storage.marks import MarkedBucket
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table
from bus_middleware.transport.answering import answers
from bus_middleware.transport.connection import NatsLink

SHARED_ROLES: tuple[SharedRole, ...] = get_args(SharedRole)


class Bearer(NamedTuple):
    role: TokenRole
    name: str | None
    """None for a shared token."""
    token: str


def _mint(role: TokenRole) -> str:
    return f"busmw_{role}_{secrets.token_hex(24)}"


class Tokens:
    def __init__(self, link: NatsLink, audit: Audit) -> None:
        self.by_role = fields_of(StoredTokens, {role: _mint(role) for role in SHARED_ROLES})
        self.on_change: Callable[[], None] = lambda: None
        self._holders: dict[str, StoredHolder] = {}  # by digest
        self._has_read = False
        self.bucket = MarkedBucket(link, "tokens", self._repair)
        self._shared, self._named = Table(self.bucket, StoredTokens), Table(self.bucket, StoredHolders)
        self._link, self._audit = link, audit
        self._loading = asyncio.Lock()

    def bearer_of(self, token: str) -> Bearer | None:
        given = token.encode()
        for role in SHARED_ROLES:
            if compare_digest(given, self.by_role[role].encode()):
                return Bearer(role, None, token)
        holder = self._holders.get(digest(token))
        return Bearer(holder["role"], holder["name"], token) if holder and not holder.get("lapsed") else None

    def groups(self) -> set[str]:
        return {group for holder in self._approvers() for group in holder["groups"]}

    async def approvers(self) -> list[StoredHolder]:
        """As they are stored now, so that a revoked token answers nothing at any service."""
        await self._change_holders()
        return self._approvers()

    def _approvers(self) -> list[StoredHolder]:
        return [each for each in self._holders.values() if each["role"] == "approver" and not each.get("lapsed")]

    async def load(self, rotate: SharedRole | None = None) -> None:
        """Also learns of a change that another service made. A store that has no tokens gets those in memory."""

        def change(old: StoredTokens | None) -> StoredTokens:
            tokens = (old or self.by_role).copy()
            if rotate:
                tokens[rotate] = _mint(rotate)
            return tokens

        async with self._loading:
            stored = fields_of(StoredTokens, await self._shared.update("tokens", change) or {})
            if stored != self.by_role:
                self.by_role = stored
                self.on_change()
        await self._change_holders()

    @answers(TOKEN)
    async def tell(self, request: shapes.TokenRequest) -> shapes.BearerToken:
        role = request["role"]
        await self.load(role if request.get("rotate") else None)
        if request.get("rotate"):
            await self._tell_of("token-rotated", role, request.get("by"), {"role": role})
        return {"token": self.by_role[role]}

    @answers(NAMED_TOKEN)
    async def manage(self, request: shapes.NamedTokenRequest) -> shapes.NewToken:
        role, name, token = request["role"], request["name"], _mint(request["role"])
        actions: list[Action] = []

        def change(holders: list[StoredHolder]) -> list[StoredHolder]:
            old = next((each for each in holders if (each["role"], each["name"]) == (role, name)), None)
            others = [each for each in holders if each is not old]
            action, new = _changed(old, request, token)
            actions.append(action)
            if new and len(others) >= shapes.MAX_NAMED_TOKENS:
                raise LimitError(f"there are {shapes.MAX_NAMED_TOKENS:,} named tokens, which is the limit; revoke some")
            return [*others, new] if new else others

        await self._change_holders(change)
        groups = {"groups": request["groups"]} if request.get("groups") else {}
        await self._tell_of(actions[-1], name, request.get("by"), {"role": role, **groups})
        return {"token": token if actions[-1] in ("token-made", "token-rotated") else None}

    @answers(TOKENS_CHANGED)
    async def reload(self, _: Empty) -> Empty:
        await self.load()
        return {}

    @answers(LIST_TOKENS)
    async def list_holders(self, _: Empty) -> shapes.Holders:
        await self._change_holders()
        holders = sorted(self._holders.values(), key=lambda holder: (holder["role"], holder["name"]))
        return {"holders": [fields_of(shapes.Holder, holder) for holder in holders]}

    async def _change_holders(self, change: Callable[[list[StoredHolder]], list[StoredHolder]] = list) -> None:
        def apply(old: StoredHolders | None) -> StoredHolders | None:
            holders = change(old["holders"] if old else list(self._holders.values()))
            return StoredHolders(holders=holders) if holders or old else None

        async with self._loading:
            stored = await self._named.update("holders", apply)
            self._holders = {holder["digest"]: holder for holder in (stored["holders"] if stored else ())}
            self._has_read = True

    async def _tell_of(self, action: Action, subject: str, by: str | None, details: dict[str, object]) -> None:
        self._link.announce(TOKENS_CHANGED, Empty())
        entry = AuditEntry(id=new_entry_id(), action=action, subject=subject, by=by, details=details)
        await retry(lambda: self._audit(entry))

    async def _repair(self, bucket: Store) -> None:
        """A lost write may have been a rotation or a revocation. Those in memory are either the latest, or new.

        A service that has just started cannot know which named tokens still hold, so all lapse, and stay listed.
        """
        await Table(bucket, StoredTokens).update("tokens", lambda _: self.by_role)

        def repair(old: StoredHolders | None) -> StoredHolders:
            if self._has_read:
                return StoredHolders(holders=list(self._holders.values()))
            return StoredHolders(holders=[each | {"lapsed": True} for each in (old["holders"] if old else ())])

        await Table(bucket, StoredHolders).update("holders", repair)


def _changed(
    old: StoredHolder | None, request: shapes.NamedTokenRequest, token: str
) -> tuple[Action, StoredHolder | None]:
    role, name = request["role"], request["name"]
    groups = sorted(set(request.get("groups") or (old["groups"] if old else ())))
    if not old and (request.get("revoke") or request.get("rotate")):
        raise RequestError(f"no {role} named {name} has a token; see `busmw token --list`")
    if request.get("revoke"):
        return "token-revoked", None
    if bool(groups) != (role == "approver"):
        raise RequestError("an approver needs a --group" if role == "approver" else "only an approver has groups")
    if not old or request.get("rotate") or old.get("lapsed"):
        new = StoredHolder(role=role, name=name, groups=groups, createdAt=clock_ms(), digest=digest(token))
        return "token-rotated" if old else "token-made", new
    if groups == old["groups"]:
        raise RequestError(f"{name} has a token already, which was shown only once; --rotate replaces it")
    return "token-changed", old | {"groups": groups}
