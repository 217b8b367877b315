"""JSON-RPC lines. What reaches the server must mean to it what it meant to us, so anything ambiguous is turned away."""

import json

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.output import text_block

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603
Id = str | int | float

_ENVELOPE = ("id", "method", "params")
_CALL = ("name", "arguments")


def encode(message: object) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def id_of(message: object, key: str = "id") -> Id | None:
    found = message.get(key) if isinstance(message, dict) else None
    return found if isinstance(found, Id) else None


def is_call(message: Json) -> bool:
    return bool(message.get("method", "").strip().lower() == "tools/call")


def fault_in(message: object) -> tuple[int, str] | None:
    if not isinstance(message, dict) or not isinstance(message.get("method", ""), str):
        return INVALID_REQUEST, "a message is an object whose method is a string"
    if _misspells(message, _ENVELOPE):
        return INVALID_REQUEST, "id, method and params are spelled in lower case"
    if not is_call(message):
        return None
    params = message.get("params")
    if not isinstance(params, dict) or not isinstance(params.get("name"), str) or _misspells(params, _CALL):
        return INVALID_PARAMS, "params needs a name, and may have arguments"
    if not isinstance(params.get("arguments"), dict | None):
        return INVALID_PARAMS, "arguments must be an object"
    return None


def _misspells(message: Json, keys: tuple[str, ...]) -> bool:
    """Go's decoder, for one, matches keys in any letter case."""
    return any(key not in keys and key.casefold() in keys for key in message)


def error(request_id: Id | None, code: int, text: str) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": f"busmw: {text}"}}


def refusal(request: Json, reason: str) -> Json:
    """A tool's error and not the protocol's, so that the model reads it."""
    result: Json = {"content": [text_block(reason)], "isError": True}
    meta = request["params"].get("_meta")
    if isinstance(meta, dict) and "io.modelcontextprotocol/protocolVersion" in meta:
        result["resultType"] = "complete"  # required from 2026-07-28, which puts the version in every request
    return {"jsonrpc": "2.0", "id": request.get("id"), "result": result}
