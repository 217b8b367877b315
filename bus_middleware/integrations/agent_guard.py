"""What every framework's integration does with a prompt, a tool call and the final answer."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypedDict

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.output import warning_lines
from bus_middleware.hosts.python.checked_call import NOT_RUN, CheckedCall, Refused, refusing
from bus_middleware.hosts.python.shared_bus import Check, Steps, connection, context
from bus_middleware.hosts.python.values import Copier

DOES_NOT_FIT = "The answer is withheld. The policy changes it, and the result does not fit the answer's schema."


class AgentOptions(TypedDict, total=False):
    ctx: Json | Callable[[], Json]
    """Sent with every event, over what the framework gives. A function is called each time."""
    approval: Literal["pause", "wait", "nobody"]
    """The framework's own pause where the run has one (the default), an answer on the bus, or nobody to ask."""
    deadline_ms: float


class AgentGuard:
    def __init__(self, host: str, options: AgentOptions) -> None:
        if unknown := options.keys() - AgentOptions.__annotations__.keys():
            raise TypeError(f"there is no option {min(unknown)!r}; there are {', '.join(AgentOptions.__annotations__)}")
        self._approval = options.get("approval", "pause")
        if self._approval not in ("pause", "wait", "nobody"):
            raise TypeError('approval must be "pause", "wait" or "nobody"')
        self._host, self._options = host, options

    def context(self, session: str | None, agent: str | None, **more: str | None) -> Json:
        known = {"host": self._host, "sessionKey": session, "agentId": agent, **more}
        return context(self._options.get("ctx", {}), {key: value for key, value in known.items() if value})

    def call(self, name: str, params: object, call_id: str | None, ctx: Json) -> CheckedCall:
        """`params` are the model's arguments. Raises `Refused`."""
        with refusing(name, NOT_RUN):
            return CheckedCall(name, Copier().copy(params), ctx, call_id)

    def decide(self, call: CheckedCall, *, can_pause: bool) -> Check[Json | None]:
        """Gives a ticket for `call.resume` if the run must pause."""
        deadline_ms = self._options.get("deadline_ms")
        if self._approval == "pause":
            return call.decide("ask" if can_pause else "wait", deadline_ms)
        return call.decide(self._approval, deadline_ms)

    def check_prompt(self, prompt: str, ctx: Json) -> Check[str]:
        """`prompt` must be the user's own words, since `provenance` trusts them. Raises `Refused`."""
        return self._check("The prompt", "was not run", "before_agent_run", "prompt", prompt, ctx)

    def check_answer(self, answer: str, ctx: Json) -> Check[str]:
        """Gives what the user may be shown. Raises `Refused`."""
        return self._check("The answer", "is withheld", "message_sending", "content", answer, ctx)

    def _check(self, what: str, effect: str, hook: str, field: str, text: str, ctx: Json) -> Check[str]:
        thread, bus = connection()

        def steps() -> Steps[str]:
            verdict = yield bus.emit(hook, {field: text}, ctx, deadline_ms=self._options.get("deadline_ms"))
            if not verdict.allowed:
                raise Refused(f"{what} {effect}. {verdict.reason or ''}".strip(), verdict)
            return str(verdict.result.get(field, text))

        return Check(thread, steps(), partial(refusing, what, effect))


def checks_answers() -> bool:
    """Whether a stream must hold text back. A secret may be split between its pieces."""
    return not connection().bus.has_no_handler("message_sending")


def require_fit(parse: Callable[[str], object], answer: str, shown: str) -> None:
    """Raises `Refused` if a structured answer was valid, and what its check left of it is not."""

    def fits(text: str) -> bool:
        try:
            parse(text)
        except Exception:  # a schema's own validators may raise anything
            return False
        return True

    if shown != answer and not fits(shown) and fits(answer):
        raise Refused(DOES_NOT_FIT)


def prefixed_name(name: str) -> str:
    """For a tool that a framework calls `bank_pay`: a name that a policy's `pay` and `bank_pay` both match."""
    return f"mcp_{name}"


def question_of(ticket: Json) -> Json:
    """What a person is shown of a paused call: its `id`, `expiresAt` and the fields of `requireApproval`."""
    verdict = ticket["verdict"]
    return {"id": verdict["id"], "expiresAt": verdict["approval"]["expiresAt"], **verdict["result"]["requireApproval"]}


def warnings_text(call: CheckedCall) -> str | None:
    """To add to the result that the model gets."""
    return warning_lines(call.warnings) or None
