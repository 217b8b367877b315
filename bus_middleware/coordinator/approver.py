"""The host's side of an approval: having it stored, waiting for it, and turning its resolution into a verdict.

Only the service's reply allows a call. Whatever else ends the wait refuses it, and cancels the approval.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from math import inf

from bus_middleware.coordinator.emission import Emission
from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.outage import outage_reason
from bus_middleware.hooks.refusals import BLOCK
from bus_middleware.hooks.results import Resolution
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.protocol.approvals import ApprovalOutcome, Ask, Asker, Held, Report, Wait
from bus_middleware.protocol.codec import unpack
from bus_middleware.protocol.operations import ASK, REPORT, WAIT, Operation, Request
from bus_middleware.protocol.wire import ApprovalMode
from bus_middleware.runtime.retrying import first_reply, retry
from bus_middleware.transport.link import Link

POLL_MS = 2_000
ANSWER_S = 3.0
GRACE_S = 2.0
"""How long after an approval's expiry the service may take to say how it ended."""
CANCEL_S = 30.0
"""How long a cancellation is offered to a service that is away. After that, the approval is left to expire."""

Pending = asyncio.Task[ApprovalOutcome | BusError]


class Approver:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._waits: set[Pending] = set()
        self._cancellations: set[asyncio.Task[None]] = set()

    async def settle(self, emission: Emission, mode: ApprovalMode) -> Verdict:
        """Takes an `ask` verdict further. `emission.verdict` is what the log gets, so it never has the token."""
        asked = emission.verdict
        held = Held(id=emission.id, token=secrets.token_urlsafe(18))
        question = _question(emission, held, mode)
        asking = self._link.spawn(_or_error(lambda: self._call(ASK, question)))
        try:
            await _until(asking, emission.deadline)
            if not asking.done() or asking.cancelled():
                outcome = self._give_up(held, "it could not be stored in time", after=asking)
            elif isinstance(reply := asking.result(), BusError):
                outcome = self._give_up(held, f"it could not be stored ({reply})")
            elif not (outcome := reply)["resolution"] and mode == "wait":
                expiry = time.monotonic() + asked.result["requireApproval"]["timeoutMs"] / 1000
                with emission.trace.approval() if emission.trace else nullcontext(dict[str, str]()) as attributes:
                    outcome = await self._wait(held, expiry, emission.deadline)
                    attributes["busmw.resolution"] = str(outcome["resolution"])
        except asyncio.CancelledError:
            emission.verdict = _conclude(asked, self._give_up(held, "the host gave up", outage=False, after=asking))
            raise
        if outcome["resolution"]:
            emission.verdict = _conclude(asked, outcome)
            return emission.verdict
        asked.approval = {"id": emission.id, "expiresAt": outcome["expiresAt"]}
        return replace(asked, approval={**asked.approval, **held})

    async def wait(self, verdict: Verdict) -> Verdict:
        held = _held(verdict)
        assert verdict.approval
        expiry = time.monotonic() + verdict.approval["expiresAt"] / 1000 - time.time()
        try:
            return _conclude(verdict, await self._wait(held, expiry, inf))
        except asyncio.CancelledError:
            self._give_up(held, "the host gave up")
            raise

    async def report(self, verdict: Verdict, decision: Resolution, by: str | None, claim: str | None) -> Verdict:
        held = _held(verdict)
        report = Report(id=held["id"], token=held["token"], decision=decision, by=by)
        try:
            outcome = await self._call(REPORT, report | {"claim": claim} if claim else report)
        except UnavailableError as error:
            outcome = self._give_up(held, f"its resolution could not be stored ({error})")
        return _conclude(verdict, outcome) if outcome["resolution"] else verdict

    async def close(self) -> None:
        for wait in self._waits:
            wait.cancel()
        while self._waits:
            await asyncio.sleep(0)
        if self._cancellations:
            await asyncio.wait(self._cancellations, timeout=1)

    async def _call(self, operation: Operation[Request, ApprovalOutcome], request: Request) -> ApprovalOutcome:
        return await first_reply(lambda: self._link.call(operation, request, ANSWER_S))

    async def _wait(self, held: Held, expiry: float, deadline: float) -> ApprovalOutcome:
        async def poll() -> ApprovalOutcome:
            request, timeout = (
                Wait(id=held["id"], token=held["token"], waitMs=POLL_MS, attended=True),
                ANSWER_S + POLL_MS / 1000,
            )
            while True:
                patience_s = expiry + GRACE_S - time.monotonic()
                outcome = await retry(lambda: self._link.call(WAIT, request, timeout), patience_s)
                if outcome["resolution"]:
                    return outcome

        polling = self._link.spawn(_or_error(poll))
        self._waits.add(polling)
        try:
            await _until(polling, deadline)
            if not polling.done():
                return self._give_up(held, "the host's deadline passed before anyone decided", outage=False)
            if polling.cancelled():
                return self._give_up(held, "the coordinator is shutting down")
            reply = polling.result()
            return self._give_up(held, str(reply)) if isinstance(reply, BusError) else reply
        finally:
            polling.cancel()
            self._waits.discard(polling)

    def _give_up(self, held: Held, why: str, *, outage: bool = True, after: Pending | None = None) -> ApprovalOutcome:
        """Cancels the approval in the background. Returns what stands in for the service's reply."""

        async def cancel() -> None:
            if after:
                await asyncio.wait([after])
            report = Report(id=held["id"], token=held["token"], decision="cancelled", by=None)
            with suppress(BusError):
                await retry(lambda: self._link.call(REPORT, report, ANSWER_S), CANCEL_S)

        task = self._link.spawn(cancel())
        self._cancellations.add(task)
        task.add_done_callback(self._cancellations.discard)
        what = f"call needs a person's approval, but {why}"
        reason = outage_reason(f"this {what}", of="Approval") if outage else f"This {what}. Try again later."
        return ApprovalOutcome(resolution="cancelled", allowed=False, reason=reason)


