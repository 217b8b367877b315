"""`schema`: a call's params fit a JSON Schema."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NoReturn, Self

import jsonschema_rs
from jsonschema_rs import ValidationError, ValidationErrorKind
from pydantic import Field, model_validator

from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Json
from bus_middleware.masking import shorten
from bus_middleware.protocol.codec import pack
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.documents import read_document
from bus_middleware.validators.schema.keywords import add_implied_types, added_formats, refuse_ignored, subschemas
from bus_middleware.validators.units import Text
from bus_middleware.worker.context import Context

MAX_NAMED = 5  # faults in one refusal
MAX_LISTED_BYTES = 16_384  # larger params get their first fault only: the library builds all faults to give any

_VALUE = "the value"  # stands for it in messages, since it may be huge or secret


class Schema(Validator):
    inline: Json | Text | None = Field(None, alias="schema", description="The schema, or the path of its file.")
    path: Text | None = Field(None, alias="file", description="The path of a JSON or YAML file.")

    @model_validator(mode="after")
    def _has_one_schema(self) -> Self:
        if (self.inline is None) == (self.path is None):
            raise ValueError("give either schema or file")
        return self

    @property
    def file(self) -> str | None:
        return self.inline if isinstance(self.inline, str) else self.path

    def handler(self, site: Site) -> Check:
        try:
            validator = _compile(read_document(site.file(self.file)) if self.file else self.inline)
        except ValueError as error:
            raise ValueError(f"{self.file or 'schema'}: {error}") from None

        async def check(event: ToolCall, ctx: Context) -> Json | None:
            if validator.is_valid(event.params):
                return None
            faults = dict.fromkeys(map(_describe, _errors(validator, event.params)))
            return {"block": True, "blockReason": f"{site.name}: {'; '.join(faults)}. Correct the call and retry."}

        return check


def _errors(validator: Any, params: Json) -> Iterator[ValidationError]:
    if len(pack(params)) <= MAX_LISTED_BYTES:
        yield from islice(validator.iter_errors(params), MAX_NAMED)
        return
    try:
        validator.validate(params)
    except ValidationError as first:
        yield first


def _compile(schema: Any) -> Any:
    if not (isinstance(schema, dict) and schema):
        raise ValueError("checks nothing; write a JSON Schema such as {required: [path]}")
    schema = json.loads(json.dumps(schema))  # a copy, in which YAML's aliases no longer share their parts
    parts = subschemas(schema)
    refuse_ignored(parts)
    add_implied_types(parts)
    try:
        return jsonschema_rs.validator_for(
            schema,
            retriever=_fetch_nothing,
            pattern_options=jsonschema_rs.RegexOptions(),  # linear time, unlike the default engine
            validate_formats=True,
            ignore_unknown_formats=False,
            formats=added_formats(parts),
            mask=_VALUE,
        )
    except ValidationError as error:
        message = error.message.replace("ValueError: ", "")
        if '"regex"' in message:
            message += " (patterns run in linear time: no look-around or back-references)"
        raise ValueError(f"{'.'.join(map(str, error.instance_path))}: {message}".removeprefix(": ")) from None


def _fetch_nothing(uri: str) -> NoReturn:
    raise ValueError("no $ref is fetched; copy that schema into $defs")


def _describe(error: ValidationError) -> str:
    kind, field = error.kind, _field(error.instance_path)
    if isinstance(kind, ValidationErrorKind.Required):
        return f"{_field([*error.instance_path, kind.property])} is required{_sent(error.instance)}"
    if isinstance(kind, ValidationErrorKind.AnyOf | ValidationErrorKind.OneOfNotValid):
        choices = " or ".join(f"({_describe(errors[0])})" for errors in kind.context[:MAX_NAMED] if errors)
        return f"{field} fits none of its forms: {shorten(choices, 600)}"
    if isinstance(kind, ValidationErrorKind.Enum):
        return f"{field} must be one of {shorten(str(kind.options), 400)}"
    message = shorten(error.message, 400)
    return field + message.removeprefix(_VALUE) if message.startswith(_VALUE) else f"{field}: {message}"


def _sent(given: Any) -> str:
    """The keys beside a missing one, since it is often there under another name."""
    keys = list(islice(given, 20))
    return f" (sent: {shorten(', '.join(keys), 200)})" if keys else ""


def _field(path: Sequence[str | int]) -> str:
    name = "".join(f"[{step}]" if isinstance(step, int) else f".{shorten(step, 100)}" for step in path)
    return name.removeprefix(".") or "params"
