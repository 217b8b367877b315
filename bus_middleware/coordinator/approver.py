"""The host's side of an approval: having it stored, waiting for it, and turning its resolution into a verdict.

Only the service's word allows a call. Whatever else ends the wait refuses it, and cancels the approval.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import replace

from bus_middleware.coordinator.emission import Emission
from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.hooks.catalog import BLOCK
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import Resolution
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.protocol.codec import unpack
from bus_middleware.protocol.wire import ApprovalMode
from bus_middleware.runtime.retrying import retry
from bus_middleware.transport.link import Link

POLL_MS = 2_000
ANSWER_S = 3.0
GRACE_S = 2.0
"""How long after an approval's expiry the service may take to say how it ended."""
CANCEL_S = 30.0
"""How long a cancellation is offered to a service that is away. After that, the approval is left to expire."""


class Approver:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._waits: set[asyncio.Task[Json]] = set()
        self._cancellations: set[asyncio.Task[None]] = set()

    async def settle(self, emission: Emission, mode: ApprovalMode) -> Verdict:
        """Takes an `ask` verdict further. `emission.verdict` is what the log gets, so it never has the token."""
        asked = emission.verdict
        held = {"id": emission.id, "token": secrets.token_urlsafe(18)}
        body = held | _question(emission) | {"nobody": mode == "nobody"}
        asking = self._link.spawn(_outcome(lambda: retry(lambda: self._request("host-ask", body))))
        try:
            await asyncio.wait([asking], timeout=emission.left_s())
            if not asking.done() or asking.cancelled():
                reply = self._give_up(held, "it could not be stored in time", after=asking)
            elif "error" in (reply := asking.result()):
                reply = self._give_up(held, f"it could not be stored ({reply['error']})")
            elif not reply["resolution"] and mode == "wait":
                expiry = time.monotonic() + asked.result["requireApproval"]["timeoutMs"] / 1000
                with emission.trace.approval() if emission.trace else nullcontext() as span:
                    reply = await self._wait(held, expiry, emission.deadline)
                    if span:
                        span.set_attribute("busmw.resolution", reply["resolution"])
        except asyncio.CancelledError:
            emission.verdict = _conclude(asked, self._give_up(held, "the host gave up", outage=False, after=asking))
            raise
        if reply["resolution"]:
            emission.verdict = _conclude(asked, reply)
            return emission.verdict
        asked.approval = {"id": emission.id, "expiresAt": reply["expiresAt"]}
        return replace(asked, approval=asked.approval | held)

    async def wait(self, verdict: Verdict) -> Verdict:
        held = _held(verdict)
        assert verdict.approval
        expiry = time.monotonic() + verdict.approval["expiresAt"] / 1000 - time.time()
        try:
            return _conclude(verdict, await self._wait(held, expiry, float("inf")))
        except asyncio.CancelledError:
            self._give_up(held, "the host gave up")
            raise

    async def report(self, verdict: Verdict, decision: Resolution, by: str | None) -> Verdict:
        held = _held(verdict)
        try:
            reply = await retry(lambda: self._request("host-resolve", held | {"decision": decision, "by": by}))
        except UnavailableError as error:
            reply = self._give_up(held, f"its resolution could not be stored ({error})")
        return _conclude(verdict, reply)

    async def close(self) -> None:
        for wait in self._waits:
            wait.cancel()
        while self._waits:
            await asyncio.sleep(0)
        if self._cancellations:
            await asyncio.wait(self._cancellations, timeout=1)

    async def _wait(self, held: Json, expiry: float, deadline: float) -> Json:
        async def poll() -> Json:
            while True:
                patience_s = expiry + GRACE_S - time.monotonic()
                reply = await retry(lambda: self._request("host-wait", held | {"waitMs": POLL_MS}), patience_s)
                if reply["resolution"]:
                    return reply

        polling = self._link.spawn(_outcome(poll))
        self._waits.add(polling)
        try:
            await asyncio.wait([polling], timeout=min(deadline - time.monotonic(), 1e6))
            if not polling.done():
                return self._give_up(held, "the host's deadline passed before anyone decided", outage=False)
            if polling.cancelled():
                return self._give_up(held, "the coordinator is shutting down")
            reply = polling.result()
            return self._give_up(held, reply["error"]) if "error" in reply else reply
        finally:
            polling.cancel()
            self._waits.discard(polling)

    def _give_up(self, held: Json, why: str, *, outage: bool = True, after: asyncio.Task[Json] | None = None) -> Json:
        """Cancels the approval in the background. Returns what stands in for the service's reply."""

        async def cancel() -> None:
            if after:
                await asyncio.wait([after])
            with suppress(BusError):
                await retry(lambda: self._request("host-resolve", held | {"decision": "cancelled"}), CANCEL_S)

        task = self._link.spawn(cancel())
        self._cancellations.add(task)
        task.add_done_callback(self._cancellations.discard)
        reason = f"This call needs a person's approval, but {why}. Try again later."
        if outage:
            reason = f"Approval outage, not a policy decision. {reason} The operator can run `busmw status`."
        return {"resolution": "cancelled", "allowed": False, "reason": reason}

    async def _request(self, verb: str, body: Json) -> Json:
        return await self._link.request(self._link.subjects.service(verb), body, ANSWER_S + body.get("waitMs", 0) / 1e3)


async def _outcome(request: Callable[[], Awaitable[Json]]) -> Json:
    try:
        return await request()
    except BusError as error:
        return {"error": str(error)}


def _question(emission: Emission) -> Json:
    assert emission.decision and emission.plan
    rewriters = {(step.plugin, step.handler) for step in emission.verdict.steps if step.status == "rewrite"}
    askers = []
    for handler, request in emission.ruling.askers:
        listens = bool(request.get("onResolution"))
        asker: Json = {"plugin": handler.plugin, "handler": handler.name, "listens": listens}
        asker["replica"] = emission.replicas.get(handler.plugin)
        if listens and (handler.plugin, handler.name) in rewriters:
            asker["original"] = unpack(emission.event)
        askers.append(asker)
    return {
        "hook": emission.hook.name,
        "event": unpack(emission.decision.event),
        "ctx": unpack(emission.ctx),
        "now": emission.now_ms,
        "request": emission.verdict.result["requireApproval"],
        "askers": askers,
        "revisions": emission.plan.route(emission.hook, emission.tool).revisions,
    } | ({"original": unpack(emission.event)} if rewriters else {})


def _held(verdict: Verdict) -> Json:
    if verdict.outcome != "ask" or "token" not in (verdict.approval or {}):
        raise BusError('this takes the `ask` verdict that emit(..., approval="ask") returned')
    assert verdict.approval
    return {key: verdict.approval[key] for key in ("id", "token")}


def _conclude(asked: Verdict, reply: Json) -> Verdict:
    approval = {"id": asked.id} | {key: reply[key] for key in ("resolution", "by", "grant") if reply.get(key)}
    if reply["allowed"]:
        result = {key: value for key, value in asked.result.items() if key != "requireApproval"}
        return replace(asked, outcome="allow", reason=None, result=result, approval=approval)
    reason = reply["reason"]
    return replace(asked, outcome="block", reason=reason, result=BLOCK.result(reason), approval=approval)
