"""What a resolved approval adds to the log. Each entry has an id, so that any service may give it again."""

from collections.abc import Iterator

from bus_middleware.approvals.grants import grant_id_of
from bus_middleware.protocol.approvals import Coverage, StoredApproval
from bus_middleware.protocol.audit import AuditEntry
from bus_middleware.protocol.wire import fields_of

_CTX = ("host", "verifiedHost", "agentId", "sessionKey")
_ENDING = ("resolution", "allowed", "toolName", "title", "approvers", "overruled", "endedSince", "grant")


def entries_of(approval: StoredApproval) -> Iterator[AuditEntry]:
    own, fields = approval["id"], dict(approval)
    ctx = {key: fields[key] for key in _CTX if fields.get(key)}
    for number, answer in enumerate(approval.get("agreed", ()) if len(approval.get("approvers", ())) > 1 else ()):
        yield AuditEntry(
            id=f"{own}-answer{number}",
            at=answer["at"],
            action="approval-answered",
            subject=own,
            by=answer["by"],
            details={"decision": answer["decision"], "toolName": approval["toolName"], "byToken": True},
            ctx=ctx,
        )
    named = {"byToken": "approvers" in approval} if approval["by"] else {}  # otherwise the name is somebody's word
    ending = AuditEntry(
        id=f"{own}-resolved",
        at=approval["resolvedAt"],
        action="approval-resolved",
        subject=own,
        by=approval["by"],
        details={key: fields[key] for key in _ENDING if key in fields} | named,
        ctx=ctx,
    )
    yield ending
    if approval["resolution"] == "allow-always" and "grant" not in approval:
        yield ending | {
            "id": f"{own}-granted",
            "action": "grant-made",
            "subject": grant_id_of(approval),
            "details": {"approval": own, **fields_of(Coverage, approval), **named},
        }
