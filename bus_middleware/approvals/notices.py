"""Posts each waiting call, and how it ended, to the policy's webhook.

The record `notices` lists the approvals that have a post to come. Each approval says which of its posts are done, and
which service is making one, so any number of services post once. No decision waits for a post.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from bus_middleware.approvals.notice_text import notice_text
from bus_middleware.approvals.store import ApprovalStore, pending
from bus_middleware.approvals.webhook import POST_S, post
from bus_middleware.errors import RequestError
from bus_middleware.policy.model import ApprovalSettings
from bus_middleware.protocol.approvals import StoredApproval, StoredNotices
from bus_middleware.protocol.status import PartReport, Problem
from bus_middleware.runtime.clock import clock_ms
from bus_middleware.storage.store import Store
from bus_middleware.storage.table import Table

MAX_UNPOSTED = 5_000
"""Past it, the oldest are dropped."""
_LONGEST_PAUSE_S = 30
_LEASE_MS = 3 * POST_S * 1000
_UNSTORED_MS = 60_000
"""An approval that is listed, and is still not stored after this long, never will be."""
_EMPTY = StoredNotices(ids={}, failure=None)


class Notices:
    def __init__(self, store: Store, settings: Callable[[], ApprovalSettings]) -> None:
        self.console: str | None = None
        """This service's own address, for a policy that names no other."""
        self._table, self._settings = Table(store, StoredNotices), settings
        self._announced: set[str] = set()
        self._pause_s = self._paused_until = 0.0

    async def expect(self, approval_id: str) -> bool:
        """Whether posts will be made of it."""
        if self._settings().notify:
            await self._edit(lambda ids: dict([*ids.items(), (approval_id, clock_ms())][-MAX_UNPOSTED:]))
        return bool(self._settings().notify)

    async def post_due(self, approvals: ApprovalStore) -> None:
        if not (self._url() and monotonic() > self._paused_until):
            return
        listed = (await self._table.get("notices") or _EMPTY)["ids"]
        self._announced.intersection_update(pending(await approvals.index()) if listed else ())
        for approval_id in [each for each in listed if each not in self._announced]:
            try:
                fault = await self._post_for(approvals, approval_id)
            except RequestError:
                if listed[approval_id] + _UNSTORED_MS < clock_ms():
                    await self._forget(approval_id)
                continue
            if fault:
                self._pause_s = min(2 * self._pause_s + 0.25, _LONGEST_PAUSE_S)
                self._paused_until = monotonic() + self._pause_s
                await self._note_failure(approval_id, fault)
                return

    async def report(self) -> PartReport:
        notify = self._settings().notify
        if notify and not self._url():
            text = f"{notify} does not hold a web address for the service, so nobody is told of calls that wait"
            remedy = "set it and start the bus again, as with `busmw up --detach`"
        elif notify and (failure := (await self._table.get("notices") or _EMPTY)["failure"]):
            text = f"the webhook of approvals.notify {failure}, so nobody is told of calls that wait"
            remedy = "mend it, or change the policy; the posts are tried again"
        else:
            return {}, []
        return {}, [Problem(kind="notify-failing", subject="", text=text, remedy=remedy)]

    def _url(self) -> str | None:
        notify = self._settings().notify or ""
        url = os.environ.get(variable, "").strip() if (variable := self._settings().variable) else notify
        return url if url.startswith(("http://", "https://")) else None

    async def _post_for(self, approvals: ApprovalStore, approval_id: str) -> str | None:
        """Makes the posts that are due, unless another service is at it. Returns what went wrong."""
        approval = await approvals.find(approval_id)
        while (posts := approval.get("posts", 0)) < 1 + bool(approval["resolution"]):
            lease: list[int | str] = [clock_ms() + _LEASE_MS, os.urandom(6).hex()]
            approval = await approvals.amend(approval_id, lambda old: _leased(old, posts, lease))  # noqa: B023
            if approval.get("postLease") != lease:
                return None
            text = notice_text(approval, self._settings().console or self.console, ended=posts == 1)
            fault = await asyncio.to_thread(post, self._url() or "", text)
            done = posts if fault else posts + 1
            approval = await approvals.amend(approval_id, lambda old: old | {"posts": done, "postLease": []})  # noqa: B023
            if fault:
                return fault
            if self._pause_s or (await self._table.get("notices") or _EMPTY)["failure"]:
                self._pause_s = 0
                await self._table.transact("notices", lambda old: ((old or _EMPTY) | {"failure": None}, None))
        if approval["resolution"]:
            await self._forget(approval_id)
        else:
            self._announced.add(approval_id)
        return None

    async def _note_failure(self, approval_id: str, fault: str) -> None:
        """It goes to the back, so that one post which the webhook turns down holds up no other."""

        def note(old: StoredNotices | None) -> tuple[StoredNotices, None]:
            ids = dict((old or _EMPTY)["ids"])
            with suppress(KeyError):
                ids[approval_id] = ids.pop(approval_id)
            return StoredNotices(ids=ids, failure=fault, failedAt=clock_ms()), None

        await self._table.transact("notices", note)

    async def _forget(self, approval_id: str) -> None:
        await self._edit(lambda ids: {key: at for key, at in ids.items() if key != approval_id})

    async def _edit(self, change: Callable[[dict[str, int]], dict[str, int]]) -> None:
        await self._table.transact(
            "notices", lambda old: ((old or _EMPTY) | {"ids": change((old or _EMPTY)["ids"])}, None)
        )


def _leased(approval: StoredApproval, posts: int, lease: list[int | str]) -> StoredApproval:
    until = int((approval.get("postLease") or [0])[0])
    return approval | {"postLease": lease} if approval.get("posts", 0) == posts and until < clock_ms() else approval
