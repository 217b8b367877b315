"""What a tool gives, as JSON, with the texts in it that the JSON leaves out or spells with escapes."""

import dataclasses
import inspect
import os
import re
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ValidationError

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.output import Output, joined, text_block
from bus_middleware.hosts.output_texts import replaced, texts_in
from bus_middleware.hosts.python.values import (
    COLLECTIONS,
    DEFERRED,
    SCALARS,
    Copier,
    fields_of,
    is_record,
    rebuilt,
    slot_fields,
)

_ESCAPE = re.compile(r"""(?:\\x[0-9a-f]{2})+|\\u[0-9a-f]{4}|\\U00(?:0[0-9a-f]|10)[0-9a-f]{4}|\\[nrt\\'"]""")
_CUT_INPUT = re.compile(r"(?<=input_value=).{1,25}\.\.\..{1,25}(?=, input_type=)", re.DOTALL)
_COPIED = (BaseModel, Mapping, Enum, str, bytes, int, float, os.PathLike, *COLLECTIONS)
_PLAIN_MODULES = ("builtins", "collections", "enum", "langgraph", "pathlib", "pydantic")
"""Their classes print only what they hold."""


def unescaped(text: str) -> str:
    """With the characters that `repr` wrote as escapes."""
    return _ESCAPE.sub(_unescape, text)


def _unescape(escape: re.Match[str]) -> str:
    text = escape[0].encode().decode("unicode_escape")
    try:
        return text.encode("latin-1").decode()  # the repr of bytes spells out each byte of UTF-8
    except UnicodeError:
        return "\ufffd" if "\ud800" <= text[0] <= "\udfff" else text


def without_cut_inputs(text: str) -> str:
    """Pydantic's errors quote the two ends of a long input, which may be pieces of a secret that no handler knows."""
    return _CUT_INPUT.sub("...", text) if "input_value=" in text else text


