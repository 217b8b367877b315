"""Holds a model's streamed events back until its reply has been checked."""

import asyncio
from collections.abc import Iterator
from typing import Any

from agents import ModelResponse, RawResponsesStreamEvent
from agents.run_internal.run_steps import QueueCompleteSentinel
from openai.types.responses import ResponseOutputMessage, ResponseTextDeltaEvent


class HeldEvents(asyncio.Queue[Any]):
    """Takes the place of a streamed result's queue. The events of a reply that is never released are dropped."""

    def __init__(self) -> None:
        super().__init__()
        self._held: list[Any] | None = None

    def put_nowait(self, item: Any) -> None:
        if self._held is None or isinstance(item, QueueCompleteSentinel):
            super().put_nowait(item)
        else:
            self._held.append(item)

    def hold(self) -> None:
        self._held = []

    def release(self, response: ModelResponse, *, is_changed: bool) -> None:
        held, self._held = self._held or [], None
        for event in held:
            if is_changed and isinstance(event, RawResponsesStreamEvent):
                for data in _rewritten(event.data, response):
                    self.put_nowait(RawResponsesStreamEvent(data))
            else:  # a run item's event holds the very item that was checked
                self.put_nowait(event)


def _rewritten(data: Any, response: ModelResponse) -> Iterator[Any]:
    """Nearly every raw event spells out some of the old text. One delta for each message takes their place."""
    if data.type == "response.created":
        yield data.model_copy(update={"response": data.response.model_copy(update={"output": []})})
    if data.type != "response.completed":
        return
    for index, item in enumerate(response.output):
        if isinstance(item, ResponseOutputMessage) and (text := text_of(item)):
            yield ResponseTextDeltaEvent(
                type="response.output_text.delta",
                delta=text,
                item_id=item.id,
                output_index=index,
                content_index=0,
                logprobs=[],
                sequence_number=data.sequence_number,
            )
    yield data.model_copy(update={"response": data.response.model_copy(update={"output": response.output})})


def text_of(message: ResponseOutputMessage) -> str:
    return "".join(part.text or "" for part in message.content if part.type == "output_text")
