"""Checks a waiting call again once its plugins have changed, so that nobody approves what the policy now refuses."""

from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.coordinator.emission import Emission
from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import FAILURES
from bus_middleware.masking import MASK
from bus_middleware.protocol.codec import pack, same

SEND_AGAIN = "The policy changed while this call waited for approval, and it must be checked anew. Send it again."


def is_current(coordinator: Coordinator, approval: Json) -> bool:
    """Whether the call would go to the very revisions that it went to."""
    plan = coordinator.view.plan
    if plan is None or plan.roster.missing:
        return False
    return plan.route(HOOKS[approval["hook"]], approval["toolName"]).revisions == approval.get("revisions")


async def recheck(coordinator: Coordinator, approval: Json, call: Json) -> Json:
    """What changes in the approval: `overruled`, with the reason, if it can no longer be allowed.

    Raises UnavailableError if the plugins cannot be asked.
    """
    hook, tool, original = HOOKS[approval["hook"]], approval["toolName"], call.get("original") or call["event"]
    if MASK.encode() in pack([call["event"], original, call["ctx"]]):  # no verdict rests on a masked copy
        return {"overruled": SEND_AGAIN}
    emission = Emission(approval["id"], hook, pack(original), pack(call["ctx"]), call["now"])
    emission.tool = tool
    await coordinator.decide(emission)
    verdict = emission.verdict
    if emission.unchecked or (verdict.outcome == "block" and verdict.steps[-1].status in FAILURES):
        raise UnavailableError(f"the policy has changed, and the call cannot be checked again: {verdict.reason}")
    if verdict.outcome == "block":
        return {"overruled": f"The policy changed while this call waited for approval. {verdict.reason}"}
    params = verdict.result.get("params", original.get("params", {}))
    askers = {f"{handler.plugin}/{handler.name}" for handler, _ in emission.ruling.askers}
    if not (same(params, call["event"].get("params", {})) and askers <= set(approval["askers"])):
        return {"overruled": SEND_AGAIN}
    assert emission.plan
    changes: Json = {"revisions": emission.plan.route(hook, tool).revisions}
    if request := verdict.result.get("requireApproval"):  # its terms can only get stricter
        offered = request.get("allowedDecisions", approval["allowedDecisions"])
        changes["allowedDecisions"] = [choice for choice in approval["allowedDecisions"] if choice in offered]
        if request["timeoutBehavior"] == "deny":
            changes["timeoutBehavior"] = "deny"
    return changes
