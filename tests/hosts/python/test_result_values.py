"""A redacted result keeps its type, and so does each record in it."""

import json
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel, Field

from bus_middleware.hosts.python.result_values import ReturnedValue

SECRET = "swordfish"
HANDLE = object()


class Message(BaseModel, extra="allow"):
    body: Any = Field(alias="Body")


class Code(BaseModel):
    text: str = Field(pattern="^[a-z]+$")


@dataclass(frozen=True)
class Update:
    value: Any


@dataclass
class Derived:
    text: str
    tagged: str = field(init=False)

    def __post_init__(self):
        self.tagged, self.loud = f"<{self.text}>", self.text.upper()


class Pair(NamedTuple):
    left: Any
    right: Any


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return isinstance(other, Slotted) and self.value == other.value


def redacted(value, change=lambda message: message):
    returned = ReturnedValue(value)
    shown = json.dumps(returned.output.event({})["message"])
    message = change(json.loads(shown.replace(SECRET, "***")))
    returned.output.obey({"outcome": "allow", "result": {"message": message}})
    return returned.rewritten()


@pytest.mark.parametrize(
    "make",
    [
        lambda text: Update({"messages": [Message(Body=text)], "day": date(2020, 1, 2), "handle": HANDLE}),
        lambda text: Message(Body=Update(Path(text)), more=Update(text)),
        lambda text: [Pair(Update(text), b"\xff"), (Update(text), {text}), deque([Update(text)])],
        lambda text: OrderedDict({1: Update(text), f"by {text}": Update(2)}),
        lambda text: Update([Slotted(Message(Body=text))]),
    ],
    ids=["dataclass", "model", "collections", "keys", "slots"],
)
def test_nested_records_keep_their_types(make):
    assert redacted(make(SECRET)) == make("***")


def test_what_a_record_derives_from_a_field_is_derived_again():
    assert vars(redacted([Derived(SECRET)])[0]) == {"text": "***", "tagged": "<***>", "loud": "***"}


def test_only_the_part_whose_type_rejects_the_new_value_becomes_json():
    assert redacted(Update([Code(text=SECRET), Code(text="ok")])) == Update([{"text": "***"}, Code(text="ok")])


def test_the_items_that_a_handler_leaves_keep_their_types():
    def drop_first(message):
        return message | {"details": message["details"][1:]}

    assert redacted([Update(1), Update(2)], drop_first) == [Update(2)]
