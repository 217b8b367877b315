"""How the results of several handlers become one. Every rule takes its values in the order asked."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any, get_args

from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import ApprovalRequest, Choice, Severity

Merge = Callable[[list[Json]], Json]
Rule = Callable[[list[Any]], Any]


def by_field(**rules: Rule) -> Merge:
    """Merges each named field by its own rule, and drops the others."""

    def merge(results: list[Json]) -> Json:
        columns = {field: [result[field] for result in results if field in result] for field in rules}
        return {field: rules[field](values) for field, values in columns.items() if values}

    return merge


def first(values: list[Any]) -> Any:
    return values[0]


def last_per_key(results: list[Json]) -> Json:
    return {key: value for result in results for key, value in result.items()}


def join(texts: list[str]) -> str:
    """As in OpenClaw, an empty text erases what came before it."""
    return reduce(lambda left, right: f"{left}\n\n{right}" if left and right else right, texts, "")


def concatenate(lists: list[list[Any]]) -> list[Any]:
    return [item for items in lists for item in items]


def intersect_tools(lists: list[list[str]]) -> list[str]:
    """The names and globs that every list allows."""
    if len(lists) == 1:
        return lists[0]
    lists = [[name.strip().lower() for name in names] for names in lists]
    named = dict.fromkeys(concatenate(lists))
    return [name for name in named if all(any(fnmatchcase(name, glob) for glob in globs) for globs in lists)]


def approvals(results: list[Json]) -> Json:
    """Several requests become the one that satisfies every asker."""
    requests = [ApprovalRequest.model_validate(result) for result in results]
    choices = [c for c in get_args(Choice) if all(c in (r.allowed_decisions or [c]) for r in requests) or c == "deny"]
    return ApprovalRequest(
        title="; ".join(dict.fromkeys(r.title for r in requests)),
        description="\n\n".join(dict.fromkeys(r.description for r in requests if r.description)),
        severity=max((r.severity for r in requests), key=get_args(Severity).index),
        timeout_ms=min(r.timeout_ms for r in requests),
        timeout_behavior="allow" if all(r.timeout_behavior == "allow" for r in requests) else "deny",
        timeout_reason=next((r.timeout_reason for r in requests if r.timeout_reason), None),
        allowed_decisions=choices if any(r.allowed_decisions for r in requests) else None,
        approvers=sorted({group for r in requests for group in r.approvers or ()}) or None,
        scope=requests[0].scope if len(requests) == 1 else None,
    ).wire()


def finalize(results: list[Json]) -> Json:
    """Finalize beats revise beats continue."""

    def saying(action: str) -> list[Json]:
        return [result for result in results if result.get("action") == action]

    if finals := saying("finalize"):
        return by_field(action=first, reason=first)(finals[:1])
    if revisions := saying("revise"):
        retries = [r["retry"] | {"instruction": r["retry"]["instruction"].strip()} for r in revisions if "retry" in r]
        retries = [retry for retry in retries if retry["instruction"]]
        merged = by_field(action=first, reason=join)(revisions)
        if retries:
            merged["retry"] = retries[0]
        if len(retries) > 1:
            merged["retryCandidates"] = retries
        return merged
    return by_field(action=first, reason=first)(saying("continue")[-1:])
