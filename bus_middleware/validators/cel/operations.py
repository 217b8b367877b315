"""The functions that a rewritten condition calls, to check the types of operands and to calculate.

The library cannot pass a value of any type to Python, so each operand comes in a list of its own. Each has a name for
messages, which is empty unless the value comes from the event.
"""

import operator
import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from math import fmod, isfinite
from typing import Any, NoReturn

from cel_expr_python import cel

from bus_middleware.errors import WrongTypeError
from bus_middleware.masking import shorten
from bus_middleware.protocol.codec import same

KINDS = {
    "bool": "a boolean",
    "int": "a number",
    "uint": "a number",
    "double": "a number",
    "string": "text",
    "bytes": "bytes",
    "list": "a list",
    "map": "an object",
    "null": "null",
    "timestamp": "a timestamp",
    "duration": "a duration",
    "type": "a type",
}
"""By CEL's types. Values of one kind can be compared."""
BOOLEAN, NUMBER, TEXT, LIST, OBJECT, NULL = (KINDS[name] for name in ("bool", "int", "string", "list", "map", "null"))
ORDERINGS = ("_<_", "_<=_", "_>_", "_>=_")

_PYTHON_TYPES = {bool: "bool", int: "int", float: "double", str: "string", list: "list", dict: "map"}
_PYTHON_TYPES |= {type(None): "null", bytes: "bytes", bytearray: "bytes", datetime: "timestamp", timedelta: "duration"}
_NUMERIC_TEXT = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")


def _kind(value: object) -> str:
    return KINDS[_PYTHON_TYPES.get(type(value), "type")]


def _wrong(name: str, value: object, wanted: Iterable[str]) -> NoReturn:
    kinds = " or ".join(sorted(set(wanted) - {NULL}))
    raise WrongTypeError(f"{shorten(name or 'a value', 200)} is {_kind(value)}; send {kinds}.")


def _refuse(held: list[Any], name: str, wanted: list[str]) -> NoReturn:
    """`held` is empty where the value cannot be passed to Python."""
    if not held:
        raise WrongTypeError(f"{shorten(name or 'a value', 200)} has the wrong type; send {' or '.join(wanted)}.")
    _wrong(name, held[0], wanted)


def _check(function: str, lefts: list[Any], rights: list[Any], names: list[str], expected: list[list[str]]) -> bool:
    """True, unless it raises. `expected` holds the kinds that each side may have, whatever the other is."""
    if not (lefts and rights):  # an optional with no value
        return True
    (left,), (right,), (left_name, right_name) = lefts, rights, names
    if function == "@in":
        if not isinstance(right, list | dict):
            _wrong(right_name, right, [LIST])
        _check_member(left, right, left_name, right_name, expected[0])
    elif function in ("_[_]", "_[?_]"):
        if not isinstance(left, list | dict):
            _wrong(left_name, left, [LIST, OBJECT])
        keys = {NUMBER} if isinstance(left, list) else set(map(_kind, left))
        if keys and _kind(right) not in keys:
            _wrong(right_name, right, keys)
    elif function in ORDERINGS and all(isinstance(v, str) and _NUMERIC_TEXT.fullmatch(v) for v in (left, right)):
        _wrong(left_name, left, [NUMBER])  # as text, "1000" is less than "500"
    elif _kind(left) == _kind(right) or not (_kind(left) in expected[0] or _kind(right) in expected[1]):
        _check_pair(left, right, left_name, right_name)
    return True


def _check_member(value: Any, members: Any, name: str, members_name: str, expected: list[str]) -> None:
    if not isinstance(value, list | dict) and set(map(type, members)) == {type(value)}:
        return
    if any(same(member, value) for member in members):
        return
    for index, member in enumerate(members):
        if _kind(member) == _kind(value) or _kind(value) not in expected:
            where = f"{members_name}[{index}]" if isinstance(members, list) else f"a key of {members_name}"
            _check_pair(value, member, name, members_name and where)


def _check_pair(left: Any, right: Any, left_name: str, right_name: str) -> None:
    """Raises where two values, or parts of them that equality would compare, are of different kinds."""
    if _kind(left) != _kind(right):
        if left_name and right_name:
            first, second = shorten(left_name, 200), shorten(right_name, 200)
            raise WrongTypeError(f"{first} is {_kind(left)} and {second} is {_kind(right)}; send both as one type.")
        value, other = (left, right) if left_name else (right, left)
        if other is not None:  # any value may be tested for null
            _wrong(left_name or right_name, value, [_kind(other)])
    elif isinstance(left, list) and len(left) == len(right):
        for index, pair in enumerate(zip(left, right, strict=True)):
            _check_pair(*pair, left_name and f"{left_name}[{index}]", right_name and f"{right_name}[{index}]")
    elif isinstance(left, dict) and left.keys() == right.keys():
        for key in left:
            _check_pair(left[key], right[key], left_name and f"{left_name}.{key}", right_name and f"{right_name}.{key}")


def _divide(left: float, right: float) -> float:
    return left // right if left % right == 0 else left / right


def _remainder(left: float, right: float) -> float:
    """With the sign of `left`, as in CEL."""
    if isinstance(left, float) or isinstance(right, float):
        return fmod(left, right)
    return left % abs(right) if left >= 0 else -(-left % abs(right))


ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "_+_": operator.add,
    "_-_": operator.sub,
    "_*_": operator.mul,
    "_/_": _divide,
    "_%_": _remainder,
}


def _calculate(function: str, lefts: list[Any], rights: list[Any], names: list[str]) -> Any:
    (left,), (right,) = lefts, rights
    if function == "_+_" and _kind(left) == _kind(right) in (TEXT, LIST):
        return left + right
    for name, value in zip(names, (left, right), strict=True):
        if _kind(value) != NUMBER:
            _wrong(name, value, [NUMBER])
    if function in ("_/_", "_%_") and right == 0:
        raise ZeroDivisionError("division by zero")
    result = ARITHMETIC[function](_whole(left), _whole(right))
    if isinstance(result, int) and not -(2**63) <= result < 2**64:
        if isinstance(left, int) and isinstance(right, int):
            raise OverflowError("integer overflow")
        return float(result)
    return _finite(result)


def _whole(number: float) -> float:
    """JSON cannot tell 7.0 from 7, so both must give the same result."""
    return int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 2**63 else number


def _finite(number: float) -> float:
    """Every ordering of NaN is false, so it would pass any limit."""
    if not isfinite(number):
        raise OverflowError("a number is not finite")
    return number


def declarations() -> list[Any]:
    """No condition can spell these names."""

    def declare(name: str, function: Callable[..., Any], *parameters: Any) -> Any:
        def reporting(*args: Any) -> Any:
            try:
                return function(*args)
            except (WrongTypeError, ArithmeticError) as error:  # only the text of an error passes through the library
                raise ValueError(f"{type(error).__name__}: {error}") from None

        return cel.FunctionDecl(name, [cel.Overload(name, cel.Type.DYN, parameters, impl=reporting)])

    string, values = cel.Type.STRING, cel.Type.LIST
    return [
        declare("@refuse", _refuse, values, string, values),
        declare("@check", _check, string, values, values, values, values),
        declare("@calculate", _calculate, string, values, values, values),
        declare("@finite", _finite, cel.Type.DOUBLE),
    ]
