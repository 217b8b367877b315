"""JSON-RPC lines. What reaches the server must mean to it what it meant to us, so anything ambiguous is turned away."""

import json

from bus_middleware.hooks.model import Json

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603
Id = str | int | float
MAX_BYTES = 128 * 1024 * 1024
SESSION_KEY = "busmw/sessionKey"
"""In a request's `_meta`."""

_ENVELOPE = ("id", "method", "params")
_CALL = ("name", "arguments")


def encode(message: object) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def id_of(message: object, key: str = "id") -> Id | None:
    found = message.get(key) if isinstance(message, dict) else None
    return found if isinstance(found, Id) else None


def object_at(holder: object, *keys: str) -> Json:
    """Empty if there is none."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def method_of(message: Json) -> str:
    """As the most lenient server would read it."""
    return str(message.get("method", "")).strip().lower()


def is_call(message: Json) -> bool:
    return method_of(message) == "tools/call"


def revision_of(request: object) -> str | None:
    """Each request names its revision from 2026-07-28, and none does before that."""
    revision = object_at(request, "params", "_meta").get("io.modelcontextprotocol/protocolVersion")
    return revision if isinstance(revision, str) else None


def fault_in(message: object) -> tuple[int, str] | None:
    if not isinstance(message, dict) or not isinstance(message.get("method", ""), str):
        return INVALID_REQUEST, "a message is an object whose method is a string"
    if _misspells(message, _ENVELOPE):
        return INVALID_REQUEST, "id, method and params are spelled in lower case"
    session = object_at(message, "params", "_meta").get(SESSION_KEY)
    if session is not None and not (session and isinstance(session, str)):
        return INVALID_PARAMS, f"{SESSION_KEY} must be a string that is not empty"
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


def response(request: Json, result: Json) -> Json:
    kind = {"resultType": "complete"} if revision_of(request) else {}
    return {"jsonrpc": "2.0", "id": request.get("id"), "result": result | kind}
