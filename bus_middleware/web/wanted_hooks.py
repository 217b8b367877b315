"""Which hooks the bus wants to hear of, so that a host can skip the others and keep conversations to itself."""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import suppress

from typing_extensions import TypedDict

from bus_middleware.coordinator.view import View
from bus_middleware.engine.plan import Plan
from bus_middleware.hooks.catalog import HOOKS, Hook, Kind
from bus_middleware.protocol.codec import pack

ACKNOWLEDGE_S = 0.25
"""How long a change waits for the hosts that were told of it to ask again."""


class HookWanted(TypedDict):
    kind: Kind
    guarding: bool
    handlers: int
    wanted: bool
    conversation: list[str]
    wantsConversation: bool


class HookList(TypedDict):
    complete: bool
    hooks: dict[str, HookWanted]


def _describe(hook: Hook, plan: Plan | None, complete: bool) -> HookWanted:
    handlers = plan.handlers.get(hook.name, []) if plan else []
    readers = [
        handler
        for handler in handlers
        if plan
        and handler.denial is None
        and (hook.kind != "observe" or plan.roster.overrides.permits(handler.plugin, "allowConversationAccess"))
    ]
    return {
        "kind": hook.kind,
        "guarding": hook.guarding,
        "handlers": len(handlers),
        "wanted": bool(handlers) or hook.always_wanted or (hook.guarding and not complete),
        "conversation": list(hook.conversation),
        "wantsConversation": bool(hook.conversation and readers),
    }


class WantedHooks:
    def __init__(self, view: View) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._view = view
        self._changed = asyncio.Event()
        self._waiting = 0  # hosts that wait with the current ETag
        self.listing, self.etag = self._read()
        view.followers.append(self._follow)

    @property
    def handled(self) -> list[str] | None:
        """The hooks that have handlers; None when the roster cannot say."""
        hooks = self.listing["hooks"]
        return [name for name, hook in hooks.items() if hook["handlers"]] if self.listing["complete"] else None

    async def _follow(self) -> None:
        """Takes the view's new roster, and returns once the waiting hosts have it."""
        before = self.etag
        self.listing, self.etag = self._read()
        if self.etag == before:
            return
        told, self._waiting = self._waiting, 0
        self._changed.set()
        self._changed = asyncio.Event()
        self.on_change()
        with suppress(TimeoutError):
            async with asyncio.timeout(ACKNOWLEDGE_S):
                while self._waiting < told:
                    await asyncio.sleep(0.002)

    async def wait(self, seconds: float) -> None:
        """Returns when the listing changes, or after `seconds`."""
        changed = self._changed
        self._waiting += 1
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), seconds)
        finally:
            if changed is self._changed:
                self._waiting -= 1

    def _read(self) -> tuple[HookList, str]:
        plan = self._view.plan
        complete = plan is not None and not plan.roster.missing
        hooks = {name: _describe(hook, plan, complete) for name, hook in HOOKS.items()}
        listing = HookList(complete=complete, hooks=hooks)
        return listing, f'"{hashlib.sha256(pack(listing)).hexdigest()[:16]}"'
