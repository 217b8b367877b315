"""How the log's records, and its damage, are put into words."""

import time
from itertools import groupby
from json import dumps

import typer

from bus_middleware.cli.common import printable
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.masking import shorten
from bus_middleware.protocol.audit import AUDIT_HOOK
from bus_middleware.protocol.log import Damage, DamageKind, LogRecord

_MARKS = ("masked", "cut", "withheld")
_COLOURS = dict.fromkeys(("allow", "pass", "handled"), "green") | dict.fromkeys(("ask", "warn", "log"), "yellow")
_COLOURS |= dict.fromkeys(("noted", "seen", "result", "rewrite", "superseded"), "cyan")
_DAMAGE: dict[DamageKind, str] = {
    "missing": "missing or unreadable",
    "changed": "changed since being stored",
    "removed": "removed before retention was due",
    "cut": "lost from the end of the log",
    "unchained": "stored with no hash, by another program or an older service",
}


def describe_damage(damage: Damage) -> str:
    first, last = damage["first"], damage["last"]
    return f"{f'batch {first}' if first == last else f'batches {first} to {last}'}: {_DAMAGE[damage['kind']]}"


def paint(word: str, width: int = 7) -> str:
    return typer.style(f"{printable(word):<{width}}", _COLOURS.get(word, "red"))


def clock(at_ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at_ms // 1000))


def _outcome(record: LogRecord) -> str:
    hook = HOOKS.get(record["hook"])
    return "seen" if hook and hook.kind == "observe" else str(record["outcome"])


def _json(value: object) -> str:
    return dumps(value, ensure_ascii=False)


def _audit_words(record: LogRecord) -> tuple[str, str]:
    """What was done to what and by whom, and the details."""
    event = dict(record["event"])
    action, subject, by = (event.pop(key, None) for key in ("action", "subject", "by"))
    return f"{action} {subject}{f' by {by}' if by else ''}", _json(event) if event else ""


def print_line(record: LogRecord, shadow: bool = False) -> None:
    """With `shadow`, it says what the shadow handlers would have done."""
    event = record["event"]
    subject = " ".join(str(part) for part in (record["hook"], event.get("toolName")) if part)
    detail = record["reason"] or "; ".join(record["warnings"]) or _json(event.get("params", event))
    if resolution := (record.get("approval") or {}).get("resolution"):
        by = record["approval"].get("by")
        detail = f"[{resolution}{f' by {by}' if by else ''}] {detail}"
    if shadow:
        said = {f"{s['handler']}: ": s.get("detail", "") for s in record["steps"] if s["status"] == "log"}
        detail = "; ".join(name + words.removeprefix(name) for name, words in said.items())
    if record["hook"] == AUDIT_HOOK:
        subject, detail = _audit_words(record)
    text = "  ".join(
        printable(shorten(str(word), 200)) for word in (record["ctx"].get("agentId") or "-", subject, detail)
    )
    typer.echo(f"{clock(record['at'])}  {printable(record['id'])}  {paint(_outcome(record))}  {text}".rstrip())


def explain(record: LogRecord) -> None:
    what = _audit_words(record)[0] if record["hook"] == AUDIT_HOOK else f"{record['hook']} in {record['ms']:g} ms"
    typer.echo(f"{paint(_outcome(record), 9)} {printable(what)}")
    rows = [("id", record["id"]), ("time", clock(record["at"])), ("reason", record["reason"])]
    rows += [("warning", warning) for warning in record["warnings"]]
    rows += [(key, _json(record[key])) for key in ("event", "ctx", "result", "approval") if record.get(key)]
    rows += [(key, ", ".join(fields)) for key, fields in record.items() if key in _MARKS and isinstance(fields, list)]
    rows += [("revisions", ", ".join(f"{name} {revision}" for name, revision in record["revisions"].items()))]
    for label, text in [*rows, ("trace", record.get("traceId"))]:
        if text:
            typer.echo(f"{typer.style(f'{label:<9}', dim=True)} {printable(text)}")
    for tier, steps in groupby(record["steps"], key=lambda step: step["tier"]):
        typer.echo(f"\ntier {printable(tier)}")
        for step in steps:
            line = f"{step['plugin']}/{step['handler']}  {step['ms']:g} ms  {step.get('detail', '')}"
            typer.echo(f"  {paint(step['status'], 11)} {printable(line.rstrip())}")
    print()
