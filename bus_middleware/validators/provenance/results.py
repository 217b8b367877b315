"""The values that a tool's result vouches for, whichever host wrapped it.

A text inside the data is never parsed in its turn: an outsider may have written one that looks like a record.
"""

import json
import re
from itertools import islice
from typing import Any

from bus_middleware.hooks.model import Json
from bus_middleware.tools.names import is_of_a_server
from bus_middleware.tools.outcomes import reports_failure
from bus_middleware.validators.provenance.fields import Fields, Under
from bus_middleware.validators.provenance.spelling import normal

MAX_LEAVES = 100_000
MAX_JSON = 4 * 1024 * 1024
"""Characters of text that are parsed."""
MAX_VALUE = 2_048

_MCP_RESULT = {"content", "structuredContent", "isError", "_meta"}
_GEMINI_WRAPPER = re.compile(r"<untrusted_context[^>]*+>\n(.*)\n</untrusted_context>", re.DOTALL)


def values_in_result(tool: str, message: Json, vouching: Fields) -> list[str]:
    """Whole values, never their words, in their normal spelling. A failure often repeats what the model sent."""
    data = None if message.get("isError") else _data(tool, message)
    if isinstance(data, dict) and _is_an_error(data):
        return []
    return [
        normal(leaf.text)
        for leaf in islice(vouching.leaves(data), MAX_LEAVES)
        if leaf.under == Under.FIELD and 0 < len(leaf.text) <= MAX_VALUE
        if not (leaf.is_key and leaf.text.isidentifier())
    ]


def _is_an_error(data: Json) -> bool:
    """A record's own status, such as `pending` or `cancelled`, says nothing of the call."""
    status = data.get("status")
    if isinstance(status, str) and re.search("(?i)error|fail|invalid|not.?found", status):
        return True
    return (type(status) is int and 400 <= status < 600) or reports_failure(data | {"status": None})


def _data(tool: str, message: Json) -> Any:
    """Hosts append each text of `details` and `extra` to `content`, so it is read only if there are no details."""
    details: Any = message.get("details")
    content = message.get("content")
    if is_of_a_server(tool):  # a coding agent's details are the server's whole result, or its blocks
        if isinstance(details, list) and all(map(_is_block, details)):
            details, content = None, details
        elif isinstance(details, dict) and "content" in details and details.keys() <= _MCP_RESULT:
            if details.get("isError"):
                return None
            details, content = details.get("structuredContent"), details["content"]
        elif isinstance(details, dict) and "mcpServer" in details:  # OpenClaw
            details = details.get("structuredContent")
    if isinstance(details, dict) and details.keys() == {"result"} and isinstance(details["result"], str):
        return _parsed(details["result"])  # how MCP's Python SDK wraps a text
    if details not in (None, {}):
        return details
    if not isinstance(content, list):
        return _parsed(content) if isinstance(content, str) else None
    return _records(content[:1] if message.get("extra") or not all(map(_is_text, content)) else content)


def _records(blocks: list[Any]) -> Any:
    """The first block's data; or, where a list came as a block for each record, all of them."""
    texts = [block["text"] for block in blocks[:MAX_LEAVES] if _is_text(block)]
    first, *rest = [*map(_parsed, texts if sum(map(len, texts)) <= MAX_JSON else texts[:1])] or [None]
    alike = isinstance(first, dict) and all(isinstance(each, dict) and each.keys() == first.keys() for each in rest)
    return [first, *rest] if rest and alike else first


def _is_text(block: object) -> bool:
    return isinstance(block, dict) and isinstance(block.get("text"), str) and block.keys() <= {"type", "text"}


def _is_block(block: object) -> bool:
    return _is_text(block) or (isinstance(block, dict) and block.get("type") in ("image", "audio", "resource"))


def _parsed(text: str) -> Any:
    """Text that is not JSON is one value."""
    if len(text) > MAX_JSON:
        return None
    text = wrapped[1] if (wrapped := _GEMINI_WRAPPER.fullmatch(text)) else text
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[", '"')) else text
    except (ValueError, RecursionError):
        return None
