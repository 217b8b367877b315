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
from bus_middleware.validators.schema.formats import CHECKED_TYPES, STANDARD, formats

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
_SETS_TYPE = {"type", "enum", "const"}
_SAME_VALUE = {"$ref", "allOf", "anyOf", "oneOf", "if"}
"""Their schemas may say what type the value has."""
_CHECKS = {*_ONLY_IN, *_FOR_TYPE, *_SETS_TYPE, *_SAME_VALUE, "not", "format"}
_NOTES = {
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$defs", "definitions"),
    *("$comment", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType", "nullable", "example", "discriminator", "externalDocs", "xml"),
    *("markdownDescription", "enumDescriptions", "enumNames", "errorMessage", "propertyOrdering"),
}
_DEFINITIONS = ("$defs", "definitions")
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "dependencies", *_DEFINITIONS}
_HOLD_SCHEMAS = {
    *_HOLD_NAMED_SCHEMAS,
    *("additionalProperties", "items", "prefixItems", "additionalItems"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties"),
}


@dataclass(frozen=True)
class Subschema:
    keywords: Json
    path: tuple[str, ...]
    draft: str
    keyword: str = ""
    """The one that leads to it."""
    alone: bool = True
    """Whether it is all that is said of its value there, and not one refinement among others."""
    negated: bool = False
    """Whether a value that fails it may pass the whole schema for that reason, as under `not`."""


def subschemas(root: Json) -> list[Subschema]:
    """Every one, wherever `$ref` leads, starting with the root. One comes once for each way that it is used."""
    found: dict[tuple[int, bool, bool], Subschema] = {}
    top = Subschema(root, (), _draft(root, _ALL[-1]))
    waiting = [top]
    while waiting:
        schema = waiting.pop()
        if found.setdefault((id(schema.keywords), schema.alone, schema.negated), schema) is schema:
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
    held: list[tuple[Any, tuple[str, ...], str]] = []
    for keyword, value in schema.keywords.items():
        path = (*schema.path, keyword)
        if keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            held += [(member, (*path, name), keyword) for name, member in value.items()]
        elif keyword in _HOLD_SCHEMAS and isinstance(value, list):
            held += [(member, (*path, str(index)), keyword) for index, member in enumerate(value)]
        elif keyword in _HOLD_SCHEMAS:
            held.append((value, path, keyword))
    if (steps := _pointer(schema.keywords)) is not None:
        with suppress(LookupError, ValueError, TypeError):  # the library reports one that leads nowhere
            target: Any = top.keywords
            for step in steps:
                target = target[int(step) if isinstance(target, list) else step]
            held.append((target, steps, "$ref"))
    checks = _CHECKS & schema.keywords.keys()
    for member, where, keyword in held:
        if isinstance(member, dict):
            alone = (
                (schema.alone and len(checks) == 1) if keyword == "$ref" else keyword not in ("allOf", *_DEFINITIONS)
            )
            negates = keyword in ("not", "if", "oneOf") or (keyword == "contains" and "maxContains" in checks)
            yield Subschema(member, where, _draft(member, schema.draft), keyword, alone, schema.negated or negates)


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
    # OpenAPI files put other formats on any type, as in `{type: string, format: int64}`.
    wanted = None if keyword == "format" and str(value) not in STANDARD else _type_of(keyword, value)
    declared = keywords.get("type")
    types = declared if isinstance(declared, list) else [declared]
    if wanted and declared and wanted not in types and not (wanted == "number" and "integer" in types):
        return f"{keyword} is ignored, since it is for the type {wanted} and not {' or '.join(map(str, types))}"
    return None


def _known_formats() -> frozenset[str]:
    return STANDARD.union(formats(jsonschema_rs.Draft202012))


def _type_of(keyword: str, value: object) -> str | None:
    """The one type of value that the keyword checks, if there is one."""
    return CHECKED_TYPES.get(str(value)) if keyword == "format" else _FOR_TYPE.get(keyword)


def add_implied_types(schemas: list[Subschema]) -> None:
    """`{maximum: 100}` would pass "5000", which is no number. It becomes `{maximum: 100, type: [number, null]}`."""
    if any(map(_hides_references, schemas)):
        return  # any part may then be used under a `not`, where a narrower type would let more through
    negated = {id(schema.keywords) for schema in schemas if schema.negated}
    typed = [schema for schema in schemas if schema.alone and id(schema.keywords) not in negated]
    # All are worked out before any is added, so that none is taken for a type that the author wrote.
    for schema, types in [(schema, _implied_types(schema, schemas[0])) for schema in typed]:
        if types:
            schema.keywords["type"] = [*sorted(types), "null"]


def _implied_types(schema: Subschema, top: Subschema) -> set[str]:
    """Those that its keywords check, and those of its branches. None if any of them names a type."""
    parts, seen = [schema], {id(schema.keywords)}
    for part in parts:
        if not _SETS_TYPE.isdisjoint(part.keywords):
            return set()
        for branch in _inside(part, top):
            if branch.keyword in _SAME_VALUE and id(branch.keywords) not in seen:
                seen.add(id(branch.keywords))
                parts.append(branch)
    return {kind for part in parts for keyword, value in part.keywords.items() if (kind := _type_of(keyword, value))}


def _hides_references(schema: Subschema) -> bool:
    """Whether it has a reference that is no plain pointer, or an id from which pointers start anew."""
    keywords = schema.keywords.keys()
    if schema.path and keywords & {"$id", "id"}:
        return True
    return bool(keywords & {"$ref", "$dynamicRef", "$recursiveRef"}) and _pointer(schema.keywords) is None


def added_formats(schemas: list[Subschema]) -> dict[str, Any]:
    """The checks that the oldest draft in use lacks."""
    return formats(_DRAFTS[min((schema.draft for schema in schemas), key=_ALL.index)])
