"""What can be told of an operand before any event comes: which field it is, and which kinds of value it can have."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from bus_middleware.validators.cel.operations import ARITHMETIC, KINDS, LIST, OBJECT
from bus_middleware.validators.cel.syntax import Expr, operands

LOOKUPS = ("_[_]", "_[?_]", "_?._")
UNNAMED = "a value"

_WRAPPERS = ("orValue", "value", "or", "dyn", "optional.of", "optional.ofNonZeroValue")
# The checker takes the result of these for its one typed operand's type, whatever the other holds.
_UNCERTAIN = (*LOOKUPS, *_WRAPPERS, *ARITHMETIC, "_?_:_", "first", "last")


@dataclass(frozen=True)
class Operand:
    name: str = UNNAMED
    """Such as `event.params.rows[*].env`. Empty if the condition, and not the event, sets its type."""
    kinds: frozenset[str] = frozenset()
    """Empty if only the event can tell."""
    members: frozenset[str] = frozenset()
    """The kinds of the elements or keys, if the condition spells them all out."""
    optional: bool = False

    @property
    def scalar(self) -> bool:
        return bool(self.kinds) and self.kinds.isdisjoint((LIST, OBJECT))

    def part(self, step: str) -> "Operand":
        return Operand(UNNAMED if self.name in ("", UNNAMED) else self.name + step)

    def element(self) -> "Operand":
        return Operand("", self.members) if self.members else self.part("[*]")


Scope = Mapping[str, Operand]
"""By the names of variables."""


def describe(node: Expr, scope: Scope, types: Mapping[int, str]) -> Operand:
    """`types` are the checker's."""
    if node.ident.name in scope:
        return scope[node.ident.name]
    function, checked = node.call.function, types.get(node.id, "")
    kinds = frozenset([KINDS[checked]] if checked in KINDS else [])
    if node.HasField("list") or node.HasField("map"):
        members = [describe(part, scope, types) for part in node.list.elements or [e.key for e in node.map.entries]]
        values = [describe(entry.value, scope, types) for entry in node.map.entries]
        spelt = frozenset() if any(m.name for m in members) else frozenset().union(*(m.kinds for m in members))
        return Operand(UNNAMED if any(part.name for part in members + values) else "", kinds, spelt)
    if node.HasField("select") and (not node.select.test_only or checked != "bool"):
        found = describe(node.select.operand, scope, types).part(f".{node.select.field}")
    elif function in LOOKUPS:
        key = node.call.args[1].constant.string
        found = describe(node.call.args[0], scope, types).part(f".{key}" if key else "[*]")
    elif function in _WRAPPERS:
        inner = describe(operands(node)[0], scope, types)
        found = inner if len(operands(node)) == 1 else Operand(inner.name or UNNAMED)
    elif function in _UNCERTAIN or node.HasField("loop") or not kinds:
        found = Operand(
            kinds=kinds & {KINDS["timestamp"], KINDS["duration"]} if function in ARITHMETIC else frozenset()
        )
    else:
        found = Operand("", kinds)
    return replace(found, optional=checked == "optional")
