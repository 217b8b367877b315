"""A tool's output on its way through `tool_result_persist`, and back into the shape that its host expects.

Most handlers read and rewrite only the text blocks of `message.content`. So each text in the structured part of an
output is shown to them as a block too, and what they make of it is put back in its place.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from bus_middleware.hooks.model import Json

_SHAPE_KEYS = ("type", "mode", "status", "mimeType", "media_type", "base64")
_MAX_SEARCHED = 256


def text_block(text: str) -> "Json":
    return {"type": "text", "text": text}


def joined(content: "list[Any]") -> str:
    return "\n".join(filter(None, map(_text_of, content)))


def _text_of(block: object) -> str | None:
    text = block.get("text") if isinstance(block, dict) else None
    return text if isinstance(text, str) else None


def _map_texts(value: "Any", change: "Callable[[str], str]") -> "Any":
    """Leaves alone the tags and media by which a host tells one shape from another."""
    if isinstance(value, str):
        return change(value) if value else value
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    if isinstance(value, dict) and value.get("type") not in ("image", "audio"):
        return {
            key: item if key in _SHAPE_KEYS and isinstance(item, str) else _map_texts(item, change)
            for key, item in value.items()
        }
    return value


class Output:
    def __init__(self, content: "list[Any]", structured: "Any", *, is_error: bool = False) -> None:
        self.content, self.structured, self.is_error = content, structured, is_error
        self.refused = False
        self._texts: dict[str, str] = {}
        _map_texts(structured, lambda text: self._texts.setdefault(text, text))
        shown = set(map(_text_of, content))
        self._extra = [text for text in self._texts if text not in shown]
        self.blocks = content + [text_block(text) for text in self._extra]
        """All that the handlers were shown or, once they have answered, what they left of it."""

    def event(self, call: "Json") -> "Json":
        names: Json = {key: call[key] for key in ("toolName", "toolCallId") if key in call}
        message: Json = {"role": "toolResult", **names, "content": self.blocks, "isError": self.is_error}
        if isinstance(self.structured, dict | list):
            message["details"] = self.structured
        return names | {"message": message}

    def obey(self, verdict: "Json") -> bool:
        """Takes the verdict's refusal or rewrite. Returns whether there was one."""
        self.refused = verdict["outcome"] != "allow"
        message = {"content": verdict["reason"], "isError": True} if self.refused else verdict["result"].get("message")
        if message is None:
            return False
        new = message.get("content", [])
        new = new if isinstance(new, list) else [text_block(str(new))]
        if len(new) == len(self.blocks) and not self.refused:
            became = {_text_of(old): _text_of(block) or "" for old, block in zip(self.blocks, new, strict=True)}
            self.content = new[: len(self.content)]
        else:
            became = self._salvage(new)
            extra = set(self._extra)
            self.content = [block for block in new if _text_of(block) not in extra]
        structured = message.get("details", self.structured)
        self.structured = _map_texts(structured, lambda text: became.get(text, text))
        self.blocks, self.is_error = new, bool(message.get("isError", self.is_error))
        return True

    def _salvage(self, new: "list[Any]") -> "dict[str | None, str]":
        """With blocks added or dropped, a text stays only if it is still there. The longest lost one holds the rest."""
        kept = set(map(_text_of, new))
        rest = joined([block for block in new if _text_of(block) not in self._texts])
        searched = rest if len(self._texts) <= _MAX_SEARCHED and not self.refused else ""
        lost = [text for text in self._texts if text not in kept and text not in searched]
        became: dict[str | None, str] = dict.fromkeys(lost, "")
        if lost:
            became[max(lost, key=len)] = rest
        return became
