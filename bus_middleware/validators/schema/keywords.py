"""JSON Schema ignores whatever it cannot apply, so a slip lets calls through. This finds such slips at load."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from bus_middleware.errors import did_you_mean
from bus_middleware.hooks.model import Json
from bus_middleware.validators.schema.formats import STANDARD, formats

_DRAFTS = {
    "draft-04": jsonschema_rs.Draft4,
    "draft-06": jsonschema_rs.Draft6,
    "draft-07": jsonschema_rs.Draft7,
    "draft/2019-09": jsonschema_rs.Draft201909,
    "draft/2020-12": jsonschema_rs.Draft202012,
}
_ALL = tuple(_DRAFTS)
_ONLY_IN = {
    **dict.fromkeys(("const", "contains", "propertyNames"), _ALL[1:]),
    **dict.fromkeys(("if", "then", "else"), _ALL[2:]),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), _ALL[3:]),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), _ALL[3:]),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), _ALL[4:]),
    "$recursiveRef": _ALL[3:4],
    "additionalItems": _ALL[:4],
}
_FOR_TYPE = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), "number"),
    **dict.fromkeys(("minLength", "maxLength", "pattern"), "string"),
    **dict.fromkeys(("items", "prefixItems", "additionalItems", "unevaluatedItems", "uniqueItems"), "array"),
    **dict.fromkeys(("minItems", "maxItems", "contains", "minContains", "maxContains"), "array"),
    **dict.fromkeys(("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"), "object"),
    **dict.fromkeys(("required", "propertyNames", "minProperties", "maxProperties"), "object"),
    **dict.fromkeys(("dependencies", "dependentRequired", "dependentSchemas"), "object"),
}
_NEEDS = {
    "if": ("then", "else"),
    **dict.fromkeys(("then", "else"), ("if",)),
    **dict.fromkeys(("minContains", "maxContains"), ("contains",)),
}
_SETS_TYPE = {"type", "enum", "const", "$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "if"}
_CHECKS = {*_ONLY_IN, *_FOR_TYPE, *_SETS_TYPE, "not", "format"}
_NOTES = {
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$defs", "definitions"),
    *("$comment", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType", "nullable", "example", "discriminator", "externalDocs", "xml"),
    *("markdownDescription", "enumDescriptions", "enumNames", "errorMessage", "propertyOrdering"),
}
_DEFINITIONS = ("$defs", "definitions")
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "dependencies", *_DEFINITIONS}
_HOLD_PARTS = {"properties", "patternProperties", "additionalProperties", "items", "prefixItems", "additionalItems"}
_HOLD_SCHEMAS = {
    *_HOLD_NAMED_SCHEMAS,
    *_HOLD_PARTS,
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties"),
}


@dataclass(frozen=True)
class Subschema:
    keywords: Json
    path: tuple[str, ...]
    draft: str
    alone: bool
    """Whether it is all that is said of its value, and not one branch or refinement among others."""


def subschemas(root: Json) -> list[Subschema]:
    """Every one, wherever `$ref` leads. One that is used both alone and otherwise comes twice."""
    found: dict[tuple[int, bool], Subschema] = {}
    top = Subschema(root, (), _draft(root, _ALL[-1]), alone=True)
    waiting = [top]
    while waiting:
        schema = waiting.pop()
        if found.setdefault((id(schema.keywords), schema.alone), schema) is schema:
            waiting += _inside(schema, top)
    return list(found.values())


def _draft(keywords: Json, outer: str) -> str:
    if "$schema" not in keywords:
        return outer
    named = re.fullmatch(r"https?://json-schema\.org/(?:(.*)/)?schema#?", str(keywords["$schema"]))
    if not named or (named[1] and named[1] not in _DRAFTS):
        raise ValueError(f"$schema names no known draft; remove it, or name one of {', '.join(_DRAFTS)}")
    return named[1] or _ALL[-1]


def _inside(schema: Subschema, top: Subschema) -> Iterator[Subschema]:
    held: list[tuple[Any, tuple[str, ...], bool]] = []
    for keyword, value in schema.keywords.items():
        path = (*schema.path, keyword)
        alone = keyword in _DEFINITIONS or (schema.alone and keyword in _HOLD_PARTS)
        if keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            held += [(member, (*path, name), alone) for name, member in value.items()]
        elif keyword in _HOLD_SCHEMAS and isinstance(value, list):
            held += [(member, (*path, str(index)), alone) for index, member in enumerate(value)]
        elif keyword in _HOLD_SCHEMAS:
            held.append((value, path, alone))
    if (steps := _pointer(schema.keywords)) is not None:
        with suppress(LookupError, ValueError, TypeError):  # the library reports one that leads nowhere
            target: Any = top.keywords
            for step in steps:
                target = target[int(step) if isinstance(target, list) else step]
            held.append((target, steps, schema.alone and _CHECKS & schema.keywords.keys() == {"$ref"}))
    for member, where, alone in held:
        if isinstance(member, dict):
            yield Subschema(member, where, _draft(member, schema.draft), alone)


def _pointer(keywords: Json) -> tuple[str, ...] | None:
    reference = keywords.get("$ref")
    if not (isinstance(reference, str) and re.match("#(/|$)", reference)):
        return None
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in unquote(reference).split("/")[1:])


def refuse_ignored(schemas: list[Subschema]) -> None:
    """Raises ValueError for the first keyword that would have no effect."""
    paths = {schema.path[:end] for schema in schemas for end in range(len(schema.path) + 1)}
    for schema in schemas:
        for keyword in schema.keywords:
            # A key such as OpenAPI's `components` is no keyword, but holds what a `$ref` names.
            holder = keyword not in _CHECKS and (*schema.path, keyword) in paths
            if not (holder or keyword in _NOTES or keyword.startswith("x-")) and (fault := _fault(schema, keyword)):
                raise ValueError(f"{'.'.join(schema.path)}: {fault}".removeprefix(": "))


def _fault(schema: Subschema, keyword: str) -> str | None:
    keywords, value = schema.keywords, schema.keywords[keyword]
    if keyword not in _CHECKS:
        hint = did_you_mean(keyword, _CHECKS | _NOTES)
        return f"{keyword} is not a keyword{hint}; a field goes under properties, and a note's name starts with x-"
    if schema.draft not in (drafts := _ONLY_IN.get(keyword, _ALL)):
        return f"{keyword} is ignored under {schema.draft}; remove it, or name {drafts[-1]} in $schema"
    if "$ref" in keywords and keyword != "$ref" and schema.draft in _ALL[:3]:
        return f"{keyword} is ignored beside $ref under {schema.draft}; put the two in an allOf"
    if keyword in _NEEDS and keywords.keys().isdisjoint(_NEEDS[keyword]):
        return f"{keyword} is ignored without {' or '.join(_NEEDS[keyword])}"
    if keyword == "additionalItems" and value is not True and not isinstance(keywords.get("items"), list):
        return "additionalItems is ignored unless items is a list"
    if keyword == "required" and isinstance(value, bool):
        return "required is a list of names, beside properties: write required: [NAME] one level up"
    if keyword == "properties" and isinstance(value, dict) and value.get("additionalProperties") is False:
        return "additionalProperties is read as a field's name; move it out of properties"
    if keyword == "format" and isinstance(value, str) and value not in (known := _known_formats()):
        return f"{value!r} is not a known format{did_you_mean(value, known)}; correct it, or use pattern"
    wanted, declared = _type_of(keyword, value), keywords.get("type")
    types = declared if isinstance(declared, list) else [declared]
    if wanted and declared and wanted not in types and not (wanted == "number" and "integer" in types):
        return f"{keyword} is ignored, since it is for the type {wanted} and not {' or '.join(map(str, types))}"
    return None


def _known_formats() -> frozenset[str]:
    return STANDARD.union(formats(jsonschema_rs.Draft202012))


def _type_of(keyword: str, value: object) -> str | None:
    """The one type of value that the keyword checks, if there is one."""
    return "string" if keyword == "format" and str(value) in STANDARD else _FOR_TYPE.get(keyword)


def add_implied_types(schemas: list[Subschema]) -> None:
    """`{maximum: 100}` would pass "5000", which is no number. It becomes `{maximum: 100, type: [number, null]}`."""
    if any(map(_hides_references, schemas)):
        return  # any part may then be used under a `not`, where a narrower type would let more through
    shared = {id(schema.keywords) for schema in schemas if not schema.alone}
    for keywords in (schema.keywords for schema in schemas):
        types = {kind for keyword, value in keywords.items() if (kind := _type_of(keyword, value))}
        if types and id(keywords) not in shared and _SETS_TYPE.isdisjoint(keywords):
            keywords["type"] = [*sorted(types), "null"]


def _hides_references(schema: Subschema) -> bool:
    """Whether it has a reference that is no plain pointer, or an id from which pointers start anew."""
    keywords = schema.keywords.keys()
    if schema.path and keywords & {"$id", "id"}:
        return True
    return bool(keywords & {"$ref", "$dynamicRef", "$recursiveRef"}) and _pointer(schema.keywords) is None


def added_formats(schemas: list[Subschema]) -> dict[str, Any]:
    """The checks that the oldest draft in use lacks."""
    return formats(_DRAFTS[min((schema.draft for schema in schemas), key=_ALL.index)])
