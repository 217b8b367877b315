"""One tool call of a Python host: its verdict, the screening of what it gives, and its report."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any, NoReturn

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import Resolution
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.hosts.output import Output, joined
from bus_middleware.hosts.python.exceptions import RaisedError
from bus_middleware.hosts.python.outcome import Outcome
from bus_middleware.hosts.python.result_values import ReturnedValue, without_cut_inputs
from bus_middleware.hosts.python.shared_bus import Check, Steps, Value, connection
from bus_middleware.hosts.python.values import Copier
from bus_middleware.protocol.digest import digest
from bus_middleware.protocol.wire import ApprovalMode
from bus_middleware.tools.links import as_run, tool_call

NOT_RUN = "was not run"
_RESULT_WITHHELD = "ran, but its result is withheld"
_ERROR_WITHHELD = "ran and failed, but its error is withheld"


class Refused(BusError):
    """The function did not run or, if `verdict.hook` is `tool_result_persist`, its result or its error is withheld.

    The text is meant for the model. There is no verdict if the event could not be sent.
    """

    def __init__(self, reason: str, verdict: Verdict | None = None) -> None:
        super().__init__(reason)
        self.reason, self.verdict = reason, verdict


class CheckedCall:
    """Each check raises `Refused` for whatever goes wrong in it, and nothing else."""

    def __init__(self, name: str, params: Json, ctx: Json, call_id: str | None = None) -> None:
        self.name, self.ctx = name, ctx
        self.rewrite: Json | None = None
        """The whole parameters that the tool must run with, if a handler has changed them."""
        self.warnings: list[str] = []
        self.outcome = Outcome()
        self._thread, self._bus = connection()
        self._event: Json = {"toolName": name, "params": params, "toolCallId": call_id or secrets.token_hex(8)}
        self._asked = self._event
        """The event before any rewrite."""
        self._started = monotonic()

    def decide(self, approval: ApprovalMode = "wait", deadline_ms: float | None = None) -> Check[Json | None]:
        """Gives None if the tool may run. With `approval="ask"` it may give a ticket, as JSON, for `resume`.

        A ticket lets its holder answer, so the model must not see it. A call that names its approvers waits for them.
        """
        return self._check(NOT_RUN, self._decide(approval, deadline_ms))

    def resume(self, ticket: Json, decision: Resolution, by: str | None = None) -> Check[Json]:
        """Takes the answer that a person gave the host, in this process or another. An earlier no wins.

        A ticket runs its call once. This gives one that stays good, for a tool that goes on to pause by itself.
        """
        return self._check(NOT_RUN, self._resume(ticket, decision, by))

    def allowance(self) -> Json:
        """For `go_on`, if an allowed tool pauses by itself. Keep it as a ticket is kept, and use it once."""
        return {"allowed": self._digest(), "rewrite": self.rewrite, "warnings": self.warnings}

    def go_on(self, allowance: Json) -> bool:
        """In place of `decide`, which would count the call again. False if the call is no longer the same."""
        self._event |= tool_call(self.name, self._event["params"], self.ctx)
        if allowance["allowed"] != self._digest():
            return False
        self._take(allowance["rewrite"], allowance["warnings"])
        return True

    def screen(self, result: object) -> Check[object]:
        """What is left of a result after `tool_result_persist`."""
        return self._check(_RESULT_WITHHELD, self._screen(result))

    def screen_failure(self, result: object) -> Check[object]:
        """The same, for a result that tells of an error."""
        self.outcome.fail()
        return self._check(_ERROR_WITHHELD, self._screen(result, is_error=True))

    def screen_output(self, output: Output) -> Check[bool]:
        """For a result in a host's own shape. Gives whether `output` has been rewritten."""
        effect = _ERROR_WITHHELD if output.is_error else _RESULT_WITHHELD
        return self._check(effect, self._screen_output(output, effect))

    def screen_error(self, error: Exception) -> Check[BaseException | None]:
        """Gives a rewritten copy, or None if it may go on as it is."""
        return self._check(_ERROR_WITHHELD, self._screen_error(error))

    def report(self, result: object, error: BaseException | None = None) -> None:
        """Emits `after_tool_call`, without waiting, and without ever failing a call that has run."""
        event: Json = self._event | {"durationMs": (monotonic() - self._started) * 1000}
        if self.outcome.failed:
            event["failed"] = True
        with suppress(Exception):
            if error is not None:
                event["error"] = type(error).__name__
                event["error"] += f": {without_cut_inputs(str(error))}"
            event["result"] = Copier().copy(result)
        with suppress(BusError):
            self._thread.submit(self._bus.emit("after_tool_call", event, self.ctx))

    def _check(self, effect: str, steps: Steps[Value]) -> Check[Value]:
        return Check(self._thread, steps, partial(refusing, self.name, effect))

    def _decide(self, approval: ApprovalMode, deadline_ms: float | None) -> Steps[Json | None]:
        self._event |= tool_call(self.name, self._event["params"], self.ctx)
        verdict = yield self._bus.decide_call(self._event, self.ctx, deadline_ms, approval)
        if verdict.outcome == "ask" and "approvers" not in verdict.result["requireApproval"]:
            return {"call": self._digest(), "verdict": verdict.to_json() | {"steps": []}}
        self._obey((yield self._bus.settle(verdict)) if verdict.outcome == "ask" else verdict)
        return None

    def _resume(self, ticket: Json, decision: Resolution, by: str | None) -> Steps[Json]:
        asked = Verdict.from_json(ticket["verdict"])
        self._event |= tool_call(self.name, self._event["params"], self.ctx)
        if ticket["call"] != self._digest():
            yield self._bus.settle(asked, "cancelled")
            raise BusError("the call has changed since a person was asked about it. Send it again.")
        claim = ticket.get("claim") or secrets.token_hex(8)
        self._obey((yield self._bus.settle(asked, decision, by, claim)))
        if not decision.startswith("allow"):  # the bus had a yes before
            raise BusError("the person who was asked here said no.")
        return ticket | {"claim": claim}

    def _digest(self) -> str:
        """With where its paths lead, which may change during a pause."""
        return digest([{key: value for key, value in self._asked.items() if key != "toolCallId"}])

    def _obey(self, verdict: Verdict) -> None:
        if not verdict.allowed:
            raise Refused(verdict.reason or "refused by the policy", verdict)
        self._take(verdict.result.get("params"), verdict.warnings)

    def _take(self, params: Json | None, warnings: Iterable[str]) -> None:
        self.warnings += warnings
        if params is not None:
            self.rewrite, self._event = params, as_run(self._event, params)
        self._started = monotonic()

    def _screen(self, result: object, *, is_error: bool = False) -> Steps[Any]:
        self.outcome.add(result)
        if result is None or self._bus.has_no_handler("tool_result_persist"):
            return result
        returned = ReturnedValue(result)
        returned.output.is_error = is_error
        effect = _ERROR_WITHHELD if is_error else _RESULT_WITHHELD
        return returned.rewritten() if (yield from self._screen_output(returned.output, effect)) else result

    def _screen_error(self, error: Exception) -> Steps[BaseException | None]:
        if self._bus.has_no_handler("tool_result_persist"):
            return None
        failure = RaisedError(error)
        return failure.rewritten() if (yield from self._screen_output(failure.output, _ERROR_WITHHELD)) else None

    def _screen_output(self, output: Output, effect: str) -> Steps[bool]:
        if self._bus.has_no_handler("tool_result_persist"):
            return False
        verdict = yield self._bus.emit("tool_result_persist", output.event(self._event), self.ctx)
        changed = output.obey(verdict.to_json())
        if output.refused:
            raise Refused(f"{self.name} {effect}. {joined(output.content)}", verdict)
        self.warnings += verdict.warnings
        return changed


@contextmanager
def refusing(name: str, effect: str) -> Iterator[None]:
    try:
        yield
    except Refused:
        raise
    except Exception as error:
        # Any other exception may come from the tool's own objects, and quote them.
        why = error if isinstance(error, BusError | RecursionError) else type(error).__name__
        raise_in_place(Refused(f"{name} {effect}: {why}"))


def raise_in_place(error: BaseException) -> NoReturn:
    """Without the exception that is being handled, which `raise ... from None` would only hide."""
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context
