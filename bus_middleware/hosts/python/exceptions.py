"""A tool's exception as an output that handlers can read, and a copy of it with what they rewrote."""

import inspect
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.output import joined, text_block
from bus_middleware.hosts.output_texts import replaced, texts_in
from bus_middleware.hosts.python.result_values import ResultCopier, without_cut_inputs

_SHOWN_TYPES = (str, bytes, list, tuple, dict)
_NOT_ITS_OWN = ("obj", "exceptions")
"""What an AttributeError was raised on, and a group's members."""


class RaisedError:
    """An exception with its causes, its contexts and the members of its groups."""

    def __init__(self, error: BaseException) -> None:
        self._errors = [error]
        seen = {id(error)}
        for each in self._errors:
            for linked in (each.__cause__, each.__context__, *_members(each)):
                if linked is not None and id(linked) not in seen:
                    seen.add(id(linked))
                    self._errors.append(linked)
        self._copier = ResultCopier(is_error=True)
        invalid = [each for each in self._errors if isinstance(each, ValidationError)]
        for each in invalid:
            self._copier.note_inputs(each)
        self._described = [_describe(each, self._copier) for each in self._errors]
        # Handlers see the whole inputs in place of the cut ones, which an error that wraps another may quote too.
        uncut = {text: without_cut_inputs(text) for text in texts_in(self._described)} if invalid else {}
        shown = replaced(self._described, uncut)
        for each in shown:
            self._copier.printed(each["text"])
            self._copier.printed(each.get("repr", ""))
        self.output = self._copier.output([text_block(shown[0]["text"])], shown)

    def rewritten(self) -> BaseException:
        """For when `output` has obeyed a rewrite. The originals are left as they are, since others may hold them."""
        first, *others = self.output.structured
        parts = [first | {"text": joined(self.output.content)}, *others]
        parts = self._copier.rewritten(self.output, self._described, parts)
        changes = {id(error): (old, new) for error, old, new in zip(self._errors, self._described, parts, strict=True)}
        copies: dict[int, BaseException] = {}

        def copy_of(error: BaseException) -> BaseException:
            if id(error) not in copies:
                members = [copy_of(member) for member in _members(error)]
                copies[id(error)] = _copy(error, *changes[id(error)], members, self._copier)
            return copies[id(error)]

        for error in self._errors:
            copy = copy_of(error).with_traceback(error.__traceback__)
            copy.__cause__ = None if error.__cause__ is None else copy_of(error.__cause__)
            copy.__context__ = None if error.__context__ is None else copy_of(error.__context__)
            copy.__suppress_context__ = error.__suppress_context__
        return copy_of(self._errors[0])


def _members(error: BaseException) -> tuple[BaseException, ...]:
    return error.exceptions if isinstance(error, BaseExceptionGroup) else ()


def _attributes(error: BaseException) -> dict[str, Any]:
    """With its notes, and slots such as an OSError's `filename`."""
    slots = [
        name for base in type(error).__mro__ for name, each in vars(base).items() if inspect.ismemberdescriptor(each)
    ]
    filled = {name: value for name in slots if (value := getattr(error, name, None)) is not None}
    return {name: value for name, value in filled.items() if name not in _NOT_ITS_OWN} | vars(error)


def _describe(error: BaseException, copier: ResultCopier) -> Json:
    attributes = {name: value for name, value in _attributes(error).items() if isinstance(value, _SHOWN_TYPES)}
    shown = {"text": str(error), "args": [] if _members(error) else copier.copy(error.args)}
    own_repr = {"repr": repr(error)} if inspect.isfunction(type(error).__repr__) else {}
    return shown | own_repr | {"attributes": copier.copy(attributes)}


def _copy(
    error: BaseException, old: Json, new: Json, members: list[BaseException], copier: ResultCopier
) -> BaseException:
    """Of the same class if that can say the new text, or else of a subclass that does, or else of the nearest base."""
    text = new["text"]
    args = tuple(map(copier.restore, error.args, old["args"], new["args"]))
    attributes = _attributes(error)
    for name, shown in old["attributes"].items():
        attributes[name] = copier.restore(attributes[name], shown, new["attributes"].get(name))
    if members:
        args = (attributes.pop("message"), members)

    def built(kind: type[BaseException]) -> BaseException:
        copy = kind.__new__(kind, *args if members else ())
        copy.args = args
        for name, value in attributes.items():
            object.__setattr__(copy, name, value)  # the class may be a frozen dataclass
        return copy

    for kind in type(error).__mro__:
        if issubclass(kind, BaseException):
            with suppress(Exception):
                if "repr" not in old and str(copy := built(kind)) == text:
                    return copy
            with suppress(Exception):
                return built(_saying(kind, text))
    return _saying(Exception, text)(text)


def _saying(kind: type[BaseException], text: str) -> type[BaseException]:
    methods = {"__str__": lambda _: text, "__repr__": lambda _: f"{kind.__name__}({text!r})"}
    return type(kind.__name__, (kind,), methods | {"__module__": kind.__module__})
