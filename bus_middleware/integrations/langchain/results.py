"""What a LangChain tool gives, on its way through `tool_result_persist`."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolCall, ToolMessage, convert_to_messages
from langgraph.types import Command, Send

from bus_middleware.hosts.output import joined, text_block
from bus_middleware.hosts.python.result_values import ResultCopier

SOURCE = "lc_source"
"""LangChain's mark on a human message that no person wrote."""


class ReturnedMessage:
    """A tool message as an output that handlers can read. Its id, name and status are not theirs to change."""

    def __init__(self, message: ToolMessage) -> None:
        self._message, self._copier = message, ResultCopier(is_error=message.status == "error")
        rest = {name: getattr(message, name) for name in ("artifact", "additional_kwargs", "response_metadata")}
        self._rest = {name: value for name, value in rest.items() if value is not None and not _is_empty(value)}
        self._details = details_of(message)
        self._copy = self._copier.copy(self._rest)
        if self._details is None:
            self.output = self._copier.output(self._copier.copy(_blocks(message)), None, self._copy)
        else:
            self.output = self._copier.output([], self._details, self._copy)

    def rewritten(self) -> ToolMessage:
        """For when `output` has obeyed a rewrite."""
        output = self.output
        new = self._copier.rewritten(output, self._copy, output.extra.get("held", {}))
        rest: Any = self._copier.restore(self._rest, self._copy, new)
        content: str | list[Any] = output.content
        if self._details is not None:
            content = json.dumps(output.structured, ensure_ascii=False)
        elif isinstance(self._message.content, str):
            content = joined(output.content)
        kept = {name: rest.get(name, None if name == "artifact" else {}) for name in self._rest}
        status = "error" if output.is_error else "success"
        return self._message.model_copy(update={"content": content, "status": status, **kept})


def _is_empty(value: object) -> bool:
    return isinstance(value, dict) and not value


def details_of(message: ToolMessage) -> Any:
    """The dict or list that LangChain wrote as the message's text. None if reading it as one would lose anything."""
    text = message.content
    if isinstance(text, str) and text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            if json.dumps(details := json.loads(text), ensure_ascii=False) == text:
                return details
    return None


def _blocks(message: BaseMessage) -> list[Any]:
    parts = [message.content] if isinstance(message.content, str) else message.content
    return [text_block(part) if isinstance(part, str) else part for part in parts]


def error_message(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")


def has_same_shape(old: object, new: object) -> bool:
    """Whether LangGraph can still take a rewritten result for what it was."""
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(has_same_shape, old, new))
    return type(old) is type(new)


def annotated(part: Any, call_id: str | None, warnings: str | None) -> Any:
    """A result with the warnings in the call's own message, and any human message marked as the tool's."""
    inner = partial(annotated, call_id=call_id, warnings=warnings)
    if type(part) in (list, tuple):
        return type(part)(map(inner, part))
    if type(part) is dict:
        return {key: _as_messages(held, inner) if key == "messages" else inner(held) for key, held in part.items()}
    if isinstance(part, Command):
        return replace(part, update=inner(part.update), goto=inner(part.goto))
    if isinstance(part, Send):
        return Send(part.node, inner(part.arg), timeout=part.timeout)
    if isinstance(part, HumanMessage):
        return part.model_copy(update={"additional_kwargs": {SOURCE: "tool"} | part.additional_kwargs})
    if warnings and isinstance(part, ToolMessage) and part.tool_call_id == call_id:
        old = part.content
        content = f"{old}\n\n{warnings}" if isinstance(old, str) else [*old, text_block(warnings)]
        return part.model_copy(update={"content": content})
    return part


def _as_messages(held: Any, change: Callable[[Any], Any]) -> Any:
    """A message may be written as a text, a pair or a dict. It stays so unless it is changed."""
    if isinstance(held, list):
        return [_as_messages(each, change) for each in held]
    try:
        [message] = convert_to_messages([held])
    except (ValueError, TypeError, NotImplementedError, KeyError):
        return change(held)
    return held if (changed := change(message)) is message else changed
