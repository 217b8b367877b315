from typing import Annotated

import typer

from bus_middleware.cli.common import AsJson, print_json, printable, run_until_stopped
from bus_middleware.conformance import CheckResult, examine

app = typer.Typer()


@app.command()
def conformance(
    command: Annotated[list[str], typer.Argument(help="After --: what starts a worker of the test plugin.")],
    strict: Annotated[bool, typer.Option("--strict", help="Fail on the optional checks too.")] = False,
    only: Annotated[list[str] | None, typer.Option(metavar="CHECK", help="Run just this check; repeatable.")] = None,
    timeout: Annotated[
        float, typer.Option(min=0.1, max=600, help="Seconds for each step; five times that to start.")
    ] = 5,
    as_json: AsJson = False,
) -> int:
    """Test a worker against docs/protocol.md on a private bus. Exits with 0 only if every required check passes."""
    findings: list[CheckResult] = []
    finished = False

    async def work() -> None:
        nonlocal finished
        async for finding in examine(command, only or (), timeout):
            findings.append(finding)
            if as_json:
                print_json(finding.to_json())
            else:
                _show(finding)
        finished = True

    run_until_stopped(work())
    failed = [finding for finding in findings if finding.fault]
    conforms = finished and not any(strict or finding.required for finding in failed)
    if finished and not as_json:
        tally = f"{len(findings) - len(failed)} of {len(findings)} checks passed"
        print(f"{tally}: the worker {'conforms' if conforms else 'does not conform'}")
    return 0 if conforms else 1


def _show(finding: CheckResult) -> None:
    status, note = "FAILED" if finding.fault else "passed", "" if finding.required else " (optional)"
    print(f"{status}  {finding.name:<16}{finding.requirement}{note}", flush=True)
    if finding.fault:
        print(f"{'':24}{printable(finding.fault)}", flush=True)
