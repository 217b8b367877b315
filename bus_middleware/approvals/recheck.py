"""Checks a waiting call again once its plugins have changed, so that nobody approves what the policy now refuses."""

from bus_middleware.approvals.rights import groups_needed
from bus_middleware.coordinator.coordinator import Coordinator
from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.verdict import FAILURES
from bus_middleware.masking import MASK, process_masker
from bus_middleware.protocol.approvals import StoredApproval, StoredCall
from bus_middleware.protocol.codec import pack, same

_CHANGED = "The policy changed while this call waited for approval"
_SEND_AGAIN = f"{_CHANGED}, and it must be checked anew. Send it again."


def is_current(coordinator: Coordinator, approval: StoredApproval) -> bool:
    """Whether the call would go to the very revisions that it went to."""
    plan = coordinator.view.plan
    if plan is None or plan.roster.missing:
        return False
    return plan.route(HOOKS[approval["hook"]], approval["toolName"]).revisions == approval.get("revisions")


async def recheck(coordinator: Coordinator, approval: StoredApproval, call: StoredCall | None) -> StoredApproval:
    """The approval as today's plugins would have it: `overruled` if it can no longer be allowed.

    Raises UnavailableError if they cannot be asked.
    """
    if call is None or MASK.encode() in pack([call["event"], call.get("original"), call["ctx"]]):
        return approval | {"overruled": _SEND_AGAIN}  # no verdict rests on a masked copy
    hook, original = HOOKS[approval["hook"]], call.get("original", call["event"])
    emission = await coordinator.decide_stored(approval["id"], hook, original, call["ctx"], call["now"])
    verdict = emission.verdict
    if emission.stage == "unchecked" or (verdict.outcome == "block" and verdict.steps[-1].status in FAILURES):
        raise UnavailableError(f"the policy has changed, and the call cannot be checked again: {verdict.reason}")
    if verdict.outcome == "block":
        return approval | {"overruled": process_masker().text(f"{_CHANGED}. {verdict.reason}")}
    params = verdict.result.get("params", original.get("params", {}))
    askers = {f"{handler.plugin}/{handler.name}" for handler, _ in emission.askers}
    if not (same(params, call["event"].get("params", {})) and askers <= set(approval["askers"])):
        return approval | {"overruled": _SEND_AGAIN}
    if any(groups not in approval.get("approvers", ()) for groups in groups_needed(r for _, r in emission.askers)):
        return approval | {"overruled": _SEND_AGAIN}
    assert emission.plan
    checked = approval | {"revisions": emission.plan.route(hook, emission.tool).revisions}
    if request := verdict.result.get("requireApproval"):  # its terms can only get stricter
        offered = request.get("allowedDecisions", approval["allowedDecisions"])
        checked["allowedDecisions"] = [choice for choice in approval["allowedDecisions"] if choice in offered]
        if request["timeoutBehavior"] == "deny":
            checked["timeoutBehavior"] = "deny"
    return checked
