"""Rewrites a condition so that an operand of the wrong type is an error that names its field.

In plain CEL `"true" == true` is false, which would allow a call that its tool then reads as true. The checks stand
where the operands stood, so one in a branch that does not decide the result has no effect.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NoReturn

from bus_middleware.validators.cel import syntax
from bus_middleware.validators.cel.operands import LOOKUPS, UNNAMED, Operand, Scope, describe
from bus_middleware.validators.cel.operations import (
    ARITHMETIC,
    BOOLEAN,
    KINDS,
    LIST,
    NULL,
    NUMBER,
    OBJECT,
    ORDERINGS,
    TEXT,
)
from bus_middleware.validators.cel.syntax import Expr, bind, call, ident, listed, method, text

_EQUALITIES = ("_==_", "_!=_")
_CHAINS = ("_||_", "_&&_")
_TAKES: dict[str, tuple[set[str], ...]] = {
    **dict.fromkeys((*_CHAINS, "!_"), ({BOOLEAN}, {BOOLEAN})),
    **dict.fromkeys(("contains", "startsWith", "endsWith", "matches", "indexOf", "lastIndexOf"), ({TEXT}, {TEXT})),
    **dict.fromkeys(("lowerAscii", "upperAscii", "trim", "split", "replace", "substring", "charAt"), ({TEXT},)),
    "_?_:_": ({BOOLEAN},),
    "-_": ({NUMBER},),
    "join": ({LIST},),
    "size": ({TEXT, LIST, OBJECT, KINDS["bytes"]},),
}
"""The kinds of each function's first operands. CEL fails on any other too, but names no field."""
_TYPE_IDENTS = {name: name for name in KINDS} | {
    "null": "null_type",
    "timestamp": "google.protobuf.Timestamp",
    "duration": "google.protobuf.Duration",
}
_KINDS_BY_IDENT = {spelt: KINDS[name] for name, spelt in _TYPE_IDENTS.items()}

Expected = Mapping[str, set[str]]
"""By field, the kinds that the neighbours of a comparison show the author to have thought of."""


def rewrite(serialized: bytes, kinds: set[str]) -> tuple[bytes, frozenset[str]]:
    """It must come to one of `kinds`. Also returns the keys that it lets be absent, and never compares with null."""
    tree, types = syntax.read(serialized)
    if NUMBER not in kinds and tree.call.function in ARITHMETIC:  # the checker cannot tell what mixed arithmetic gives
        raise ValueError("a condition must be true or false; compare the result with something")
    rewriter = _Rewriter(types)
    scope = {name: Operand(name, frozenset([OBJECT])) for name in ("event", "ctx")}
    whole = describe(tree, scope, types)
    rewriter.visit(tree, scope, {})
    _require(tree, whole, kinds)
    return syntax.write(tree), frozenset(rewriter.may_be_absent - rewriter.tested_for_null)


class _Rewriter:
    def __init__(self, types: Mapping[int, str]) -> None:
        self._types = types
        self.may_be_absent: set[str] = set()
        self.tested_for_null: set[str] = set()

    def visit(self, node: Expr, scope: Scope, expected: Expected, parent: str = "") -> None:
        """Changes the node in place. Its operands are described first, while they are still as written."""
        if node.HasField("loop"):
            self._visit_loop(node.loop, scope)
            return
        function, parts = node.call.function, syntax.children(node)
        described = [describe(part, scope, self._types) for part in parts]
        if function in _CHAINS and function != parent:
            expected = self._expected_in(node, scope)
        self._note_keys(node, described)
        integers = function in ARITHMETIC and self._is_integer(node, scope)
        for part in parts:
            self.visit(part, scope, expected if function in (*_CHAINS, "!_") else {}, function)

        if node.HasField("select"):
            _require(parts[0], described[0], {OBJECT}, unwrap=True)
        elif function in (*_EQUALITIES, *ORDERINGS, "@in"):
            _compare(node, *described, expected={} if function in ORDERINGS else expected)
        elif function in LOOKUPS:
            _look_up(node, *described)
        elif function in ARITHMETIC:
            if not integers:
                _calculate(node, *described)
        elif function == "double":
            node.CopyFrom(call("@finite", node))
        else:
            for part, operand, kinds in zip(parts, described, _TAKES.get(function, ()), strict=False):
                _require(part, operand, kinds)

    def _visit_loop(self, loop: Expr, scope: Scope) -> None:
        """Every macro is a loop. `cel.bind` is one over nothing, whose accumulator is the variable."""
        over, start = (describe(part, scope, self._types) for part in (loop.range, loop.start))
        self.visit(loop.range, scope, {})
        self.visit(loop.start, scope, {})
        _require(loop.range, over, {LIST, OBJECT})
        self.visit(loop.step, {**scope, loop.variable: over.element(), loop.accumulator: start}, {})
        self.visit(loop.result, {**scope, loop.accumulator: start}, {})

    def _is_integer(self, node: Expr, scope: Scope) -> bool:
        """Whether it is one whatever the event holds, such as `size(x) + 1`. CEL's own arithmetic serves for those."""
        if node.call.function in ARITHMETIC:
            return all(self._is_integer(arg, scope) for arg in node.call.args)
        return self._types.get(node.id) == "int" and not describe(node, scope, self._types).name

    def _expected_in(self, chain: Expr, scope: Scope) -> Expected:
        """In `x == true || x == 'true'`, neither a boolean nor text is the wrong type for either comparison."""
        expected = defaultdict[str, set[str]](set)
        for link in _links(chain, chain.call.function):
            if link.call.function in (*_EQUALITIES, *ORDERINGS, "@in"):
                left, right = (describe(arg, scope, self._types) for arg in link.call.args)
                if link.call.function == "@in":
                    expected[left.name] |= right.members
                else:
                    expected[left.name] |= right.kinds
                    expected[right.name] |= left.kinds
        for node in syntax.descendants(chain):
            for test in (arg for arg in node.call.args if arg.call.function == "type"):
                named = (part.ident.name for part in syntax.descendants(node))
                kinds = {_KINDS_BY_IDENT[name] for name in named if name in _KINDS_BY_IDENT}
                expected[describe(test.call.args[0], scope, self._types).name] |= kinds
        return {name: kinds for name, kinds in expected.items() if name not in ("", UNNAMED)}

    def _note_keys(self, node: Expr, described: list[Operand]) -> None:
        function = node.call.function
        if node.select.test_only or (node.HasField("select") and described[0].layers):
            self.may_be_absent.add(node.select.field)
        elif function in LOOKUPS and (function != "_[_]" or described[0].layers):
            self.may_be_absent.add(node.call.args[1].constant.string)
        elif function == "@in" and node.call.args[0].HasField("constant"):
            self.may_be_absent.add(node.call.args[0].constant.string)
        elif function in (*_EQUALITIES, "@in") and any(NULL in each.kinds | each.members for each in described):
            self.tested_for_null.update(each.name.rpartition(".")[2] for each in described)