class ResultCopier(Copier):
    """For one result or exception: `copy` its parts, make its `output` and, after a rewrite, `restore` them."""

    def __init__(self, *, is_error: bool = False) -> None:
        self._is_error = is_error
        self._hidden: dict[str, None] = {}
        """Texts that a caller can get from the value, and that its copy may lack."""
        self._escaped: dict[str, str] = {}
        """The real text of each that has escapes."""
        self._seen: dict[int, object] = {}
        self._shown: list[str] = []
        self._changed: set[str] = set()
        self._left: set[str] = set()

    def output(self, content: list[Json], structured: Any, held: Json | None = None) -> Output:
        """`held` is what a host's own result holds beside those, and is in the output's `extra` under that name."""
        plain = set(texts_in([structured, held])) if self._hidden else set()
        hidden = [text for text in self._hidden if text not in plain]
        self._shown = list(dict.fromkeys([*hidden, *self._escaped, *self._escaped.values()]))
        extra = {name: part for name, part in (("texts", self._shown), ("held", held)) if part}
        return Output(content, structured, extra, is_error=self._is_error)

    def rewritten(self, output: Output, old: Any, new: Any) -> Any:
        """`new`, with the real text as the handlers left it in place of each text whose escapes hid something."""
        became = dict(zip(self._shown, output.extra.get("texts", ()), strict=True))
        self._left = {*became.values(), *texts_in(new)}
        self._changed = {*became, *texts_in(old)} - self._left
        real = {became[text]: became[real] for text, real in self._escaped.items() if became[real] != real}
        return replaced(new, {text: real for text, real in real.items() if unescaped(text) != real})

    def restore(self, original: object, old: object, new: object) -> object:
        """In the original's type, unless that brings back a text which the handlers changed or have not seen."""
        if new == old and self._is_screened(original):
            return original
        value = rebuilt(original, old, new, self._restore_part)
        return value if self._is_screened(value) else new

    def _restore_part(self, original: object, old: object, new: object) -> object:
        """A serializer may have put something else in the part's place."""
        return self.restore(original, old, new) if ResultCopier(is_error=True).copy(original) == old else new

    def _is_screened(self, value: object) -> bool:
        again = ResultCopier(is_error=self._is_error)
        texts = {*texts_in(again.copy(value))}
        unseen = [text for text in again._hidden if text not in texts and text not in self._left]
        return not (unseen or self._changed & {*texts, *again._escaped.values()})

    def printed(self, text: str) -> str:
        """Notes a text that Python made with `str` or `repr`."""
        if "\\" in text and (real := unescaped(text)) != text:
            self._escaped[text] = real
        return text

    def note_inputs(self, error: ValidationError) -> None:
        self._note([each["input"] for each in error.errors(include_url=False)])

    def copy(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        if _prints_itself(value.__class__):
            self._note_printed(value)
        return super().copy(value)

    def key(self, key: object) -> str:
        return self.printed(super().key(key))

    def record(self, value: Any) -> Any:
        if isinstance(value, BaseModel):
            self._note(value)
        return super().record(value)

    def other(self, value: object) -> Any:
        kind: type = type(value)
        if slots := slot_fields(kind):
            return self.copy({name: getattr(value, name) for name in slots})
        return super().other(value)

    def describe(self, value: object) -> str:
        """A framework may give the model either the `str` or the `repr` of an object that is not JSON."""
        if isinstance(value, DEFERRED):
            if self._is_error:
                return repr(value)
            kind = type(value).__name__
            raise BusError(f"it holds a {kind} that cannot be checked; return that alone, or its values")
        text = "\n".join(dict.fromkeys([str(value), repr(value)]))
        if isinstance(value, ValidationError):
            self.note_inputs(value)
            text = without_cut_inputs(text)
        return self.printed(text)

    def _note(self, value: Any) -> None:
        """Notes every text in it, past any serializer. A field that is never serialized may lead back to its owner."""
        if type(value) in SCALARS or isinstance(value, str | bytes | bytearray):
            if isinstance(text := self.copy(value), str) and text:
                self._hidden[text] = None
            return
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if is_record(value):
            parts = [*fields_of(value).values(), getattr(value, "__pydantic_extra__", None)]
        elif isinstance(value, Mapping):
            parts = [*value, *value.values()]
        elif isinstance(value, COLLECTIONS):
            parts = list(value)
        else:
            parts = [repr(value) if isinstance(value, DEFERRED) else self.copy(value)]
        if _prints_itself(value.__class__):
            self._note_printed(value)
        for part in parts:
            self._note(part)

    def _note_printed(self, value: object) -> None:
        self._hidden |= dict.fromkeys(self.printed(text) for text in (str(value), repr(value)) if text)


class ReturnedValue:
    """A result as an output that handlers can read, and as they rewrote it."""

    def __init__(self, value: object) -> None:
        self._value, self._copier = value, ResultCopier()
        self._copy = self._copier.copy(value)
        self._is_text = isinstance(value, str)
        self.output = self._copier.output(*(([text_block(self._copy)], None) if self._is_text else ([], self._copy)))

    def rewritten(self) -> object:
        """For when `output` has obeyed a rewrite."""
        if self._is_text:
            return joined(self.output.content)
        new = self._copier.rewritten(self.output, self._copy, self.output.structured)
        return self._copier.restore(self._value, self._copy, new)


@lru_cache(maxsize=1024)
def _prints_itself(kind: type) -> bool:
    """Whether it is copied by what it holds, but has a `str` or `repr` of its own that may show something else."""
    if not (slot_fields(kind) or issubclass(kind, _COPIED) or dataclasses.is_dataclass(kind)):
        return False
    methods = (inspect.unwrap(getattr(kind, name, repr)) for name in ("__str__", "__repr__", "__repr_args__"))
    return any(
        inspect.isfunction(method)
        and (method.__module__ or "").partition(".")[0] not in _PLAIN_MODULES
        and "__create_fn__" not in method.__code__.co_qualname  # the repr that `dataclass` writes
        for method in methods
    )