async def _or_error(request: Callable[[], Awaitable[ApprovalOutcome]]) -> ApprovalOutcome | BusError:
    try:
        return await request()
    except BusError as error:
        return error


async def _until(task: Pending, deadline: float) -> None:
    await asyncio.wait([task], timeout=min(deadline - time.monotonic(), 1e6))


def _question(emission: Emission, held: Held, mode: ApprovalMode) -> Ask:
    assert emission.decision and emission.plan
    rewriters = {(step.plugin, step.handler) for step in emission.verdict.steps if step.status == "rewrite"}
    askers = []
    for handler, request in emission.askers:
        listens, replica = bool(request.get("onResolution")), emission.replicas.get(handler.plugin)
        askers.append(Asker(plugin=handler.plugin, handler=handler.name, listens=listens, replica=replica))
        if approvers := request.get("approvers"):
            askers[-1]["approvers"] = approvers
        if listens and (handler.plugin, handler.name) in rewriters:
            askers[-1]["original"] = unpack(emission.event)
    question = Ask(
        id=held["id"],
        token=held["token"],
        hook=emission.hook.name,
        event=unpack(emission.decision.event),
        ctx=unpack(emission.ctx),
        now=emission.now_ms,
        request=emission.verdict.result["requireApproval"],
        askers=askers,
        nobody=mode == "nobody",
        revisions=emission.plan.route(emission.hook, emission.tool).revisions,
    )
    if mode == "wait":
        question["inVerdict"] = True
    if mode == "prompt" and "approvers" not in question["request"]:
        question["inHostPrompt"] = True
    elif mode in ("wait", "poll", "prompt"):
        question["attended"] = True
        if emission.deadline < inf:
            question["deadlineMs"] = int(min(max(emission.deadline - time.monotonic(), 0), 1e6) * 1000)
    return question | {"original": unpack(emission.event)} if rewriters else question


def _held(verdict: Verdict) -> Held:
    if verdict.outcome != "ask" or not verdict.approval or "token" not in verdict.approval:
        raise BusError('this takes the `ask` verdict that emit(..., approval="ask") returned')
    return Held(id=verdict.approval["id"], token=verdict.approval["token"])


def _conclude(asked: Verdict, outcome: ApprovalOutcome) -> Verdict:
    approval: Json = {"id": asked.id}
    approval |= {key: value for key in ("resolution", "by", "grant") if (value := outcome.get(key))}
    if outcome["allowed"]:
        result = {key: value for key, value in asked.result.items() if key != "requireApproval"}
        return replace(asked, outcome="allow", reason=None, result=result, approval=approval)
    reason = outcome["reason"]
    return replace(asked, outcome="block", reason=reason, result=BLOCK.result(reason), approval=approval)
