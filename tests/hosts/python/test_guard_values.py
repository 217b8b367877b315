"""Handlers judge what a guarded function really takes and gives."""

import inspect
import io
import json
import os
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from subprocess import CalledProcessError, CompletedProcess
from types import SimpleNamespace
from typing import Annotated
from uuid import uuid4

import pydantic
import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, Field, PlainSerializer, SecretStr, TypeAdapter, create_model

from bus_middleware import Refused, guard
from bus_middleware.hosts.python.arguments import Arguments
from tests.hosts.python.test_guard_results import caught, everything_in, failing
from tests.policy.support import GITHUB_TOKEN as KEY
from tests.support import Machine

POLICY = """
validators:
  keys: {use: secrets}
  tested: {use: sequence, with: {first: run_tests, then: deploy}}
"""


@pytest.fixture(scope="module")
def screening_bus(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("screening")) as machine:
        machine.up(POLICY)
        yield machine


@pytest.fixture
def checks(bus, monkeypatch):
    bus.use(monkeypatch)


@pytest.fixture
def policy(screening_bus, monkeypatch):
    screening_bus.use(monkeypatch)


def rewritten(request):
    """What is sent for it, and what the function gets once a handler has replaced a word."""
    arguments = Arguments(inspect.signature(rewritten).bind(request), {}, ())
    arguments.rewrite(json.loads(json.dumps(arguments.params).replace("draft", "final")))
    return arguments.params["request"], arguments.bound.arguments["request"]


def model(annotation=str, **options):
    return create_model("Request", text=(annotation, Field(**options)))


@dataclass
class Aliased:
    text: Annotated[str, Field(alias="Text")]


@pydantic.dataclasses.dataclass
class Validated:
    text: str = Field(alias="Text", exclude=True)


class Terse(BaseModel, extra="allow"):
    text: str

    @pydantic.model_serializer
    def nothing(self):
        return {}


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        (model(serialization_alias="Text"), {"text": "draft"}),
        (model(exclude=True), {"text": "draft"}),
        (model(Annotated[str, PlainSerializer(len)]), {"text": "draft"}),
        (model(alias="in", serialization_alias="out"), {"in": "draft"}),
        (model(validation_alias=AliasChoices(AliasPath("a", 0), "b", "c")), {"b": "draft"}),
        (model(validation_alias=AliasPath("a", "b")), {"a": {"b": "draft"}}),
        (Terse, {"text": "draft", "more": 1}),
        (Aliased, {"Text": "draft"}),
        (Validated, {"Text": "draft"}),
    ],
)
def test_a_field_is_sent_as_the_model_gave_it_and_its_rewrite_comes_back(kind, sent):
    shown, request = rewritten(TypeAdapter(kind).validate_python(sent))
    assert (shown, type(request), request.text) == (sent, kind, "final")


class Location(os.PathLike):
    def __fspath__(self):
        return "/srv/private/key"


def test_any_path_like_is_judged_by_its_path(checks):
    with pytest.raises(Refused, match="files: "):
        guard(lambda path: None, name="read_file")(Location())


@pytest.mark.parametrize(
    "hold",
    [
        io.StringIO,
        lambda text: io.BytesIO(text.encode()),
        lambda text: iter([text]),
        lambda text: deque([model(exclude=True)(text=text)]),
        lambda text: model(Iterable[str])(text=[text]),
    ],
)
def test_a_key_is_found_in_whatever_holds_it_and_the_holder_stays_unread(policy, hold):
    send = guard(lambda body: len(list(getattr(body, "text", body))), name="send")
    assert send(hold("hello")) == 1
    with pytest.raises(Refused, match="keys: "):
        send(hold(KEY))


@pytest.mark.parametrize("value", [SecretStr("a"), model(SecretStr)(text="a"), map(str, "a"), [(c for c in "a")]])
def test_an_argument_that_cannot_be_checked_is_refused_unless_it_is_skipped_or_a_default(checks, value):
    with pytest.raises(Refused, match="cannot be checked"):
        guard(lambda body: 1)(value)
    assert guard(lambda body: 1, skip=["body"])(value) == guard(lambda body=value: 1)() == 1


def test_a_default_secret_survives_a_rewrite():
    kind = create_model("Request", text=str, key=(SecretStr, SecretStr("own")))
    shown, request = rewritten(kind(text="draft"))
    assert (shown, request.text, request.key.get_secret_value()) == ({"text": "draft"}, "final", "own")


