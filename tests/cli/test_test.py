import json
from pathlib import Path

import pytest

CASES = Path(__file__).parents[1] / "policy/cases"
POLICY = "validators: {v: {use: rule, with: {deny: event.toolName == 'rm', message: Use trash.}}}"


def run_cases(machine, *cases):
    lines = [{"id": tool, "hook": "before_tool_call", "event": {"toolName": tool}, "expect": to} for tool, to in cases]
    machine.write("cases.jsonl", "\n".join(map(json.dumps, lines)))
    return machine.run("test", "-c", machine.write("p.yaml", POLICY), "cases.jsonl")


@pytest.mark.parametrize("kind", ["paths", "schema", "secrets", "shell", "timestamp", "urls"])
def test_the_model_labelled_cases_hold(machine, kind):
    cases = CASES / f"{kind}.jsonl"
    done = machine.run("test", "-c", CASES / f"{kind}.yaml", "--now", "2027-01-02T09:00:00Z", cases)
    assert (done.returncode, done.stdout) == (0, f"{len(cases.read_bytes().splitlines())} passed, 0 failed\n")


def test_each_miss_is_shown_as_a_diff(machine):
    detailed = {"outcome": "allow", "reason": "bin", "result": {"params": {}}}
    done = run_cases(machine, ("rm", {"outcome": "block", "reason": "trash"}), ("rm", "allow"), ("ls", detailed))
    assert done.returncode == 1
    assert "FAIL rm (cases.jsonl:2)\n  - outcome: allow\n  + outcome: block\n    reason: v: Use trash.\n" in done.stdout
    assert '  - reason: …bin…\n  + reason: \n  - result: {"params": {}}\n  + result: {}\n' in done.stdout
    assert done.stdout.endswith("1 passed, 2 failed\n")


@pytest.mark.parametrize("expect", [None, {"outcome": "allow", "reslt": {}}])
def test_a_case_that_expects_nothing_known_is_bad_input(machine, expect):
    done = run_cases(machine, ("ls", expect))
    assert done.returncode == 1
    assert done.stderr.startswith("busmw: cases.jsonl:1: expect ")
