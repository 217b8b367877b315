"""How a decision ends: its outcome, its reason, and its result in OpenClaw's shape."""

from collections.abc import Sequence
from typing import NamedTuple

from bus_middleware.engine.answers import Failure
from bus_middleware.engine.plan import Handler
from bus_middleware.hooks.catalog import Hook
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Outcome
from bus_middleware.protocol.codec import bounded, same, unpack

MAX_METADATA_BYTES = 4096


class Ruling(NamedTuple):
    outcome: Outcome
    reason: str | None
    result: Json
    askers: Sequence[tuple[Handler, Json]] = ()
    """For `ask`: who asked, each with its own request."""


def refusal_reason(hook: Hook, handler: Handler, result: Json) -> str | None:
    """The text to show if this result refuses, or None if it does not."""
    refusal = hook.refusal
    if refusal is None or result.get(refusal.field) != refusal.value:
        return None
    return result.get(refusal.reason) or f"refused by {handler.plugin}/{handler.name}"


def refused(hook: Hook, reason: str, result: Json, earlier: list[Json], event: bytes) -> Ruling:
    assert hook.refusal
    final = {key: value for key, value in result.items() if key not in (hook.rewrites, "requireApproval")}
    final |= hook.refusal.result(reason)
    if "metadata" in final:
        final["metadata"] = bounded(final["metadata"], MAX_METADATA_BYTES)
    if hook.refusal.adds:
        final |= hook.refusal.adds(reason, [*earlier, result], unpack(event))
    label = hook.refusal.label
    return Ruling(hook.refusal.outcome, f"{label}: {reason}" if label else reason, final)


def failed(hook: Hook, reason: str, event: bytes) -> Ruling:
    """A refusal that no handler made."""
    return refused(hook, reason, {}, [], event) if hook.refusal else Ruling("block", reason, {})


def merged(hook: Hook, answers: dict[Handler, Json | Failure], original: bytes, event: bytes) -> Ruling:
    """The end of an event that every handler has answered and none has refused."""
    if hook.kind == "evaluate":
        return _evaluated(answers)
    results = {h: result for h, result in answers.items() if result and isinstance(result, dict)}
    askers = [(h, result["requireApproval"]) for h, result in results.items() if "requireApproval" in result]
    result = hook.merge(list(results.values())) if results else {}
    if hook.rewrites and event is not original:
        value = unpack(event)[hook.rewrites]
        if not same(value, unpack(original).get(hook.rewrites)):
            result[hook.rewrites] = value
    if askers:
        request = result["requireApproval"]
        return Ruling("ask", ": ".join(filter(None, (request["title"], request["description"]))), result, askers)
    return Ruling("allow", None, result)


def _evaluated(answers: dict[Handler, Json | Failure]) -> Ruling:
    evaluations, vetoes = [], []
    for handler, answer in answers.items():
        entry: Json = {"evaluatorId": handler.name, "pluginId": handler.plugin, "status": "skipped"}
        if isinstance(answer, Failure):
            entry |= {"status": "error", "error": answer.detail}
        elif answer:
            entry |= {"status": "completed", "result": answer}
            if answer.get("decision") == "block" and handler.on_error == "reject":
                vetoes.append(answer.get("decisionReason") or f"refused by {handler.plugin}/{handler.name}")
        evaluations.append(entry)
    result = {"evaluations": evaluations} if evaluations else {}
    return Ruling("block", vetoes[0], result) if vetoes else Ruling("allow", None, result)
