"""What keeps a policy, or a part of one, from being in force."""

import filecmp
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bus_middleware.policy import Policy
from bus_middleware.policy.trust import PROJECT_FILE
from bus_middleware.protocol.roster import POLICY_PLUGIN
from bus_middleware.protocol.status import PartReport, PluginStatus, Problem
from bus_middleware.service.roster.held_policy import HeldPolicy
from bus_middleware.service.tokens import Tokens


def unset_secrets(policy: Policy) -> Iterator[Problem]:
    for name in policy.overrides.secret_variables:
        if not os.environ.get(name, "").strip():
            text = f"{name} is not set for the service, so its value may pass in calls and reach the log unmasked"
            remedy = "set it and start the bus again, as with `busmw up --detach`, or take it out of `env`"
            yield Problem(kind="secret-unset", subject=POLICY_PLUGIN, text=text, remedy=remedy)


async def report_empty_groups(policy: HeldPolicy, tokens: Tokens) -> PartReport:
    problems = []
    for entry in policy.current.entries if policy.current else ():
        groups = getattr(entry.use, "approvers", None)
        if groups and entry.on_error != "log" and tokens.groups().isdisjoint(groups):
            text = f"nobody is in {' or '.join(groups)}, so nobody can answer the calls that {entry.name} asks about"
            remedy = f"run `busmw token approver NAME --group {groups[0]}`"
            problems.append(Problem(kind="no-approver", subject=entry.name, text=text, remedy=remedy))
    return {}, problems


def file_not_in_force(policy: Policy | None, folder: str) -> Iterator[Problem]:
    """The nearest busmw.yaml in or above the folder, if the service's policy does not have it."""
    files = (place / PROJECT_FILE for place in (Path(folder), *Path(folder).parents))
    with suppress(OSError):
        file = next(filter(os.path.isfile, files), None)
        if file and not (policy and any(_is_same(file, part.path) for part in policy.parts)):
            held = f"the bus enforces {policy.path.absolute()}" if policy else "the bus has no policy file"
            text = f"{file} is not in force, so its rules check nothing ({held})"
            remedy = f"stop the bus and run `busmw up {file}`"
            remedy = f"read it and run `busmw trust {file.parent}`, or {remedy}" if policy else remedy
            yield Problem(kind="policy-not-in-force", subject=str(file), text=text, remedy=remedy)


def untrusted_changes(policy: Policy) -> Iterator[Problem]:
    for project in policy.trusted or ():
        if any(part.scope.workspace == project.folder for part in policy.parts) and (file := project.changed_file()):
            text = f"{file} has changed since it was trusted, so the version that was trusted is still in force"
            remedy = f"read the change, and run `busmw trust {project.folder}`, with `--remove` if it is to go"
            yield Problem(kind="policy-not-in-force", subject=str(file), text=text, remedy=remedy)


def _is_same(file: Path, held: Path) -> bool:
    """A copy counts only in the same folder, where its relative paths mean the same."""
    return held.exists() and file.parent.samefile(held.parent) and filecmp.cmp(file, held, shallow=False)


def nothing_checks(plugins: list[PluginStatus]) -> Iterator[Problem]:
    """A plugin that is missing or disabled is a problem already, and is the one to mend."""
    checks = [h for plugin in plugins for h in plugin["handlers"] if h["hook"] == "before_tool_call"]
    if any(check.get("onError", "reject") == "reject" for check in checks):
        return
    if checks:
        text = "every check of tool calls only warns or logs, so no call is ever refused"
        yield Problem(
            kind="nothing-checks", subject="", text=text, remedy="take `onError` off those that should refuse"
        )
    elif all(plugin["state"] != "missing" for plugin in plugins):
        remedy = "add a validator to the policy, or write one with `busmw init` and restart `busmw up`"
        yield Problem(kind="nothing-checks", subject="", text="nothing checks tool calls, so all run", remedy=remedy)
