"""How `busmw approvals` reaches the service: as the operator, or over HTTP with an approver's own token."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast
from urllib.parse import quote, urlencode

from bus_middleware.errors import RequestError, UnavailableError
from bus_middleware.hosts.agents.client import Client
from bus_middleware.protocol.operations import Operation, Reply, Request
from bus_middleware.runtime.home_path import find_home
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.link import Link


class ApproverClient:
    async def call(self, operation: Operation[Request, Reply], request: Request) -> Reply:
        assert operation.route
        (method, path), fields = operation.route.split(), dict(request)
        path = path.replace("{id}", quote(fields.pop("id"), safe="")) if "{id}" in path else path

        def send() -> tuple[int, bytes]:
            client = Client(find_home())
            return client.get(f"{path}?{urlencode(fields)}") if method == "GET" else client.post(path, fields)

        try:
            status, body = await asyncio.to_thread(send)
            reply = json.loads(body)
        except (OSError, ValueError) as error:
            raise UnavailableError(f"cannot reach the service ({error}); BUSMW_HTTP_URL names its address") from None
        if status == 401:
            raise RequestError("the token in BUSMW_TOKEN is not valid; it may have been replaced or revoked")
        if status != 200:
            raise (UnavailableError if status == 503 else RequestError)(reply["error"])
        return cast(Reply, reply)


Caller = Link | ApproverClient


@asynccontextmanager
async def open_caller() -> AsyncIterator[Caller]:
    token = os.environ.get("BUSMW_TOKEN", "").strip()
    if token and not token.startswith(("busmw_host_", "busmw_operator_")):  # a mistyped one is not the operator's
        yield ApproverClient()
    else:
        async with open_link(locate("operator")) as link:
            yield link
