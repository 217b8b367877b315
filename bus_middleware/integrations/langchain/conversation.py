"""The user's prompt and the model's replies, on their way through the bus."""

import json
from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile
from typing import Any, TypeVar

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from bus_middleware.hosts.output import text_block
from bus_middleware.hosts.python.result_values import ReturnedValue
from bus_middleware.integrations.langchain.results import SOURCE

Message = TypeVar("Message", bound=BaseMessage)
CheckText = Callable[[str], Awaitable[str]]


def new_prompts(messages: Sequence[BaseMessage]) -> list[HumanMessage]:
    """What the user has said since the last reply."""
    latest = [*takewhile(lambda each: not isinstance(each, AIMessage | ToolMessage), reversed(messages))][::-1]
    return [each for each in latest if isinstance(each, HumanMessage) and SOURCE not in each.additional_kwargs]


def with_text(message: Message, text: str) -> Message:
    """One text in place of its text blocks. The others stay."""
    if text == message.text:
        return message
    if isinstance(message.content, str):
        return message.model_copy(update={"content": text})
    is_text = [isinstance(block, str) or block.get("type") == "text" for block in message.content]
    blocks = [block for block, dropped in zip(message.content, is_text, strict=True) if not dropped]
    blocks.insert(is_text.index(True) if any(is_text) else 0, text_block(text))
    return message.model_copy(update={"content": blocks})


async def checked_response(response: ModelResponse[Any], check: CheckText) -> ModelResponse[Any]:
    """Text beside a tool call is checked too, since a user may be shown it."""
    structured = response.structured_response
    if structured is not None:
        returned = ReturnedValue(structured)
        texts = [block["text"] for block in returned.output.blocks]
        if (checked := [await check(text) for text in texts]) != texts:
            returned.output.obey({"outcome": "allow", "result": {"message": {"content": [*map(text_block, checked)]}}})
            reply = AIMessage(json.dumps(returned.output.structured, ensure_ascii=False))
            return ModelResponse([reply], returned.rewritten())  # the model's own messages spell out the old one
    messages = [
        with_text(each, await check(str(each.text))) if isinstance(each, AIMessage) and each.text else each
        for each in response.result
    ]
    return ModelResponse(messages, structured)
