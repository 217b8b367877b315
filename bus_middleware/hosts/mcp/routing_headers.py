"""From 2026-07-28, HTTP headers repeat parts of a request, and a server refuses one whose headers differ from it."""

import json
from base64 import b64encode
from collections.abc import Iterator

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp.endpoint import HEADER_NAME
from bus_middleware.hosts.mcp.messages import object_at, revision_of
from bus_middleware.hosts.mcp.tool_list import ToolList

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")
_NAMED_BY |= dict.fromkeys(("events/poll", "events/stream", "events/subscribe", "events/unsubscribe"), "name")


def routing_headers(request: Json, tools: ToolList) -> dict[str, str]:
    """`request` is as the server gets it, so the headers follow a rewrite."""
    method, params = request.get("method", ""), object_at(request, "params")
    values = {"mcp-protocol-version": revision_of(request), "mcp-method": method}
    if method in _NAMED_BY:
        values["mcp-name"] = params.get(_NAMED_BY[method])
    if method == "tools/call":
        values.update(_marked(tools.schema(params["name"], "inputSchema"), object_at(params, "arguments")))
    return {name: _spelled(value) for name, value in values.items() if isinstance(value, str | int | float)}


def _marked(schema: Json, arguments: Json) -> Iterator[tuple[str, object]]:
    for key, value in arguments.items():
        inner = object_at(schema, "properties", key)
        if isinstance(name := inner.get("x-mcp-header"), str) and HEADER_NAME.fullmatch(name):
            yield f"mcp-param-{name.lower()}", value
        if inner and isinstance(value, dict):
            yield from _marked(inner, value)


def _spelled(value: str | float) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    looks_encoded = text.startswith("=?base64?") and text.endswith("?=")
    if text.isascii() and text.isprintable() and text == text.strip() and not looks_encoded:
        return text
    return f"=?base64?{b64encode(text.encode(errors='replace')).decode()}?="
