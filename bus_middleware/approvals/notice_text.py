"""The text of a post about an approval. All that an agent or a plugin wrote stands in a code block, and is escaped."""

import html
import re
from datetime import UTC, datetime

from bus_middleware.approvals.rights import obstacle, spell_groups
from bus_middleware.protocol.approvals import StoredApproval

_ENDINGS = {
    "allow-once": "was allowed once",
    "allow-always": "was allowed always",
    "deny": "was denied",
    "timeout": "timed out",
    "cancelled": "was cancelled",
}


def notice_text(approval: StoredApproval, console: str | None, *, ended: bool) -> str:
    whose = {"host": approval.get("verifiedHost") or approval.get("host"), "agent": approval["agentId"]}
    facts = [
        approval["title"],
        ", ".join(f"{k}: {v}" for k, v in ({"tool": approval["toolName"]} | whose).items() if v),
    ]
    if ended:
        assert approval["resolution"]
        outcome = "so the call may run" if approval["allowed"] else "so the call is refused"
        outcome = "" if approval.get("inHostPrompt") and not approval["allowed"] else f", {outcome}"
        why = approval.get("endedSince") or approval.get("overruled")
        facts += filter(None, [approval["by"] and f"by: {approval['by']}", why and f"why: {why}"])
        return f"Approval {approval['id']} {_ENDINGS[approval['resolution']]}{outcome}.\n{_block(facts)}"
    block = _block([*facts, approval.get("preview", "")])
    if approval["resolution"]:
        return f"A call waited for approval {approval['id']} ({approval['severity']}).\n{block}"
    until = f"{datetime.fromtimestamp(approval['expiresAt'] / 1000, UTC):%F %T} UTC"
    head = f"A call waits for approval {approval['id']} ({approval['severity']}) until {until}."
    if approval.get("inHostPrompt"):
        return f"{head} Only the agent's own prompt can answer it.\n{block}"
    needs = f" It needs {spell_groups(approval['approvers'])}." if obstacle(approval, None) else ""
    link = f"\n{console.rstrip('/')}/#/approvals?id={approval['id']}" if console else ""
    return f"{head}{needs}\n{block}{link}"


def _block(texts: list[str]) -> str:
    text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in "\n".join(filter(None, texts)))
    text = re.sub(r"(?<!\w)@", "@\N{ZERO WIDTH SPACE}", text.replace("`", "\N{MODIFIER LETTER GRAVE ACCENT}"))
    return f"```\n{html.escape(text, quote=False)}\n```"
