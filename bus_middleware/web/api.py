"""What the endpoints do."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from bus_middleware.errors import UnavailableError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.operations import READ_LOG, Operation
from bus_middleware.protocol.status import sentence
from bus_middleware.service.app import Service
from bus_middleware.service.health.store import store_problem
from bus_middleware.web.request import HttpRequest
from bus_middleware.web.wanted_hooks import WantedHooks

Result = TypeVar("Result")

MAX_WAIT_S = 60


class Api:
    def __init__(self, service: Service, wanted: WantedHooks) -> None:
        self.service = service
        self.stopping: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._wanted = wanted

    def emit(self, request: HttpRequest, body: Json) -> Awaitable[Json]:
        headers = request.headers
        if b"if-match" in headers and headers[b"if-match"] != self._wanted.etag.encode():
            raise HTTPException(412, "the wanted hooks have changed: GET /v1/hooks, then send the event again")
        if body.get("ctx") is None:
            body.pop("ctx", None)
        if (traceparent := headers.get(b"traceparent")) and isinstance(ctx := body.setdefault("ctx", {}), dict):
            ctx.setdefault("traceparent", traceparent.decode("latin-1"))
        assert request.bearer
        return self.service.hosts.decide(request.path_params["hook"], body, request.bearer.name, request.size)

    async def hooks(self, request: HttpRequest, query: Json) -> Response:
        wanted, have = self._wanted, request.headers.get(b"if-none-match", b"").decode("latin-1")
        if query.get("wait") and have == wanted.etag:
            await self._until_stopping(wanted.wait(min(query["wait"], MAX_WAIT_S)))
        headers = {"etag": wanted.etag, "cache-control": "no-store"}
        return Response(None, 304, headers) if have == wanted.etag else JSONResponse(wanted.listing, 200, headers)

    async def operate(self, operation: Operation[Any, Any], request: HttpRequest, body: Json) -> Json:
        if request.bearer and request.bearer.role == "approver":
            body["approverToken"] = request.bearer.token
        answer: Awaitable[Json] = self.service.answerer.run(operation, body | request.path_params)
        return await (self._until_stopping(answer) if operation.long_poll else answer)

    async def decision(self, request: HttpRequest, _: Json) -> Json:
        found = await self.service.answerer.run(READ_LOG, request.path_params | {"limit": 1})
        if not found["records"]:
            raise HTTPException(404, "the log holds no decision with that id")
        return dict(found["records"][0])

    async def metrics(self, *_: object) -> Response:
        from bus_middleware.telemetry.prometheus import CONTENT_TYPE, render

        return Response(await asyncio.to_thread(render, await self.service.read_metrics()), media_type=CONTENT_TYPE)

    async def health(self, *_: object) -> Json:
        return {"ok": True}

    async def readiness(self, *_: object) -> Json:
        """A store fails for all services at once. If that were a 503, a load balancer would let no call be decided."""
        if self.service.link.down_since is not None:
            raise UnavailableError("cut off from the bus")
        if not self._wanted.listing["complete"]:
            raise UnavailableError("the roster is not complete; see `busmw status`")
        if self.service.store.fault:  # its details are for those with a token
            return {"ok": False, "problem": sentence(store_problem("the store is not available"))}
        return {"ok": True}

    async def store_readiness(self, *_: object) -> Json:
        if not (readiness := await self.readiness())["ok"]:
            raise UnavailableError(readiness["problem"])
        return readiness

    async def _until_stopping(self, work: Awaitable[Result]) -> Result:
        """A long poll must not hold up the service's exit."""
        task = asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [task, self.stopping]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise UnavailableError("the service is stopping; ask again")
            return task.result()
        finally:
            task.cancel()
