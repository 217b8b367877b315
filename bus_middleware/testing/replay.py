"""Runs logged events through another policy, in this process and with state in memory."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from bus_middleware.coordinator.bus import Bus
from bus_middleware.errors import EventError
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.verdict import FAILURES, Verdict
from bus_middleware.policy import Policy
from bus_middleware.policy.entries import ScriptUse
from bus_middleware.protocol.audit import AUDIT_HOOK
from bus_middleware.protocol.codec import same
from bus_middleware.protocol.log import LogRecord, time_order
from bus_middleware.protocol.roster import POLICY_PLUGIN
from bus_middleware.testing.local import local_bus
from bus_middleware.transport.link import batches
from bus_middleware.validators.base import Validator
from bus_middleware.worker.plugin import Plugin

Obstacle = Literal["masked", "cut", "withheld", "plugin", "outage", "malformed"]
OBSTACLES: dict[Obstacle, str] = {
    "masked": "a secret in the event was masked",
    "cut": "the log has cut the event, for want of room",
    "withheld": "the log does not hold the conversation that the policy checks",
    "plugin": "decided by a plugin that the policy does not `load`",
    "outage": "decided by an outage",
    "malformed": "not an event that this release can read",
}
_AT_ONCE = 32
_PAGES_AHEAD = 2
_DECIDING = frozenset({"block", "cancel", "ask", "handled", "rewrite", "superseded"})
_WITHOUT_HANDLERS = Verdict("", "", "allow", None, {}, [], [])


class Replayed(NamedTuple):
    record: LogRecord
    verdict: Verdict | None = None
    """The new one, if it differs."""
    obstacle: Obstacle | None = None
    """Why it could not be judged."""


def logged_outcome(record: LogRecord) -> str:
    """As far as a policy goes, a call that was put to a person is an `ask`, whatever they said."""
    return "ask" if record.get("approval") else record["outcome"]


class Replay:
    def __init__(self, policy: Policy, loaded: list[Plugin], bus: Bus) -> None:
        self.has_scripts = any(isinstance(entry.use, ScriptUse) for entry in policy.entries)
        self._bus = bus
        self._waiting: list[LogRecord] = []
        self._page_sizes: deque[int] = deque(maxlen=_PAGES_AHEAD)
        self._hooks = {entry.site.hook for entry in policy.entries} | {hook for p in loaded for hook, _ in p.handlers}
        self._plugins = {POLICY_PLUGIN, *policy.loads}
        stateful = [entry for entry in policy.entries if isinstance(entry.use, Validator) and entry.use.keeps_state]
        self._stateful = bool(loaded or stateful)
        self._remember_conversation = {entry.name for entry in stateful if HOOKS[entry.site.hook].conversation}

    async def judge(self, records: list[LogRecord], *, last: bool) -> list[Replayed]:
        """A result for each decision. With state in play they run one at a time, and some wait for a later page."""
        if self._stateful:
            # Hosts batch by hook, so a result may be stored ahead of the call that it came from.
            ordered = sorted([*self._waiting, *records], key=time_order)
            self._page_sizes.append(len(records))
            ready = len(ordered) if last else len(ordered) - sum(self._page_sizes)
            self._waiting = ordered[ready:]
            results = [await self._judge(record) for record in ordered[:ready]]
        else:
            groups = batches(records, lambda record: 0, _AT_ONCE)
            results = [replayed for group in groups for replayed in await asyncio.gather(*map(self._judge, group))]
        return [replayed for replayed in results if replayed]

    async def _judge(self, record: LogRecord) -> Replayed | None:
        hook = HOOKS.get(record["hook"])
        if hook is None:
            return None if record["hook"] == AUDIT_HOOK else Replayed(record, obstacle="malformed")
        if hook.kind == "observe":
            if self._stateful:
                await self._emit(record)
            return None
        if obstacle := self._obstacle(record):
            if self._stateful and record["outcome"] == "allow":  # it ran, so it counts
                await self._emit(record)
            return Replayed(record, obstacle=obstacle)
        verdict = await self._emit(record) if hook.name in self._hooks else _WITHOUT_HANDLERS
        if verdict is None:
            return Replayed(record, obstacle="malformed")
        changed = verdict.outcome != logged_outcome(record)
        if changed and any(s.status == "ask" and s.handler in self._remember_conversation for s in verdict.steps):
            return Replayed(record, obstacle="withheld")  # the prompt or a result may have vouched for the call
        if not changed and verdict.allowed and hook.rewrites and not hook.conversation:
            changed = not same(verdict.result.get(hook.rewrites), record["result"].get(hook.rewrites))
        return Replayed(record, verdict if changed else None)

    def _obstacle(self, record: LogRecord) -> Obstacle | None:
        steps = record["steps"]
        if "event" in record.get("cut", ()):
            return "cut"
        failed = steps and steps[-1]["status"] in FAILURES and logged_outcome(record) in ("block", "cancel")
        if failed or record.get("unchecked"):
            return "outage"
        if any(step["plugin"] not in self._plugins and step["status"] in _DECIDING for step in steps):
            return "plugin"
        if record["hook"] not in self._hooks:
            return None
        if "withheld" in record:
            return "withheld"
        judged = {"event", "ctx", "result"}
        if not judged.isdisjoint(record.get("cut", ())):
            return "cut"
        return None if judged.isdisjoint(record.get("masked", ())) else "masked"

    async def _emit(self, record: LogRecord) -> Verdict | None:
        now = datetime.fromtimestamp((record["at"] + 0.5) / 1000, UTC)  # so that no rounding loses a millisecond
        try:
            verdict = await self._bus.emit(record["hook"], record["event"], record["ctx"], approval="ask", now=now)
        except EventError:
            return None
        approval = record.get("approval", {})
        was_turned_down = approval.get("resolution") and not approval.get("allowed", record["outcome"] == "allow")
        if verdict.outcome == "ask" and was_turned_down:  # so that it does not count
            await self._bus.report_approval(verdict, "cancelled")
        return verdict


@asynccontextmanager
async def replaying(policy: Policy) -> AsyncIterator[Replay]:
    """`after` scripts, and plugins that only observe, are left out: they decide nothing, and may act on the world."""
    entries = [e for e in policy.entries if not (isinstance(e.use, ScriptUse) and HOOKS[e.site.hook].kind == "observe")]
    policy = replace(policy, entries=entries)
    loaded = [p for p in policy.loaded_plugins() if any(HOOKS[hook].kind != "observe" for hook, _ in p.handlers)]
    async with policy.running() as plugin, local_bus(plugin, *loaded, overrides=policy.overrides) as bus:
        yield Replay(policy, loaded, bus)
