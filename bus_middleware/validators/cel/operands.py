"""What can be told of an operand before any event comes: which field it is, and which kinds of value it can have."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from bus_middleware.validators.cel.operations import ARITHMETIC, KINDS, LIST, OBJECT
from bus_middleware.validators.cel.syntax import Expr, children, operands

LOOKUPS = ("_[_]", "_[?_]", "_?._")
UNNAMED = "a value"

_WRAPPERS = ("orValue", "value", "or", "dyn", "optional.of", "optional.ofNonZeroValue")
# The checker takes the result of these for its one typed operand's type, whatever the other holds.
_UNCERTAIN = (*LOOKUPS, *_WRAPPERS, *ARITHMETIC, "_?_:_", "first", "last")
_GIVE_OPTIONAL = ("optional.of", "optional.ofNonZeroValue", "optional.none", "first", "last")


@dataclass(frozen=True)
class Operand:
    name: str = UNNAMED
    """Such as `event.params.rows[*].env`. Empty if the condition, and not the event, sets its type."""
    kinds: frozenset[str] = frozenset()
    """Empty if only the event can tell."""
    members: frozenset[str] = frozenset()
    """The kinds of the elements or keys, if the condition spells them all out."""
    optional: bool = False
    """Whether it is sure to be an optional."""
    layers: int = 0
    """The most optionals that can lie one inside another in it, counting itself."""

    @property
    def hides_optional(self) -> bool:
        """Whether it may be or hold an optional even after it is unwrapped. Passing one to Python ends the process."""
        return self.layers > int(self.optional)

    @property
    def scalar(self) -> bool:
        return bool(self.kinds) and self.kinds.isdisjoint((LIST, OBJECT))

    def part(self, step: str) -> "Operand":
        return Operand(UNNAMED if self.name in ("", UNNAMED) else self.name + step)

    def element(self) -> "Operand":
        return replace(Operand("", self.members) if self.members else self.part("[*]"), layers=self.layers)


Scope = Mapping[str, Operand]
"""By the names of variables."""


def describe(node: Expr, scope: Scope, types: Mapping[int, str]) -> Operand:
    """`types` are the checker's."""
    found = _optionals(node, scope)
    return replace(_name_and_kinds(node, scope, types), optional=found.optional, layers=found.layers)


def _name_and_kinds(node: Expr, scope: Scope, types: Mapping[int, str]) -> Operand:
    if node.ident.name in scope:
        return scope[node.ident.name]
    function, checked = node.call.function, types.get(node.id, "")
    kinds = frozenset([KINDS[checked]] if checked in KINDS else [])
    if node.HasField("list") or node.HasField("map"):
        members = [
            _name_and_kinds(part, scope, types) for part in node.list.elements or [e.key for e in node.map.entries]
        ]
        values = [_name_and_kinds(entry.value, scope, types) for entry in node.map.entries]
        spelt = frozenset() if any(m.name for m in members) else frozenset().union(*(m.kinds for m in members))
        return Operand(UNNAMED if any(part.name for part in members + values) else "", kinds, spelt)
    if node.HasField("select") and (not node.select.test_only or checked != "bool"):
        found = _name_and_kinds(node.select.operand, scope, types).part(f".{node.select.field}")
    elif function in LOOKUPS:
        key = node.call.args[1].constant.string
        found = _name_and_kinds(node.call.args[0], scope, types).part(f".{key}" if key else "[*]")
    elif function in _WRAPPERS:
        inner = _name_and_kinds(operands(node)[0], scope, types)
        found = inner if len(operands(node)) == 1 else Operand(inner.name or UNNAMED)
    elif function in _UNCERTAIN or node.HasField("loop") or not kinds:
        found = Operand(
            kinds=kinds & {KINDS["timestamp"], KINDS["duration"]} if function in ARITHMETIC else frozenset()
        )
    else:
        found = Operand("", kinds)
    return found


def _optionals(node: Expr, scope: Scope) -> Operand:
    """Sets only `optional` and `layers`. The checker cannot tell them: to it `x[?'a']` is of any type if `x` is."""
    if node.ident.name in scope:
        return scope[node.ident.name]
    if node.HasField("loop"):
        return _optionals_of_loop(node.loop, scope)
    function, parts = node.call.function, [_optionals(part, scope) for part in children(node)]
    layers = [part.layers for part in parts]
    if node.HasField("select") or function == "_[_]":
        return Operand() if node.select.test_only else parts[0]
    if function in LOOKUPS:
        return parts[0] if parts[0].optional else Operand(optional=True, layers=layers[0] + 1)
    if function in _GIVE_OPTIONAL:
        return Operand(optional=True, layers=max(layers, default=0) + 1)
    if function in ("dyn", "or", "_?_:_", "_+_"):
        choices = parts[-2:]
        return Operand(optional=all(part.optional for part in choices), layers=max(part.layers for part in choices))
    if function in ("value", "orValue"):
        unwrapped = [0]
    elif node.HasField("list"):
        unwrapped = list(node.list.optional_indices)
    elif node.HasField("map"):
        unwrapped = [2 * index + 1 for index, entry in enumerate(node.map.entries) if entry.optional]
    else:
        return Operand()
    return Operand(layers=max([0, *(count - (index in unwrapped) for index, count in enumerate(layers))]))


def _optionals_of_loop(loop: Expr, scope: Scope) -> Operand:
    over, start = _optionals(loop.range, scope), _optionals(loop.start, scope)
    step = _optionals(loop.step, {**scope, loop.variable: over.element(), loop.accumulator: start})
    return _optionals(loop.result, {**scope, loop.accumulator: step if step.layers > start.layers else start})
