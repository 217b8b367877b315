"""Replies on their way to the client. Those to one batch of requests go as one list."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp.messages import Id, encode, id_of


@dataclass
class _ReplyBatch:
    waiting: set[Id] = field(default_factory=set)
    replies: list[Json] = field(default_factory=list)


class Replies:
    def __init__(self, to_client: Callable[[bytes], None]) -> None:
        self._to_client = to_client
        self._batches: dict[Id | None, _ReplyBatch] = {}

    def expect_batch(self, requests: list[Any]) -> None:
        batch = _ReplyBatch()
        for request in requests:
            request_id = id_of(request)
            if request_id is not None and "method" in request and request_id not in self._batches:
                batch.waiting.add(request_id)
                self._batches[request_id] = batch

    def is_in_batch(self, request_id: Id | None) -> bool:
        return request_id in self._batches

    def send(self, reply: Json, line: bytes | None = None) -> None:
        """`line` is the reply as the server spelled it."""
        if self.is_in_batch(request_id := id_of(reply)):
            self._batches[request_id].replies.append(reply)
            self.stop_expecting(request_id)
        else:
            self._to_client(line or encode(reply))

    def stop_expecting(self, request_id: Id | None) -> None:
        if batch := self._batches.pop(request_id, None):
            batch.waiting.discard(request_id)
            if batch.replies and not batch.waiting:
                self._to_client(encode(batch.replies))
