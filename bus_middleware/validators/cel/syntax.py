"""A compiled expression as a tree of protobuf messages, which can be changed and loaded again.

The library ships no classes for them. These are the fields that we use, numbered as in the CEL specification's
syntax.proto and checked.proto. Protobuf keeps the others as they are.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory

Expr = Any

_MESSAGES = {
    "CheckedExpr": {"types": (3, "TypeEntry[]"), "expr": (4, "Expr")},
    "ParsedExpr": {"expr": (2, "Expr")},
    "TypeEntry": {"id": (1, "int64"), "type": (2, "Type")},
    "Type": {
        "null": (2, "int32"),
        "primitive": (3, "int32"),
        "well_known": (5, "int32"),
        "list": (6, "bytes"),
        "map": (7, "bytes"),
        "type": (11, "bytes"),
        "optional": (14, "bytes"),
    },
    "Expr": {
        "id": (2, "int64"),
        "constant": (3, "Constant"),
        "ident": (4, "Ident"),
        "select": (5, "Select"),
        "call": (6, "Call"),
        "list": (7, "List"),
        "map": (8, "Map"),
        "loop": (9, "Loop"),
    },
    "Constant": {"bool": (2, "bool"), "string": (6, "string")},
    "Ident": {"name": (1, "string")},
    "Select": {"operand": (1, "Expr"), "field": (2, "string"), "test_only": (3, "bool")},
    "Call": {"target": (1, "Expr"), "function": (2, "string"), "args": (3, "Expr[]")},
    "List": {"elements": (1, "Expr[]"), "optional_indices": (2, "int32[]")},
    "Map": {"entries": (2, "Entry[]")},
    "Entry": {"key": (3, "Expr"), "value": (4, "Expr"), "optional": (5, "bool")},
    "Loop": {
        "variable": (1, "string"),
        "range": (2, "Expr"),
        "accumulator": (3, "string"),
        "start": (4, "Expr"),
        "condition": (5, "Expr"),
        "step": (6, "Expr"),
        "result": (7, "Expr"),
    },
}
_TYPE_NAMES = {
    "primitive": {1: "bool", 2: "int", 3: "uint", 4: "double", 5: "string", 6: "bytes"},
    "well_known": {2: "timestamp", 3: "duration"},
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="syntax.proto", package="cel.expr")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, declared) in fields.items():
            held = declared.removesuffix("[]")
            typed = {"type_name": held} if held in _MESSAGES else {"type": f"TYPE_{held.upper()}"}
            label = "LABEL_OPTIONAL" if held == declared else "LABEL_REPEATED"
            message.field.add(name=field, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"cel.expr.{name}")) for name in _MESSAGES}


_CLASSES = _classes()


def read(serialized: bytes) -> tuple[Expr, dict[int, str]]:
    """The tree of a checked expression, and the type that the checker gave each node that has one, by id."""
    checked = _CLASSES["CheckedExpr"].FromString(any_pb2.Any.FromString(serialized).value)
    types = {
        entry.id: _TYPE_NAMES[field.name].get(value, "") if field.name in _TYPE_NAMES else field.name
        for entry in checked.types
        for field, value in entry.type.ListFields()
    }
    return checked.expr, types


def write(tree: Expr) -> bytes:
    packed = any_pb2.Any()
    packed.Pack(_CLASSES["ParsedExpr"](expr=tree))
    return bytes(packed.SerializeToString())


def operands(node: Expr) -> list[Expr]:
    """Of a call: its target, if it has one, and its arguments."""
    return [node.call.target, *node.call.args] if node.call.HasField("target") else list(node.call.args)


def children(node: Expr) -> list[Expr]:
    if node.HasField("select"):
        return [node.select.operand]
    if node.HasField("loop"):
        return [node.loop.range, node.loop.start, node.loop.condition, node.loop.step, node.loop.result]
    entries = [part for entry in node.map.entries for part in (entry.key, entry.value)]
    return [*operands(node), *node.list.elements, *entries]


def descendants(node: Expr) -> Iterator[Expr]:
    yield node
    for child in children(node):
        yield from descendants(child)


def call(function: str, *args: Expr) -> Expr:
    return _CLASSES["Expr"](call={"function": function, "args": args})


def ident(name: str) -> Expr:
    return _CLASSES["Expr"](ident={"name": name})


def text(value: str) -> Expr:
    return _CLASSES["Expr"](constant={"string": value})


def listed(*elements: Expr, optional: bool = False) -> Expr:
    """With `optional`, it is `[?element]`, which is empty if the element has no value."""
    return _CLASSES["Expr"](list={"elements": elements, "optional_indices": [0] if optional else []})


def method(target: Expr, function: str) -> Expr:
    return _CLASSES["Expr"](call={"target": target, "function": function})


def bind(name: str, value: Expr, result: Expr) -> Expr:
    """What `cel.bind(name, value, result)` expands to."""
    loop = {"variable": "#unused", "range": listed(), "condition": {"constant": {"bool": False}}, "step": ident(name)}
    return _CLASSES["Expr"](loop=loop | {"accumulator": name, "start": value, "result": result})
