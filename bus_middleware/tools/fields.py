"""Finding parameters in a call by their dotted paths."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    Entry = Mapping[str, list[str]]
    """A kind of value (`command`, `read`, `url`...), to the dotted paths of the parameters that hold one."""

SPACES = " \t\n\r\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))
"""What hosts trim: JavaScript's and Rust's white space."""

_TYPE_NAMES = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "null"}


class FieldError(ValueError):
    """A parameter cannot be judged. The message starts with its name and says what to send instead."""


def wrong_type(field: str, value: object, wanted: str) -> FieldError:
    return FieldError(f"{field} is {_TYPE_NAMES.get(type(value), 'a number')}; send {wanted}.")


def walk(params: object, dotted: str, name: str = "") -> "Iterable[tuple[str, object]]":
    """The values at a dotted path, each with its own name, such as `records[1].date`.

    `*` is every element of a list or object, `**` is every object at any depth, and digits index a list. An absent
    key gives nothing, and so does a null under a key that ends in `?`. Raises FieldError where the path runs into
    something that has no parts. `name` is that of `params` itself, if it is a part of a call.
    """
    found: Iterable[tuple[str, object]] = [(name, params)]
    for step in dotted.split("."):
        key = step.removesuffix("?")
        found = _objects(found) if key == "**" else _parts(found, key, keep_null=key == step)
    return found


def _objects(found: "Iterable[tuple[str, object]]") -> "Iterator[tuple[str, object]]":
    """A key with spaces around it is also given without them, since OpenClaw trims the keys of a scheduled job."""
    pending = list(found)
    for field, value in pending:
        if isinstance(value, dict):
            yield field, value
            yield from ((field, {key.strip(SPACES): value[key]}) for key in value if key != key.strip(SPACES))
        if isinstance(value, dict | list):
            pending += _parts([(field, value)], "*", keep_null=False)


def _parts(found: "Iterable[tuple[str, object]]", key: str, *, keep_null: bool) -> "Iterator[tuple[str, object]]":
    for field, value in found:
        if isinstance(value, dict):
            for each in value if key == "*" else (key,) if key in value else ():
                if keep_null or value[each] is not None:
                    yield f"{field}.{each}" if field else each, value[each]
        elif isinstance(value, list) and (key == "*" or key.isdecimal()):
            for index in range(len(value)) if key == "*" else range(len(value))[int(key) : int(key) + 1]:
                if keep_null or value[index] is not None:
                    yield f"{field}[{index}]", value[index]
        else:
            raise wrong_type(field, value, "a list" if key == "*" else "an object")


def texts(entry: "Entry", kind: str, params: object) -> "Iterator[tuple[str, str]]":
    """The name and value of each parameter of one kind. Raises FieldError for a value that is not text."""
    for dotted in entry.get(kind, ()):
        for field, value in walk(params, dotted):
            if not isinstance(value, str):
                raise wrong_type(field, value, "text")
            yield field, value


def repaired(text: str) -> str:
    """Without the stray `</arg_value>>` that some models add, and that OpenClaw drops before it acts."""
    trimmed = text.rstrip(">")
    return trimmed.removesuffix("</arg_value") if text.endswith(">>") and trimmed.endswith("</arg_value") else text
