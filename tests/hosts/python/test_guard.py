import asyncio
import inspect
import io
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import validate_call

from bus_middleware import BusError, Refused, connect_blocking, guard
from tests.hosts.support import ask, logged, pending
from tests.support import eventually, tool_call, until


@pytest.fixture(autouse=True)
def _in_use(bus, monkeypatch):
    bus.use(monkeypatch)


def say(text: str, times: int = 1, *, to: str | None = None) -> str:
    """Says it."""
    return text * times


async def whisper(text: str) -> str:
    return text


def python(machine, program, folder=None):
    command = [sys.executable, program] if isinstance(program, Path) else [sys.executable, "-c", program]
    done = subprocess.run(command, env=machine.env, cwd=folder, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("function", [say, whisper])
def test_a_guarded_function_looks_the_same_to_a_framework(function):
    for look in (inspect.signature, inspect.getdoc, inspect.get_annotations, inspect.iscoroutinefunction):
        assert look(guard(function)) == look(guard(name="other")(function)) == look(function)


def test_a_refused_call_does_not_run_and_a_rewritten_one_runs_as_rewritten():
    ran = []

    @guard
    def note(text, /, *more, **options):
        ran.append((text, more, options))

    with pytest.raises(Refused, match="that word is forbidden") as caught:
        note("fine", "forbidden")
    note("draft", 1, style="draft")
    assert ran == [("final", (1,), {"style": "final"})]
    assert caught.value.verdict.outcome == "block"


async def test_async_functions_generators_and_methods_are_guarded():
    class Tools:
        @guard
        async def method(self, text):
            return text

        @guard(on_refusal=str)
        async def stream(self, text):
            yield text

        @guard
        @classmethod
        def shared(cls, text):
            return text

        def __repr__(self):
            return "forbidden"

    assert await Tools().method("draft") == Tools.shared("draft") == "final"
    assert [item async for item in Tools().stream("draft")] == ["final"]
    assert [item async for item in Tools().stream("forbidden")] == ["that word is forbidden"]
    with pytest.raises(Refused):
        await guard(whisper)("forbidden")


def test_rich_arguments_are_checked_and_keep_their_types():
    @dataclass
    class Note:
        body: str

    @guard(skip=["password"])
    def save(path: Path, note: Note, lines, password=""):
        return path, note, lines.read()

    note = Note("hi")
    assert save(Path("draft.txt"), note, io.StringIO("unread"), "forbidden") == (Path("final.txt"), note, "unread")
    with pytest.raises(Refused):
        save(Path("a"), Note("forbidden"), None)


def test_a_list_that_pydantic_passes_as_an_iterator_is_checked():
    @validate_call
    @guard
    def join(words: Iterable[str]):
        return " ".join(words)

    assert join(["a", "b"]) == "a b"
    with pytest.raises(Refused):
        join(["a", "forbidden"])


@dataclass
class Login:
    password: str
    since: int


@pytest.mark.parametrize("shape", [str, lambda text: {"rows": [text, 1]}, lambda text: Login(text, 1)])
def test_a_result_is_redacted_and_keeps_its_type(shape):
    assert guard(lambda: shape("a swordfish"))() == shape("a ***")
    untouched = shape("a herring")
    assert guard(lambda: untouched)() is untouched


async def test_a_withheld_result_is_a_refusal_that_says_the_tool_ran():
    @guard(on_refusal=str)
    async def pages():
        for page in ("swordfish", "classified", "never read"):
            yield page

    first, second = [page async for page in pages()]
    assert first == "***"
    assert second.startswith("pages ran, but") and second.endswith("that result is withheld")
    with pytest.raises(Refused, match="that result is withheld"):
        await guard(whisper)("classified")


def test_a_call_that_cannot_be_checked_or_run_as_checked_is_refused():
    loop = []
    loop.append(loop)
    for text in ("smuggle", loop, 2**70):
        with pytest.raises(Refused):
            guard(say)(text)


def test_results_and_errors_are_reported_with_the_call():
    guarded = guard(say, name="reported", ctx=lambda: {"agentId": "writer"})
    guarded("draft")
    with pytest.raises(TypeError):
        guarded("x", "y")
    records = logged("after_tool_call", 2, tool="reported", agent="writer")
    failed, passed = sorted((record["event"] for record in records), key=lambda event: "error" not in event)
    assert (passed["params"], passed["result"]) == ({"text": "final", "times": 1}, "final")
    assert failed["error"].startswith("TypeError: ")


def test_a_call_waits_for_its_approval_while_other_threads_go_on():
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(guard(say), "risky guard")
        [approval] = until(lambda: pending("risky guard"))
        assert list(pool.map(guard(say), "abcdef")) == list("abcdef")
        ask("resolve", id=approval["id"], decision="allow-once")
        assert waiting.result() == "risky guard"
    with pytest.raises(Refused):
        guard(say, approval="nobody")("risky")


async def test_cancelling_a_call_cancels_its_handler(tmp_path):
    marker = tmp_path / "marker"
    task = asyncio.create_task(guard(whisper)(f"stall {marker}"))
    await eventually(marker.exists)
    task.cancel()
    await eventually(lambda: marker.read_text() == "cancelled")


def test_with_no_bus_calls_are_refused_and_the_blocking_client_says_so(machine):
    with pytest.raises(Refused, match="busmw up"):
        guard(say)("hi")
    with pytest.raises(BusError, match="busmw up"):
        connect_blocking()


def test_a_mistyped_option_fails_at_once():
    with pytest.raises(TypeError, match="no option 'nme'"):
        guard(nme="x")


async def test_the_blocking_client_decides_even_inside_an_event_loop():
    with connect_blocking() as bus:
        assert bus.emit("before_tool_call", tool_call("say", text="draft")).result == {"params": {"text": "final"}}
        assert not bus.emit("before_tool_call", tool_call("say", text="forbidden"))
    with pytest.raises(BusError, match="closed"):
        bus.emit("before_tool_call", tool_call("say"))


def test_the_blocking_client_reports_an_approval_or_waits_for_one():
    with connect_blocking() as bus:
        first, second, third = (
            bus.emit("before_tool_call", tool_call("say", text=f"risky blocking {n}"), approval="ask") for n in range(3)
        )
        assert bus.report_approval(first, "allow-once", by="ann").allowed
        assert not bus.report_approval(second, "deny").allowed
        [approval] = until(lambda: pending("risky blocking 2"))
        ask("resolve", id=approval["id"], decision="allow-once")
        assert bus.wait_for_approval(third).allowed


def test_no_record_is_lost_at_exit_or_in_a_forked_child(bus):
    program = """
import multiprocessing, warnings
from bus_middleware import connect_blocking, guard

warnings.filterwarnings("ignore", ".*fork")
bus, tool = connect_blocking(), guard(lambda: 1, name="forked")

def work():
    assert tool() == 1
    assert bus.emit("after_tool_call", {"toolName": "forked"})

work()
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
work()
"""
    python(bus, program)
    assert len(logged("after_tool_call", 6, tool="forked")) == 6


def test_the_pydantic_ai_example_recovers_from_a_refusal(bus, tmp_path):
    printed = python(bus, Path(__file__).parents[3] / "examples/pydantic_ai_agent.py", tmp_path)
    assert "the model is told: files: " in printed
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    [record] = logged("after_tool_call", agent="notes", tool="write_file")
    assert record["event"]["params"].keys() == {"path", "content"}
