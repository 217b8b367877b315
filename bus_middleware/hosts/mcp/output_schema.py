"""Makes a redacted result fit its tool's `outputSchema`. The official clients throw away one that does not."""

import json
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NoReturn
from urllib.parse import quote

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp.messages import object_at
from bus_middleware.hosts.output import text_block

Place = tuple[str | int, ...]

_AS_TEXT = "The tool ran, so do not call it again. With parts redacted, its result fits its schema no more. Here it is:"


def is_structured(holder: Json) -> bool:
    result = object_at(holder, "result")
    return "structuredContent" in result or ("result" in result and is_structured(result))


def fitted(holder: Json, original: Json, schema: Json) -> Json:
    """`holder` is a response or a task, and `original` is the same before it was screened."""
    result, before = object_at(holder, "result"), object_at(original, "result")
    if "structuredContent" not in result:
        return holder | {"result": fitted(result, before, schema)} if "result" in result else holder
    if not schema or result["structuredContent"] == before.get("structuredContent"):
        return holder
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(schema, validate_formats=True, retriever=_fetch_nothing)

        def faults(value: Any) -> set[Place]:
            return {tuple(error.instance_path) for error in validator.iter_errors(value)}

        own = faults(before.get("structuredContent"))  # the server's, or ones that only this validator sees
        mended = deepcopy(result["structuredContent"])
        for respell in (_as_uri, _stand_in_uri, _stand_in_address):
            for parent, key in list(_changed_texts(mended, before.get("structuredContent"), faults(mended) - own)):
                parent[key] = respell(parent[key])
        if faults(mended) <= own:
            return holder | {"result": result | {"structuredContent": mended}}
    except (ValueError, jsonschema_rs.ReferencingError):
        return holder
    # Only an error may go without structured content.
    rest = {key: value for key, value in result.items() if key != "structuredContent"}
    text = text_block(f"{_AS_TEXT}\n{json.dumps(result['structuredContent'], ensure_ascii=False)}")
    return holder | {"result": rest | {"content": [text, *rest.get("content", ())], "isError": True}}


def _changed_texts(new: Any, old: Any, places: set[Place], here: Place = ()) -> Iterator[tuple[Any, str | int]]:
    """Those at or under any of the places, each as its container and its key."""
    if not isinstance(new, dict | list) or type(old) is not type(new):
        return
    olds = old if isinstance(old, dict) else dict(enumerate(old))
    for key, item in new.items() if isinstance(new, dict) else enumerate(new):
        place = (*here, key)
        if item == olds.get(key):
            continue
        if not isinstance(item, str):
            yield from _changed_texts(item, olds.get(key), places, place)
        elif any(place[:length] in places for length in range(len(place) + 1)):
            yield new, key


def _as_uri(text: str) -> str:
    return quote(text, safe="%/:?#@!$&'(),*+;=", errors="replace")


def _stand_in_uri(_: str) -> str:
    return "redacted:redacted"


def _stand_in_address(_: str) -> str:
    return "redacted@redacted.invalid"


def _fetch_nothing(uri: str) -> NoReturn:
    """The server wrote the schema, and must not make us read a file or an address."""
    raise ValueError("references are not followed")
