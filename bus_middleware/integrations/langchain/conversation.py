"""The user's prompt and the model's replies, on their way through the bus."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from itertools import takewhile
from typing import Any, TypeVar

from langchain.agents.middleware import ModelResponse
from langchain.agents.structured_output import StructuredOutputError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from bus_middleware.hosts.output import text_block
from bus_middleware.hosts.python.checked_call import Refused
from bus_middleware.hosts.python.result_values import ReturnedValue, unescaped, without_cut_inputs
from bus_middleware.integrations.agent_guard import DOES_NOT_FIT
from bus_middleware.integrations.langchain.results import SOURCE

Message = TypeVar("Message", bound=BaseMessage)
CheckText = Callable[[str], Awaitable[str]]

_THOUGHTS = ("reasoning", "reasoning_content", "thinking", "refusal")
"""What the providers call the blocks in which a model writes beside its answer."""
_THOUGHT_FIELDS = (*_THOUGHTS, "summary", "content", "text")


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
    check, structured = _once(check), response.structured_response
    if structured is not None:
        returned = ReturnedValue(structured)
        for number in _numbers_in(returned.output.structured):
            if number not in await check(number):
                raise Refused(DOES_NOT_FIT)
        texts = [block["text"] for block in returned.output.blocks]
        if (checked := [await check(text) for text in texts]) != texts:
            returned.output.obey({"outcome": "allow", "result": {"message": {"content": [*map(text_block, checked)]}}})
            if type(new := returned.rewritten()) is not type(structured):
                raise Refused(DOES_NOT_FIT)
            reply = AIMessage(json.dumps(returned.output.structured, ensure_ascii=False))
            return ModelResponse([reply], new)  # the model's own messages spell out the old one
    answers = {each.tool_call_id for each in response.result if isinstance(each, ToolMessage)}
    messages = [await _checked_message(each, answers, check) for each in response.result]
    return ModelResponse(messages, structured)


async def check_invalid_answer(error: StructuredOutputError, check: CheckText) -> None:
    """Raises `Refused` unless the error, which holds the answer, may go on as it is."""
    reply = error.ai_message
    if await _checked_message(reply, {call["id"] for call in reply.tool_calls}, check) != reply:
        raise Refused(DOES_NOT_FIT)


async def _checked_message(message: BaseMessage, answers: Collection[str | None], check: CheckText) -> BaseMessage:
    """`answers` are the ids of the calls that stand for a structured answer. LangChain's reply to one quotes it."""
    if isinstance(message, ToolMessage):
        text = unescaped(without_cut_inputs(message.text))
        return with_text(message, await check(text))
    if not isinstance(message, AIMessage):
        return message
    if message.text:
        message = with_text(message, await check(str(message.text)))
    calls = [
        {**call, "args": await _checked_json(call["args"], check)} if call["id"] in answers else call
        for call in message.tool_calls
    ]
    if calls != message.tool_calls:  # the provider's own fields spell out the old arguments
        return AIMessage(str(message.text), tool_calls=calls, id=message.id, name=message.name)
    content = message.content
    if isinstance(content, list):
        content = [await _checked_thought(each, check) if _is_thought(each) else each for each in content]
    extras = await _checked_thought(message.additional_kwargs, check)
    return message.model_copy(update={"content": content, "additional_kwargs": extras})


def _is_thought(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in _THOUGHTS


async def _checked_thought(value: Any, check: CheckText) -> Any:
    """Leaves ids and signatures alone."""
    if isinstance(value, dict):
        return value | {key: await _checked_thought(value[key], check) for key in _THOUGHT_FIELDS if key in value}
    if isinstance(value, list):
        return [await _checked_thought(each, check) for each in value]
    return await check(value) if value and isinstance(value, str) else value


async def _checked_json(value: Any, check: CheckText) -> Any:
    if isinstance(value, dict):
        return {await check(key): await _checked_json(each, check) for key, each in value.items()}
    if isinstance(value, list):
        return [await _checked_json(each, check) for each in value]
    if type(value) in (int, float):
        return value if str(value) in (shown := await check(str(value))) else shown
    return await check(value) if value and isinstance(value, str) else value


def _numbers_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _numbers_in(each)
    elif type(value) in (int, float):
        yield str(value)


def _once(check: CheckText) -> CheckText:
    """A structured answer is in a response several times."""
    shown: dict[str, str] = {}

    async def cached(text: str) -> str:
        if text not in shown:
            shown[text] = await check(text)
        return shown[text]

    return cached