def _links(node: Expr, function: str) -> Iterator[Expr]:
    """The operands of a run of `||`, or of `&&`, each without its `!`."""
    if node.call.function == function:
        for arg in node.call.args:
            yield from _links(arg, function)
    else:
        yield node.call.args[0] if node.call.function == "!_" else node


def _compare(node: Expr, left: Operand, right: Operand, *, expected: Expected) -> None:
    first, second = node.call.args
    for_left, for_right = (expected.get(side.name, set()) for side in (left, right))
    if not (left.name or right.name):
        return
    if node.call.function == "@in":
        if right.members and right.element().scalar and not left.optional:
            _require(first, left, for_left | right.members)
        else:
            _check(node, left, right, for_left | right.members, ())
    elif right.scalar:
        _require(first, left, right.kinds if right.kinds == {NULL} else for_left | right.kinds, unwrap=right.optional)
    elif left.scalar:
        _require(second, right, left.kinds if left.kinds == {NULL} else for_right | left.kinds, unwrap=left.optional)
    else:
        _check(node, left, right, for_left | right.kinds, for_right | left.kinds)


def _look_up(node: Expr, container: Operand, key: Operand) -> None:
    first, second = node.call.args
    if container.kinds == {LIST}:
        _require(second, key, {NUMBER})
    elif container.members:
        _require(second, key, container.members)
    elif node.call.function == "_?._" or key.kinds == {TEXT}:
        _require(first, container, {OBJECT}, unwrap=True)
    elif key.kinds == {NUMBER} and container.name != UNNAMED:
        _require(first, container, {LIST}, unwrap=True)
    elif node.call.function == "_[?_]" or container.layers:  # a plain lookup of the wrong key fails by itself
        _check(node, container, key, (), ())


def _calculate(node: Expr, left: Operand, right: Operand) -> None:
    first, second = node.call.args
    kinds = left.kinds | right.kinds
    if kinds <= {NUMBER}:
        if left.layers or right.layers:
            _refuse_optional(left if left.layers else right)
        names = listed(text(left.name), text(right.name))
        node.CopyFrom(call("@calculate", text(node.call.function), listed(first), listed(second), names))
    elif kinds in ({TEXT}, {LIST}):
        _require(first, left, kinds)
        _require(second, right, kinds)


def _require(node: Expr, operand: Operand, kinds: Iterable[str], *, unwrap: bool = False) -> None:
    """Makes the node fail unless its value is of one of these kinds. A value that fits costs no call to Python.

    With `unwrap` it may also be an optional that is empty, or holds such a value.
    """
    kinds = sorted(kinds)
    if operand.kinds or kinds == [NULL]:  # any value may be tested for null
        return
    if operand.optional and not unwrap:
        _refuse_optional(operand)
    held = value = ident("@value")
    # The dot gets past a variable that is named `list` or `string`.
    types = listed(*(ident(f".{name}") for name, kind in _KINDS_BY_IDENT.items() if kind in kinds))
    fits = call("@in", call("type", held), types)
    if unwrap and operand.layers:
        value = method(held, "value")
        inner_fits = call("_||_", call("!_", method(held, "hasValue")), call("@in", call("type", value), types))
        is_optional = call("_==_", call("type", held), ident(".optional_type"))
        fits = inner_fits if operand.optional else call("_?_:_", is_optional, inner_fits, fits)
    shown = listed() if operand.hides_optional else listed(value)
    refusal = call("@refuse", shown, text(operand.name), listed(*map(text, kinds)))
    node.CopyFrom(bind("@value", node, call("_?_:_", fits, held, refusal)))


def _refuse_optional(operand: Operand) -> NoReturn:
    raise ValueError(f"{operand.name or UNNAMED} may be or hold an optional; take its value first, with orValue()")


def _check(node: Expr, left: Operand, right: Operand, *expected: Iterable[str]) -> None:
    """Has both operands checked in Python first, where the type of each depends on the other."""
    for operand in (left, right):
        if operand.hides_optional:
            _refuse_optional(operand)
    function, first, second = node.call.function, ident("@left"), ident("@right")
    values = listed(first, optional=left.optional), listed(second, optional=right.optional)
    names = listed(text(left.name), text(right.name))
    kinds = listed(*(listed(*map(text, sorted(side))) for side in expected))
    check = call("@check", text(function), *values, names, kinds)
    checked = call("_?_:_", check, call(function, first, second), first)
    node.CopyFrom(bind("@left", node.call.args[0], bind("@right", node.call.args[1], checked)))
