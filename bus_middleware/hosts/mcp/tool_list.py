"""The definitions of the server's tools, from the lists that pass by or else from one that the proxy asks for."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp.messages import INTERNAL_ERROR, encode, error, id_of, object_at, revision_of
from bus_middleware.hosts.mcp.pins import Pins

LIST_S = 30
SCHEMA_S = 5
"""How long a redacted result waits for its schema."""


def is_tool_list(message: object) -> bool:
    return isinstance(object_at(message, "result").get("tools"), list)


class ToolList:
    def __init__(self, to_server: Callable[[bytes], None], pins: Pins | None, *, is_remote: bool) -> None:
        self._to_server, self._pins, self._is_remote = to_server, pins, is_remote
        self._tools: dict[str, list[Json]] = {}
        self._current: set[str] = set()
        """Listed since the server last said that its tools have changed."""
        self._own_id = f"busmw-{secrets.token_hex(8)}-"
        self._pages: dict[str, asyncio.Future[Json]] = {}
        self._listing = asyncio.Lock()
        self._expiries = 0
        self._has_ended = False

    def schema(self, name: str | None, key: str) -> Json:
        return object_at(self._tools[name][-1], key) if name in self._tools else {}

    def note_change(self) -> None:
        self._current.clear()

    def note_end(self) -> None:
        """The server will say no more, so nothing waits for its list."""
        self._has_ended = True
        for request_id in self._pages:
            self.take_own({"id": request_id})

    def note_list(self, message: Json) -> Json:
        """Gives the response as the client may see it."""
        result = message["result"]
        tools = [tool for tool in result["tools"] if isinstance(object_at(tool).get("name"), str)]
        if self._pins:
            try:
                shown = self._pins.sift(tools, is_last_page=result.get("nextCursor") is None)
            except RecursionError:
                self.note_change()
                return error(id_of(message), INTERNAL_ERROR, "the list of tools is nested too deeply")
            message = message | {"result": result | {"tools": shown}}
        named: dict[str, list[Json]] = {}
        for tool in tools:
            named.setdefault(tool["name"], []).append(tool)
        self._tools |= named
        self._current.update(named)
        return message

    def is_own(self, response: Any) -> bool:
        """Whether it answers the proxy, and not the client."""
        return str(id_of(response)).startswith(self._own_id)

    def take_own(self, response: Json) -> None:
        if (page := self._pages.get(response["id"])) and not page.done():
            page.set_result(response)

    async def refusal(self, call: Json) -> str | None:
        """A client may call from a list that it has kept. The pins need the present one, and so do HTTP headers."""
        name = call["params"]["name"]
        if name not in self._current and (self._pins or (self._is_remote and revision_of(call))):
            async with self._listing:
                if name not in self._current and not await self._list(call) and self._pins:
                    return "The server did not list its tools, so this one cannot be compared with its pin. Try again."
        return self._pins.refusal(name, self._tools[name] if name in self._current else []) if self._pins else None

    async def last_refusal(self, call: Json) -> str | None:
        """Just before the call is sent. A remote server may have been replaced, with no word of a change."""
        if self._pins and self._is_remote:
            expiries = self._expiries
            async with self._listing:
                if expiries == self._expiries:  # calls that have waited together share one list
                    self._expiries += 1
                    self.note_change()
        return await self.refusal(call)

    async def output_schema(self, name: str, request: Json) -> Json:
        """The client may know it from an earlier run, or may list the tools once it has the result."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SCHEMA_S), self._listing:
                if name not in self._current:
                    await self._list(request)
        return self.schema(name, "outputSchema")

    async def _list(self, call: Json) -> bool:
        meta = object_at(call, "params", "_meta")
        envelope = {key: value for key, value in meta.items() if key.startswith("io.modelcontextprotocol/")}
        params = {"_meta": envelope} if revision_of(call) else {}
        with suppress(TimeoutError):
            async with asyncio.timeout(LIST_S):
                while not self._has_ended and is_tool_list(page := await self._page(params)):
                    if (cursor := page["result"].get("nextCursor")) is None:
                        return True
                    params |= {"cursor": cursor}
        return False

    async def _page(self, params: Json) -> Json:
        request_id = self._own_id + secrets.token_hex(4)
        self._pages[request_id] = asyncio.get_running_loop().create_future()
        try:
            self._to_server(encode({"jsonrpc": "2.0", "id": request_id, "method": "tools/list", "params": params}))
            return await self._pages[request_id]
        finally:
            del self._pages[request_id]
