"""Who may answer an approval, and when the answers are enough. No I/O."""

from collections.abc import Iterable, Mapping
from typing import Any

from bus_middleware.hooks.results import Choice, Resolution
from bus_middleware.protocol.approvals import Agreement, StoredApproval
from bus_middleware.protocol.tokens import Holder


def groups_needed(requests: Iterable[Mapping[str, Any]]) -> list[list[str]]:
    """For each asker that names approvers, its groups. Someone from each list must agree."""
    return [
        list(groups) for groups in sorted({tuple(sorted(set(r["approvers"]))) for r in requests if r.get("approvers")})
    ]


def concerns(approval: StoredApproval, person: Holder) -> bool:
    return any(group in person["groups"] for groups in approval.get("approvers", ()) for group in groups)


def agreement(person: Holder, decision: Choice, now_ms: int) -> Agreement:
    return Agreement(
        by=person["name"], decision=decision, at=now_ms, groups=person["groups"], tokenMadeAt=person["createdAt"]
    )


def standing(agreed: Iterable[Agreement], people: Iterable[Holder]) -> list[Agreement]:
    """A yes counts while the token that gave it holds, and for the groups that its giver was in and still is."""
    groups = {(person["name"], person["createdAt"]): person["groups"] for person in people}

    def as_it_stands(answer: Agreement) -> Agreement:
        now_in = groups.get((answer["by"], answer["tokenMadeAt"]), ())
        return answer | {"groups": [group for group in answer["groups"] if group in now_in]}

    return [answer for answer in map(as_it_stands, agreed) if answer["groups"]]


def lacking(needed: list[list[str]], agreed: list[Agreement]) -> list[list[str]]:
    """The lists from which nobody has agreed."""
    given = {group for answer in agreed for group in answer["groups"]}
    return [groups for groups in needed if given.isdisjoint(groups)]


def joint_resolution(agreed: list[Agreement]) -> tuple[Resolution, str]:
    """It leaves a grant only if everyone has chosen that."""
    always = all(answer["decision"] == "allow-always" for answer in agreed)
    return "allow-always" if always else "allow-once", " and ".join(answer["by"] for answer in agreed)


def obstacle(approval: StoredApproval, person: Holder | None) -> str | None:
    """Why that approver, or with none the operator, cannot answer."""
    if approval.get("inHostPrompt"):
        return f"only the prompt in {approval.get('host') or 'its host'} can answer it"
    if approval.get("approvers") and not (person and concerns(approval, person)):
        return f"only {spell_groups(approval['approvers'])} can answer it, with a token of their own"
    return None


def spell_groups(needed: list[list[str]]) -> str:
    return " and ".join(f"an approver in {' or '.join(groups)}" for groups in needed)
