import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, get_args

import typer

from bus_middleware.cli.check import policy_bus
from bus_middleware.cli.common import Now, printable, run
from bus_middleware.cli.lines import read_events
from bus_middleware.errors import EventError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Outcome, Verdict
from bus_middleware.protocol.codec import same

app = typer.Typer()


@app.command()
def test(
    files: Annotated[list[Path], typer.Argument(help="Cases, as JSON or JSON Lines.", show_default=False)],
    policy: Annotated[Path, typer.Option("--config", "-c", help="The policy to test.", show_default=False)],
    now: Now = None,
) -> None:
    """Decide each {id, hook, event, ctx, expect}, and show how each miss differs. Exits with 0 only if all hold.

    `expect` is an outcome, or an object with `outcome` and optionally `reason` (a part of it) and `result`.
    """
    passed, failed = run(_run_cases(files, policy, now))
    typer.secho(f"{passed} passed, {failed} failed", fg="red" if failed else "green")
    raise typer.Exit(1 if failed else 0)


async def _run_cases(files: list[Path], policy: Path, now: datetime | None) -> tuple[int, int]:
    passed = failed = 0
    async with policy_bus(policy) as bus:
        for place, case in (line for file in files for line in read_events(file)):
            try:
                expected = _expectation(case.get("expect"))
                verdict = await bus.emit(case["hook"], case["event"], case.get("ctx"), approval="ask", now=now)
            except EventError as error:
                raise EventError(f"{place}: {error}") from None
            if diff := list(_diff(expected, verdict)):
                failed += 1
                _print_miss(f"{case['id']} ({place})" if "id" in case else place, diff, case, verdict)
            else:
                passed += 1
    return passed, failed


def _expectation(expect: object) -> Json:
    expected = expect if isinstance(expect, dict) else {"outcome": expect}
    if expected.get("outcome") not in get_args(Outcome):
        raise EventError(f"expect must name an outcome: {', '.join(get_args(Outcome))}")
    if expected.keys() - {"outcome", "reason", "result"} or not isinstance(expected.get("reason", ""), str):
        raise EventError("expect takes only outcome, reason (text) and result")
    return expected


def _diff(expected: Json, verdict: Verdict) -> Iterator[tuple[str, str]]:
    """Each line that was expected, with the line that came."""
    if expected["outcome"] != verdict.outcome:
        yield f"outcome: {expected['outcome']}", f"outcome: {verdict.outcome}"
    if expected.get("reason", "") not in (verdict.reason or ""):
        yield f"reason: …{expected['reason']}…", f"reason: {verdict.reason or ''}"
    if "result" in expected and not same(expected["result"], verdict.result):
        yield f"result: {_spell(expected['result'])}", f"result: {_spell(verdict.result)}"


def _print_miss(title: str, diff: list[tuple[str, str]], case: Json, verdict: Verdict) -> None:
    typer.secho(f"FAIL {printable(title)}", bold=True)
    for wanted, got in diff:
        typer.secho(f"  - {printable(wanted)}", fg="red")
        typer.secho(f"  + {printable(got)}", fg="green")
    asked = ", ".join(f"{step.handler} ({step.status})" for step in verdict.steps) or "no validator matches this event"
    for label, note in {"reason": verdict.reason, "asked": asked, "why": case.get("why")}.items():
        if note:
            typer.echo(f"    {label}: {printable(note)}")


def _spell(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
