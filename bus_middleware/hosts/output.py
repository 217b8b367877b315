"""A tool's output on its way through `tool_result_persist`, and back into the shape that its host expects.

Most handlers read and rewrite only the text blocks of `message.content`. So each text in the rest of an output is
shown to them as a block too, and what they make of it is put back in its place.
"""

from bus_middleware.hosts.output_texts import Base64Texts, binary_data_in, replaced, texts_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

    from bus_middleware.hooks.model import Json

_MAX_SEARCHED = 256


def text_block(text: str) -> "Json":
    return {"type": "text", "text": text}


def joined(content: "list[Any]") -> str:
    return "\n".join(filter(None, map(_text_of, content)))


def warning_lines(warnings: "list[str]") -> str:
    """To add to the result that the model gets."""
    return "\n".join(f"Warning: {warning}" for warning in dict.fromkeys(warnings))


def _text_of(block: object) -> str | None:
    text = block.get("text") if isinstance(block, dict) else None
    return text if isinstance(text, str) else None


class Output:
    """`extra` is whatever else the host would pass on. `tag_keys` hold words by which the host tells shapes apart."""

    def __init__(
        self,
        content: "list[Any]",
        structured: "Any" = None,
        extra: "Json | None" = None,
        *,
        is_error: bool = False,
        tag_keys: "Collection[str]" = (),
    ) -> None:
        self.content, self.structured, self.extra, self.is_error = content, structured, extra or {}, is_error
        self.refused = False
        self._tag_keys, self._base64 = tag_keys, Base64Texts()
        self._parts = self._base64.decoded([content, structured, self.extra])
        self._texts = dict.fromkeys(texts_in(self._parts, tag_keys))
        shown = set(map(_text_of, content))
        self._appended = [text for text in self._texts if text not in shown]
        self.blocks: list[Any] = self._parts[0] + [text_block(text) for text in self._appended]
        """All that the handlers were shown or, once they have answered, what they left of it."""

    def event(self, call: "Json") -> "Json":
        _, structured, extra = self._parts
        names: Json = {key: call[key] for key in ("toolName", "toolCallId") if key in call}
        message: Json = {"role": "toolResult", **names, "content": self.blocks, "isError": self.is_error}
        if structured is not None and not isinstance(structured, str):
            message["details"] = structured
        if extra:
            message["extra"] = extra
        return names | {"message": message}

    def obey(self, verdict: "Json") -> bool:
        """Takes the verdict's refusal or rewrite. Returns whether there was one."""
        if verdict["outcome"] != "allow":
            self._withhold(verdict["reason"])
        elif (message := verdict["result"].get("message")) is not None:
            self._rewrite(message)
        else:
            return False
        return True

    def _withhold(self, reason: str | None) -> None:
        """Nothing of the output is left: no key, number, tag or image."""
        self.content = self.blocks = [text_block((reason or "").strip() or "refused by the policy")]
        self.structured, self.extra, self.is_error, self.refused = None, {}, True, True

    def _rewrite(self, message: "Json") -> None:
        content, structured, extra = self._parts
        new = message.get("content", [])
        new = new if isinstance(new, list) else [text_block(str(new))]
        if len(new) == len(self.blocks):
            pairs = zip(map(_text_of, self.blocks), map(_text_of, new), strict=True)
            became = {old: text or "" for old, text in pairs if old}
            kept = new[: len(content)]
        else:
            became = self._salvage(new)
            appended = set(self._appended)
            kept = [block for block in new if _text_of(block) not in appended]
        became |= dict.fromkeys(set(binary_data_in(content)) - set(binary_data_in(new)), "")
        structured, extra = message.get("details", structured), message.get("extra", extra)
        rest = replaced([structured, extra if isinstance(extra, dict) else {}], became, self._tag_keys)
        self.structured, self.extra = self._base64.encoded(rest)
        self.content = self._base64.encoded([_with_new_fields(block, became) for block in kept])
        self.blocks, self.is_error = new, bool(message.get("isError", self.is_error))

    def _salvage(self, new: "list[Any]") -> dict[str, str]:
        """With blocks added or dropped, a text stays only if it is still there. The longest lost one holds the rest."""
        kept = set(map(_text_of, new))
        rest = joined([block for block in new if _text_of(block) not in self._texts])
        searched = rest if len(self._texts) <= _MAX_SEARCHED else ""
        became = {text: "" for text in self._texts if text not in kept and text not in searched}
        if lost := [text for text in texts_in(self._parts[1], self._tag_keys, keys=False) if text in became]:
            became[max(lost, key=len)] = rest
        return became


def _with_new_fields(block: object, became: dict[str, str]) -> object:
    """A block's own text is already as the handlers left it. Its other fields follow the blocks appended for them."""
    text = _text_of(block)
    return replaced(block, became) | {"text": text} if text is not None else replaced(block, became)
