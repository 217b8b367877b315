"""The stored record of one approval, and each way in which it changes. Each returns a new value."""

from typing import get_args

from bus_middleware.approvals.grants import workspace_of
from bus_middleware.approvals.rights import groups_needed
from bus_middleware.errors import RequestError
from bus_middleware.hooks.results import ApprovalRequest, Choice, Resolution
from bus_middleware.masking import process_masker, shorten
from bus_middleware.protocol.approvals import (
    HOST_GONE_MS,
    Ask,
    Attendance,
    StoredApproval,
)
from bus_middleware.protocol.digest import digest
from bus_middleware.runtime.clock import clock_ms


def new_approval(ask: Ask, request: ApprovalRequest) -> StoredApproval:
    askers = sorted(f"{asker['plugin']}/{asker['handler']}" for asker in ask["askers"])
    ctx, tool, now, mask = ask["ctx"], ask["event"].get("toolName"), clock_ms(), process_masker().value
    host, agent, workspace = ctx.get("host"), ctx.get("agentId"), workspace_of(ask["event"], ctx)
    verified, needed = ctx.get("verifiedHost"), groups_needed(ask["askers"])
    rights = [verified, needed] if verified or needed else []  # so that no grant of anyone else's matches
    approval = StoredApproval(
        id=ask["id"],
        token=digest(ask["token"]),
        digest=digest([askers, host, agent, workspace, tool, ask["event"].get("params", {}), *rights]),
        hook=ask["hook"],
        toolName=mask(tool),
        host=mask(host),
        agentId=mask(agent),
        workspace=mask(workspace),
        sessionKey=mask(ctx.get("sessionKey")),
        askers=askers,
        revisions=ask.get("revisions"),
        untold={str(number): asker["plugin"] for number, asker in enumerate(ask["askers"]) if asker["listens"]},
        title=shorten(request.title, 300),
        severity=request.severity,
        allowedDecisions=request.allowed_decisions or list(get_args(Choice)),
        timeoutBehavior=request.timeout_behavior,
        timeoutReason=request.timeout_reason and shorten(request.timeout_reason, 1000),
        createdAt=now,
        expiresAt=now + request.timeout_ms,
        resolution=None,
    )
    if verified:
        approval["verifiedHost"] = verified
    if ask.get("inVerdict"):
        approval["inVerdict"] = True
    if needed:
        approval["approvers"] = needed
    elif ask.get("inHostPrompt"):
        approval["inHostPrompt"] = True
    return approval


def resolved(
    approval: StoredApproval, resolution: Resolution, by: str | None, *, outage: bool = False
) -> StoredApproval:
    lenient = resolution == "timeout" and approval["timeoutBehavior"] == "allow"
    allowed = resolution.startswith("allow") or (lenient and not outage)
    return approval | {"resolution": resolution, "allowed": allowed, "by": by, "resolvedAt": clock_ms()}


def require_offered(approval: StoredApproval, resolution: Resolution) -> None:
    if resolution in get_args(Choice) and resolution not in approval["allowedDecisions"]:
        raise RequestError(f"approval {approval['id']} takes only {' or '.join(approval['allowedDecisions'])}")


def attended(approval: StoredApproval, attendance: Attendance, wait_ms: int) -> StoredApproval:
    now = clock_ms()
    if attendance.get("attended"):
        approval = approval | {"attendedUntil": now + wait_ms + HOST_GONE_MS}
    deadline = now + attendance.get("deadlineMs", approval["expiresAt"])
    if deadline < approval["expiresAt"] and not approval.get("hostDeadline"):
        return approval | {"expiresAt": deadline, "hostDeadline": True, "timeoutBehavior": "deny"}
    return approval


def with_posts_of(new: StoredApproval, stored: StoredApproval) -> StoredApproval:
    """With what the webhook has been told since `new` was read."""
    return new | {"posts": stored.get("posts", 0), "postLease": stored.get("postLease", [])}


def rechecked(stored: StoredApproval, checked: StoredApproval) -> StoredApproval:
    lenient = stored["timeoutBehavior"] == checked["timeoutBehavior"] == "allow"
    return stored | {
        "revisions": checked["revisions"],
        "allowedDecisions": checked["allowedDecisions"],
        "timeoutBehavior": "allow" if lenient else "deny",
    }
