"""Who may answer an approval, and when the answers are enough. No I/O."""

from collections.abc import Iterable, Mapping
from typing import Any

from bus_middleware.hooks.results import Resolution
from bus_middleware.protocol.approvals import StoredApproval
from bus_middleware.protocol.tokens import Holder


def groups_needed(requests: Iterable[Mapping[str, Any]]) -> list[list[str]]:
    """For each asker that names approvers, its groups. Someone from each list must agree."""
    return [
        list(groups) for groups in sorted({tuple(sorted(set(r["approvers"]))) for r in requests if r.get("approvers")})
    ]


def concerns(approval: StoredApproval, person: Holder) -> bool:
    return any(_is_in(person, groups) for groups in approval.get("approvers", ()))


def lacking(approval: StoredApproval, people: Iterable[Holder]) -> list[list[str]]:
    """The lists from which nobody has agreed. A yes counts only while its giver is still in the group."""
    agreed = {answer["by"] for answer in approval.get("agreed", ())}
    givers = [person for person in people if person["name"] in agreed]
    return [groups for groups in approval.get("approvers", ()) if not any(_is_in(each, groups) for each in givers)]


def joint_resolution(approval: StoredApproval) -> tuple[Resolution, str]:
    """It leaves a grant only if everyone has chosen that."""
    always = all(answer["decision"] == "allow-always" for answer in approval["agreed"])
    return "allow-always" if always else "allow-once", " and ".join(answer["by"] for answer in approval["agreed"])


def obstacle(approval: StoredApproval, person: Holder | None) -> str | None:
    """Why that approver, or with none the operator, cannot answer."""
    if approval.get("inHostPrompt"):
        return f"only the prompt in {approval.get('host') or 'its host'} can answer it"
    if approval.get("approvers") and not (person and concerns(approval, person)):
        return f"only {spell_groups(approval['approvers'])} can answer it, with a token of their own"
    return None


def spell_groups(needed: list[list[str]]) -> str:
    return " and ".join(f"an approver in {' or '.join(groups)}" for groups in needed)


def _is_in(person: Holder, groups: list[str]) -> bool:
    return not set(person["groups"]).isdisjoint(groups)
