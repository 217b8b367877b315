"""The answering side of the service's operations, over NATS or in memory."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from bus_middleware.hooks.model import Json
from bus_middleware.protocol.operations import Operation, Reply, Request
from bus_middleware.protocol.wire import validate
from bus_middleware.transport.link import Link

Part = TypeVar("Part")
Method = Callable[[Part, Request], Awaitable[Reply]]


def answers(
    operation: Operation[Request, Reply],
) -> Callable[[Method[Part, Request, Reply]], Method[Part, Request, Reply]]:
    """Marks the method that answers an operation. It is given a request that has been checked."""

    def mark(method: Method[Part, Request, Reply]) -> Method[Part, Request, Reply]:
        vars(method)["operation"] = operation
        return method

    return mark


class Answerer:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._methods: dict[str, Callable[[Any], Awaitable[Any]]] = {}

    async def offer(self, part: object) -> None:
        """Answers each operation that the part has a method for."""
        for name, function in inspect.getmembers(type(part), inspect.isfunction):
            if operation := vars(function).get("operation"):
                self._methods[operation.name] = getattr(part, name)
                await self._subscribe(operation)

    async def run(self, operation: Operation[Request, Reply], body: Mapping[str, Any]) -> Reply:
        """Checks a request and answers it here, as for one that comes over HTTP."""
        reply: Reply = await self._methods[operation.name](validate(operation.request, body))
        return reply

    async def _subscribe(self, operation: Operation[Any, Any]) -> None:
        async def respond(_: str, body: Json) -> Any:
            return await self.run(operation, body)

        queue = "" if operation.broadcast else "service"
        await self._link.respond(self._link.subjects.service(operation.name), respond, queue)
