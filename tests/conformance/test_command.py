import json
import sys
from pathlib import Path

import pytest

from bus_middleware.conformance import CHECKS, required
from tests.support import BUSMW

EXAMPLES = Path(__file__).parents[2] / "workers/python"
BARE = EXAMPLES / "bare.py"
REQUIRED = [name for name, check in CHECKS.items() if check in required.CHECKS]

# The check that must catch it, and an edit that breaks the bare worker.
FLAWS = [
    ("register", '"c": 0}', '"c": 5}'),
    ("listen-first", "dryRun=True", "dryRun=False"),
    ("inbox", 'f"_INBOX.plugin-{PLUGIN}"', '"_INBOX"'),
    ("batch", 'in message["calls"]]', 'in message["calls"][:1]]'),
    ("batch", '"v": 1, "replica": REPLICA, "answers"', '"v": 1, "answers"'),
    ("direct", ".replica.{PLUGIN}.{REPLICA}", ".replica.{PLUGIN}"),
    ("queue-group", "queue=PLUGIN", 'queue="workers"'),
    ("named-handlers", '(wanted["name"] for wanted in tier)', "PRIORITIES"),
    ("tiers", "            break\n", "            pass\n"),
    ("errors", "errors[name] = repr(error)", "results[name] = None"),
    ("undecodable", 'unpackb(call["event"])', 'unpackb(call["event"], unicode_errors="ignore")'),
    ("undecodable", "results, errors = {}, {}", 'results, errors = {}, {}; unpackb(call["event"])'),
    ("values", '{"params": event["params"]}', '{"params": json.loads(json.dumps(event["params"]), parse_int=float)}'),
    (
        "values",
        '{"params": event["params"]}',
        '{"params": json.loads(json.dumps(event["params"]).replace("__p", "p"))}',
    ),
    ("context", 'name in call.get("rewrote", [])', '"rewrote" in call'),
    ("own-copy", 'unpackb(call["event"])', 'call.setdefault("shared", unpackb(call["event"]))'),
    ("unknown-fields", 'message["v"] == 1', "len(message) == 5"),
    ("reply-subject", "re.fullmatch", "re.match"),
    ("bad-messages", 'message["v"] == 1', "True"),
    ("heartbeat", "asyncio.sleep(1)", "asyncio.sleep(600)"),
    ("register-again", ", ageMs=int((time.monotonic() - registered) * 1000)", ""),
]


def examine(machine, *command, only=(), options=()):
    """The exit code, and the names of the checks that failed."""
    narrowed = [word for name in only for word in ("--only", name)]
    done = machine.run("conformance", "--json", *narrowed, *options, "--", *command)
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    assert findings, done.stderr
    return done.returncode, [finding["name"] for finding in findings if not finding["passed"]]


def flawed(machine, right, wrong):
    source = BARE.read_text()
    assert source.count(right) == 1
    return sys.executable, machine.write("flawed.py", "import json\n" + source.replace(right, wrong))


def test_a_worker_with_only_nats_and_msgpack_passes_all_that_is_required(machine):
    assert examine(machine, sys.executable, BARE, only=REQUIRED) == (0, [])


def test_a_worker_that_allows_when_its_handler_fails_does_not_conform(machine):
    worker = flawed(machine, "errors[name] = repr(error)", "results[name] = None")
    done = machine.run("conformance", "--only", "errors", "--", *worker)
    assert done.returncode == 1
    assert "FAILED  errors" in done.stdout
    assert "does not conform" in done.stdout


def test_a_command_that_is_no_worker_fails_every_check_and_is_quoted(machine):
    done = machine.run("conformance", "--", "sh", "-c", "echo no such module; exit 3")
    assert done.returncode == 1
    assert "ended with 3; it last printed: no such module" in done.stdout
    assert f"0 of {len(CHECKS)} checks passed" in done.stdout


def test_a_missing_program_is_one_line(machine):
    done = machine.run("conformance", "--", "./missing")
    assert (done.returncode, done.stderr) == (1, "busmw: cannot run ./missing: No such file or directory\n")


def test_every_check_is_documented_and_each_required_one_has_a_flaw_to_catch():
    manual = (EXAMPLES.parents[1] / "docs/protocol.md").read_text()
    assert [name for name in CHECKS if f"`{name}`" not in manual] == []
    assert {name for name, *_ in FLAWS} == set(REQUIRED)


@pytest.mark.slow
@pytest.mark.parametrize(("check", "right", "wrong"), FLAWS, ids=[name for name, *_ in FLAWS])
def test_a_worker_broken_on_purpose_fails_the_check_for_that(machine, check, right, wrong):
    worker = flawed(machine, right, wrong)
    assert examine(machine, *worker, only=[check], options=["--timeout", "2"]) == (1, [check])


@pytest.mark.slow
@pytest.mark.parametrize("check", [name for name in CHECKS if name not in REQUIRED])
def test_an_optional_check_fails_a_worker_without_it_only_when_strict(machine, check):
    worker = flawed(machine, 'print("ready", flush=True)', "pass")
    strict = check == "state"
    options = ["--timeout", "4", *(["--strict"] if strict else [])]
    assert examine(machine, *worker, only=[check], options=options) == (int(strict), [check])


@pytest.mark.slow
def test_the_python_worker_passes_everything(machine):
    assert examine(machine, BUSMW, "worker", EXAMPLES / "conformance.py", options=["--strict"]) == (0, [])
