"""Reading one handler's answer: a result, or a failure."""

from dataclasses import dataclass

from pydantic import ValidationError

from bus_middleware.engine.plan import Handler
from bus_middleware.errors import BusError, explain
from bus_middleware.hooks.catalog import Hook
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.outage import outage_reason
from bus_middleware.hooks.verdict import FailureKind
from bus_middleware.protocol.codec import check
from bus_middleware.protocol.state import NO_SESSION

_REMEDIES: dict[FailureKind, str] = {
    "timeout": "speed it up or raise its timeoutMs",
    "error": "fix it (its worker's log has more)",
    "malformed": "fix it",
    "overloaded": "add replicas",
    "unavailable": "start its worker",
    "denied": "grant that",
    "limit": "fix it",
}
_FALSE_IS_A_VALUE = ("queuedFinal", "threadBindingReady")


@dataclass(frozen=True, slots=True)
class Failure:
    kind: FailureKind
    detail: str
    """Completes a sentence that starts with the handler's name."""

    def reason(self, handler: Handler) -> str:
        if NO_SESSION in self.detail:
            return (
                f"Set-up error, not a policy decision: {handler.plugin}/{handler.name} keeps state for each session, "
                "and this call names none. Trying again will not help: the host must send ctx.sessionKey."
            )
        remedy = f"{_REMEDIES[self.kind]}, or run `busmw plugins disable {handler.plugin}`"
        return outage_reason(f"{handler.plugin}/{handler.name} {self.detail}", remedy)


def read(hook: Hook, answer: object) -> Json | Failure:
    """The fields on which the answer has an opinion, if it is a result that this hook knows."""
    if isinstance(answer, Failure):
        return answer
    if hook.result is None:
        return {}
    if not isinstance(answer, dict):
        return Failure("malformed", f"answered with {type(answer).__name__}, where an object or null belongs")
    known = hook.result.wire_fields()
    result = {
        key: value
        for key, value in answer.items()
        if (known and key not in known) or (value is not None and (value is not False or key in _FALSE_IS_A_VALUE))
    }
    if isinstance(request := result.get("requireApproval"), dict):
        result["requireApproval"] = {key: value for key, value in request.items() if value is not None}
    try:
        check(result)
        if result:
            hook.result.model_validate(result, by_name=False)
    except ValidationError as error:
        return Failure("malformed", f"gave a malformed answer ({explain(error)})")
    except BusError as error:
        return Failure("malformed", f"gave a malformed answer ({error})")
    return result
