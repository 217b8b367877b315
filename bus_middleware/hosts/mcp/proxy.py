"""Decides the tool calls that go to a server and screens their results. Any other line passes as it came."""

import asyncio
import json
import logging
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from itertools import count
from time import monotonic
from typing import Any

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.hosts.mcp import messages, results
from bus_middleware.hosts.mcp.messages import Id, encode, id_of
from bus_middleware.hosts.mcp.root import Root
from bus_middleware.hosts.output import Output
from bus_middleware.hosts.own_verdicts import unchecked
from bus_middleware.hosts.reconnecting import ReconnectingBus
from bus_middleware.protocol.strict_json import read_json
from bus_middleware.tools.links import as_run, tool_call

log = logging.getLogger(__name__)

MAX_CALLS = 4096
"""In flight. As many cancelled calls and tasks are remembered, for results that come later."""
_TASK_METHODS = ("tasks/get", "tasks/result", "tasks/list", "tasks/cancel", "tasks/update")


@dataclass
class _ToolRequest:
    event: Json
    deciding: asyncio.Task[None] | None = None
    started: float = 0.0
    reported: bool = False


@dataclass
class _RequestBatch:
    waiting: set[Id] = field(default_factory=set)
    replies: list[Json] = field(default_factory=list)


class Proxy:
    def __init__(
        self,
        bus: ReconnectingBus,
        ctx: Json,
        root: Root,
        to_client: Callable[[bytes], None],
        to_server: Callable[[bytes], None],
    ) -> None:
        self._bus, self._root, self._to_client, self._to_server = bus, root, to_client, to_server
        self._session = secrets.token_hex(6)
        self._ctx = {"host": "mcp", "sessionKey": f"mcp:{self._session}"} | ctx
        self._numbers = count(1)
        self._calls: dict[Id | None, _ToolRequest] = {}
        self._later: dict[tuple[str, Id | None], _ToolRequest] = {}
        self._batches: dict[Id | None, _RequestBatch] = {}
        self._notices = asyncio.Lock()
        self.working: set[asyncio.Task[None]] = set()
        """Calls being decided, and results being screened."""

    def from_client(self, line: bytes) -> None:
        try:
            message = read_json(line)
        except BusError as error:
            self._to_client(encode(messages.error(None, messages.PARSE_ERROR, f"not passed on: {error}")))
            return
        if b"\r" in line:  # white space to us, and the end of a line to some servers
            line = line.replace(b"\r", b"")
        for each in message if isinstance(message, list) else [message]:
            if isinstance(each, dict):
                self._root.note_roots(each)
        if not isinstance(message, list):
            self._request(message, line)
        elif any(map(self._concerns_us, message)):
            self._split(message)
        else:
            self._to_server(line)

    def from_server(self, line: bytes) -> None:
        try:
            message = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError) as error:
            if line.lstrip().startswith((b"{", b"[")):  # the client might read a result in it
                log.warning("dropped a line from the server: %s", error)
            else:
                self._to_client(line)
            return
        if not isinstance(message, list):
            self._response(message, line)
        elif any(map(self._is_awaited, message)):
            for each in message:
                self._response(each, encode(each))
        else:
            self._to_client(line)

    def _concerns_us(self, message: Any) -> bool:
        if messages.fault_in(message) or messages.is_call(message) or id_of(message) in self._calls:
            return True
        return message.get("method") in ("notifications/cancelled", *_TASK_METHODS)

    def _is_awaited(self, message: Any) -> bool:
        return id_of(message) in self._calls or id_of(message) in self._batches or results.looks_like_output(message)

    def _split(self, requests: list[Any]) -> None:
        """Each call has its own verdict in its own time, so the server gets them singly. The client gets one list."""
        batch = _RequestBatch()
        for request in requests:
            request_id = id_of(request)
            if request_id is not None and "method" in request and request_id not in self._batches:
                batch.waiting.add(request_id)
                self._batches[request_id] = batch
        for request in requests:
            self._request(request, encode(request))

    def _request(self, message: Any, line: bytes) -> None:
        request_id = id_of(message)
        if fault := messages.fault_in(message):
            self._reply(messages.error(request_id, *fault))
        elif "method" in message and request_id in self._calls:
            self._to_client(encode(messages.error(None, messages.INVALID_REQUEST, "that id is still in use")))
        elif not messages.is_call(message):
            self._follow(message)
            self._to_server(line)
        elif max(len(self._calls), len(self.working)) >= MAX_CALLS:
            self._reply(messages.refusal(message, f"Past the limit of {MAX_CALLS} calls at once. Try again later."))
        else:
            name, params = message["params"]["name"], message["params"].get("arguments") or {}
            call = _ToolRequest(
                {"toolName": name, "params": params, "toolCallId": f"{self._session}-{next(self._numbers)}"}
            )
            call.deciding = self._spawn(self._decide(call, message, line))
            if request_id is not None:
                self._calls[request_id] = call

    def _follow(self, message: Json) -> None:
        method, params = message.get("method"), message.get("params")
        if method == "notifications/cancelled":
            self._cancel(id_of(params, "requestId"))
        elif method in _TASK_METHODS and (request_id := id_of(message)) is not None:
            self._calls[request_id] = self._call_of_task(id_of(params, "taskId"))

    def _call_of_task(self, task_id: Id | None) -> _ToolRequest:
        """A task may be older than this proxy. It is screened all the same, with no tool's name."""
        return self._later.get(("task", task_id)) or _ToolRequest({}, reported=True)

    def _cancel(self, request_id: Id | None) -> None:
        self._settle(request_id, None)
        if not (call := self._calls.pop(request_id, None)):
            return
        if call.deciding:
            call.deciding.cancel()
        else:
            self._remember(("cancelled", request_id), call)
            self._spawn(self._report(call, {"error": "cancelled by the client"}))

    async def _decide(self, call: _ToolRequest, request: Json, line: bytes) -> None:
        original = call.event["params"]
        folders = self._root.ctx(original)
        verdict = await self._verdict("before_tool_call", self._decide_in(folders, call))
        # A rewrite, or roots that came meanwhile, may have made the folder unknown.
        if verdict["outcome"] == "allow" and folders != (now := self._root.ctx(original, verdict["result"])):
            verdict = await self._verdict("before_tool_call", self._decide_in(now, call))
        call.deciding, call.started = None, monotonic()
        if verdict["outcome"] != "allow":
            if self._calls.pop(id_of(request), None):
                self._reply(messages.refusal(request, verdict["reason"]))
        elif (params := verdict["result"].get("params")) is None:
            self._to_server(line)
        else:
            call.event, request["params"]["arguments"] = as_run(call.event, params), params
            self._to_server(encode(request))

    async def _decide_in(self, folders: Json, call: _ToolRequest) -> Verdict:
        call.event |= tool_call(call.event["toolName"], call.event["params"], folders)
        return await self._bus.decide_call(call.event, self._ctx | folders)

    def _response(self, message: Any, line: bytes) -> None:
        if isinstance(message, dict) and results.is_task_notice(message):
            self._spawn(self._screen_notice(message, line))
            return
        if not isinstance(message, dict) or ("method" in message and "result" not in message):
            self._to_client(line)
            return
        request_id = id_of(message)
        call = self._calls.get(request_id)
        call = self._calls.pop(request_id) if call and not call.deciding else None
        call = call or self._later.pop(("cancelled", request_id), None)
        if call and (task_id := results.task_id_of(message.get("result"))) is not None:
            self._remember(("task", task_id), call)
        if call or results.looks_like_output(message):
            self._spawn(self._screen(call or self._call_of_task(None), message, line))
        else:
            self._reply(message, line)

    async def _screen(self, call: _ToolRequest, message: Json, line: bytes) -> None:
        screening = self._screening(call)
        try:
            message = await screening.message(message)
            self._reply(message, None if screening.changed else line)
        except RecursionError:
            message = messages.error(id_of(message), messages.INTERNAL_ERROR, "the result is nested too deeply")
            self._reply(message)
        if outcome := results.outcome_of(message):
            await self._report(call, outcome)

    async def _screen_notice(self, message: Json, line: bytes) -> None:
        screening = self._screening(self._call_of_task(None))
        async with self._notices:  # so that an older status never follows a newer one
            try:
                message = await screening.message(message)
                self._to_client(encode(message) if screening.changed else line)
            except RecursionError:
                log.warning("dropped a task's status: it is nested too deeply")

    def _screening(self, call: _ToolRequest) -> results.Screening:
        def ask(output: Output, task_id: Id | None) -> Awaitable[Json]:
            owner = self._later.get(("task", task_id), call)
            return self._emit("tool_result_persist", output.event(owner.event))

        return results.Screening(ask)

    async def _report(self, call: _ToolRequest, outcome: Json) -> None:
        if not call.reported:
            call.reported = True
            await self._emit(
                "after_tool_call", call.event | outcome | {"durationMs": (monotonic() - call.started) * 1000}
            )

    async def _emit(self, hook: str, event: Json) -> Json:
        return await self._verdict(hook, self._bus.emit(hook, event, self._ctx | self._root.ctx()))

    async def _verdict(self, hook: str, deciding: Awaitable[Verdict]) -> Json:
        try:
            verdict = await deciding
        except BusError as error:
            return {"outcome": "block", "reason": f"This cannot be checked: {error}"}
        except Exception as error:
            log.exception("deciding %s failed", hook)
            return unchecked(hook, f"the proxy failed ({type(error).__name__})")
        for warning in verdict.warnings if hook != "after_tool_call" else ():
            log.warning("%r", warning)
        return {"outcome": verdict.outcome, "reason": verdict.reason, "result": verdict.result}

    def _reply(self, message: Json, line: bytes | None = None) -> None:
        if not self._settle(id_of(message), message):
            self._to_client(line or encode(message))

    def _settle(self, request_id: Id | None, reply: Json | None) -> bool:
        """Whether the request is one of a batch."""
        if not (batch := self._batches.pop(request_id, None)):
            return False
        batch.waiting.discard(request_id)
        batch.replies += [reply] if reply else []
        if batch.replies and not batch.waiting:
            self._to_client(encode(batch.replies))
        return True

    def _remember(self, key: tuple[str, Id | None], call: _ToolRequest) -> None:
        self._later[key] = call
        if len(self._later) > MAX_CALLS:
            del self._later[next(iter(self._later))]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.working.add(task)
        task.add_done_callback(self.working.discard)
        return task
