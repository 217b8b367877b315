"""The text of a message, which is checked whole although it may come in several parts."""

from google.genai import types


def text_of(parts: list[types.Part], *, thought: bool = False) -> str:
    return "".join(part.text for part in parts if part.text and bool(part.thought) == thought)


def with_text(parts: list[types.Part], text: str, *, thought: bool = False) -> list[types.Part]:
    """`text` goes in place of the first part that had text. Parts of other kinds stay."""
    old = [index for index, part in enumerate(parts) if part.text and bool(part.thought) == thought]
    if not old:
        return [*parts, types.Part(text=text)]
    new = parts[old[0]].model_copy(update={"text": text})
    return [new if index == old[0] else part for index, part in enumerate(parts) if index not in old[1:]]