@dataclass
class Printing:
    number: int = 1

    def __str__(self):
        return KEY


class Labelled(dict):
    def __repr__(self):
        return KEY


@pytest.mark.parametrize(
    "result",
    [
        model(exclude=True)(text=KEY),
        model(exclude=True, default=KEY)(),
        [model(Annotated[str, PlainSerializer(len)])(text=KEY)],
        model(Printing)(text=Printing()),
        Printing(),
        Labelled(a=1),
        {1: KEY, "1": "x"},
        {("a\0" + KEY,): 1},
        CompletedProcess([], 0, stdout=b"a\0" + KEY.encode()),
        [SimpleNamespace(text=f"é\0{KEY}".encode())],
        caught(TypeAdapter(int).validate_python, f"token is {KEY} and so on"),
    ],
    ids=lambda result: type(result).__name__,
)
def test_no_part_of_a_result_goes_unscreened(policy, result):
    screened = guard(lambda: result)()
    assert KEY[:12] not in f"{screened} {screened!r} {getattr(screened, 'text', '')}"


def test_screening_does_not_expose_an_excluded_field_or_follow_it_in_a_circle(policy):
    row = create_model("Row", text=str, note=(str, Field(exclude=True)), owner=(object, Field(None, exclude=True)))
    rows = [row(text=KEY, note="internal")]
    rows[0].owner = rows
    assert [list(each) for each in guard(lambda: rows)()] == [["text"]]
    rows[0].text = "fine"
    assert guard(lambda: rows)() is rows


def wrapped(error):
    outer = RuntimeError(f"bad input: {error}", error)
    outer.__cause__ = error
    return outer


@pytest.mark.parametrize(
    "error",
    [
        caught(TypeAdapter(int).validate_python, f"token is {KEY} and so on and so on"),
        wrapped(caught(TypeAdapter(int).validate_python, f"token is {KEY} and so on and so on")),
        KeyError(f"a\0{KEY}"),
        CalledProcessError(1, ["login", f"a\0{KEY}"]),
        ValueError(Printing()),
    ],
    ids=lambda error: type(error).__name__,
)
def test_no_piece_of_a_key_is_left_in_an_exception(policy, error):
    raised = caught(failing(error))
    assert not isinstance(raised, Refused) and KEY[:12] not in everything_in(raised)


def may_deploy(run_tests, read=lambda result: result):
    ctx = {"sessionKey": uuid4().hex}
    read(guard(run_tests, name="run_tests", ctx=ctx)())
    return guard(lambda: True, name="deploy", ctx=ctx, on_refusal=lambda _: False)()


@pytest.mark.parametrize(
    ("result", "succeeded"),
    [
        *((each, True) for each in (None, True, "ok", {"status": "PASSED"}, CompletedProcess([], 0))),
        *((each, False) for each in (False, {"returncode": 1}, {"status": "FAILED"}, ValueError("failed"))),
        (CompletedProcess([], 1, stdout=KEY), False),
        ([CompletedProcess([], 1), CompletedProcess([], 0)], False),
    ],
)
def test_only_a_clear_success_opens_a_sequence(policy, result, succeeded):
    assert may_deploy(lambda: result) == succeeded


@pytest.mark.parametrize(
    ("items", "succeeded"),
    [
        ([{"status": "running"}, {"status": "passed"}], True),
        ([{"status": "running"}], False),
        ([{"status": "failed", "exitCode": 1}, "finished"], False),
    ],
)
def test_a_generators_items_tell_whether_it_succeeded(policy, items, succeeded):
    assert may_deploy(lambda: iter(items), list) == succeeded


def test_a_generator_that_is_closed_early_has_not_succeeded(policy):
    assert not may_deploy(lambda: iter(["one passed", "two failed"]), lambda items: (next(items), items.close()))


@pytest.mark.parametrize(
    ("digits", "sent"),
    [
        ("12.50", 12.5),
        ("100.00", 100),
        ("1e30", 1e30),
        ("0.1234567890123456789", "0.1234567890123456789"),
    ],
)
def test_a_decimal_goes_as_a_number_unless_that_would_round_it(digits, sent):
    given, kept = rewritten(create_model("Refund", amount=Decimal, state=str)(amount=digits, state="draft"))
    assert (given["amount"], type(given["amount"])) == (sent, type(sent))
    assert (kept.amount, kept.state) == (Decimal(digits), "final")
