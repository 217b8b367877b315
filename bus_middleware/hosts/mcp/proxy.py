"""Routes messages: calls are decided, and what the model may read is screened. Any other line passes as it came."""

import asyncio
import json
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp import messages, results
from bus_middleware.hosts.mcp.checks import Checks, Exchange
from bus_middleware.hosts.mcp.messages import Id, encode, id_of, method_of, object_at
from bus_middleware.hosts.mcp.output_schema import fitted, is_structured
from bus_middleware.hosts.mcp.progress import sending_progress
from bus_middleware.hosts.mcp.recent import MAX_CALLS, Recent
from bus_middleware.hosts.mcp.refusals import Refusals
from bus_middleware.hosts.mcp.replies import Replies
from bus_middleware.hosts.mcp.root import Root
from bus_middleware.hosts.mcp.tool_list import ToolList, is_tool_list
from bus_middleware.hosts.output import Output, warning_lines
from bus_middleware.protocol.strict_json import read_json

log = logging.getLogger(__name__)

_TASK_METHODS = ("tasks/get", "tasks/result", "tasks/list", "tasks/cancel", "tasks/update")
_READ_METHODS = ("resources/read", "prompts/get")
_CANCELLED = "notifications/cancelled"
_TOOLS_CHANGED = "notifications/tools/list_changed"


class Proxy:
    def __init__(
        self,
        checks: Checks,
        tools: ToolList,
        root: Root,
        to_client: Callable[[bytes], None],
        to_server: Callable[[bytes], None],
    ) -> None:
        self._checks, self._tools, self._root = checks, tools, root
        self._to_client, self._to_server = to_client, to_server
        self._replies, self._refusals = Replies(to_client), Refusals()
        self._open: dict[Id | None, Exchange] = {}
        self._cancelled: Recent[Id | None, Exchange] = Recent()
        self._tasks: Recent[Id | None, Exchange] = Recent()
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
        elif any(map(self._concerns_us, message)):  # each call has its own verdict in its own time
            self._replies.expect_batch(message)
            for each in message:
                self._request(each, encode(each))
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
        if messages.fault_in(message) or id_of(message) in self._open:
            return True
        return method_of(message) in ("tools/call", "tools/list", _CANCELLED, *_TASK_METHODS, *_READ_METHODS)

    def _is_awaited(self, message: Any) -> bool:
        request_id = id_of(message)
        if request_id in self._open or request_id in self._cancelled or self._replies.is_in_batch(request_id):
            return True
        is_about_tools = is_tool_list(message) or method_of(object_at(message)) == _TOOLS_CHANGED
        return is_about_tools or results.looks_like_output(message)

    def _request(self, message: Any, line: bytes) -> None:
        request_id = id_of(message)
        if fault := messages.fault_in(message):
            self._replies.send(messages.error(request_id, *fault))
        elif "method" in message and request_id in self._open:
            self._to_client(encode(messages.error(None, messages.INVALID_REQUEST, "that id is still in use")))
        elif method_of(message) in _TASK_METHODS and (answer := self._refusals.answer(message)):
            self._replies.send(answer)
        elif not messages.is_call(message):
            self._follow(message)
            self._to_server(line)
        elif max(len(self._open), len(self.working)) >= MAX_CALLS:
            reason = f"Past the limit of {MAX_CALLS} calls at once. Try again later."
            self._replies.send(self._refusals.refuse(message, reason))
        else:
            call = self._checks.exchange(message, message["params"]["name"])
            call.deciding = self._spawn(self._decide(call, message, line))
            if request_id is not None:
                self._open[request_id] = call

    def _follow(self, message: Json) -> None:
        method, params, request_id = method_of(message), message.get("params"), id_of(message)
        if method == _CANCELLED:
            self._cancel(id_of(params, "requestId"))
        elif request_id is not None and method in _READ_METHODS:
            self._open[request_id] = self._checks.exchange(message, method)
        elif request_id is not None and method in _TASK_METHODS:
            # A task may be older than this proxy. It is screened all the same, with no tool's name.
            self._open[request_id] = self._tasks.get(id_of(params, "taskId")) or self._checks.exchange(message)

    def _cancel(self, request_id: Id | None) -> None:
        self._replies.stop_expecting(request_id)
        if not (exchange := self._open.pop(request_id, None)):
            return
        if exchange.deciding:
            exchange.deciding.cancel()
        else:
            self._cancelled[request_id] = exchange
            self._spawn(self._checks.report(exchange, {"error": "cancelled by the client"}))

    async def _decide(self, call: Exchange, request: Json, line: bytes) -> None:
        with sending_progress(request, self._to_client):
            reason = await self._tools.refusal(request) or await self._checks.decide(call, request["params"])
            reason = reason or await self._tools.last_refusal(request)
        call.deciding = None
        if reason or not call.allowance:
            if self._open.pop(id_of(request), None):
                self._replies.send(self._refusals.refuse(request, reason or "refused by the policy"))
            await self._checks.report(call, {"error": reason})
        elif rewritten := call.allowance.rewritten:
            request["params"]["arguments"] = rewritten["params"]
            self._to_server(encode(request))
        else:
            self._to_server(line)

    def _response(self, message: Any, line: bytes) -> None:
        is_list = is_tool_list(message) and id_of(message) not in self._open
        if is_list and (shown := self._tools.note_list(message)) is not message:
            message, line = shown, encode(shown)
        if isinstance(message, dict) and results.is_task_notice(message):
            self._spawn(self._screen_notice(message, line))
            return
        if not isinstance(message, dict) or ("method" in message and "result" not in message):
            if method_of(object_at(message)) == _TOOLS_CHANGED:
                self._tools.note_change()
            self._to_client(line)
            return
        request_id = id_of(message)
        exchange = self._open.get(request_id)
        exchange = self._open.pop(request_id) if exchange and not exchange.deciding else None
        exchange = exchange or self._cancelled.pop(request_id, None)
        if exchange and (task_id := results.task_id_of(message.get("result"))) is not None:
            self._tasks[task_id] = exchange
        if self._tools.is_own(message):
            self._tools.take_own(message)
        elif exchange or results.looks_like_output(message):
            self._spawn(self._screen(exchange or self._checks.exchange({}), message, line))
        else:
            self._replies.send(message, line)

    async def _screen(self, exchange: Exchange, message: Json, line: bytes) -> None:
        try:
            screened, shown = await self._screened(exchange, message)
            if results.wants_input(result := object_at(screened, "result")):
                self._checks.expect_resend(exchange, result)
            self._replies.send(shown, line if shown is message else None)
        except RecursionError:
            screened = messages.error(id_of(message), messages.INTERNAL_ERROR, "the result is nested too deeply")
            self._replies.send(screened)
        if outcome := results.outcome_of(screened):
            await self._checks.report(exchange, outcome)

    async def _screen_notice(self, message: Json, line: bytes) -> None:
        async with self._notices:  # so that an older status never follows a newer one
            try:
                _, shown = await self._screened(self._checks.exchange({}), message)
                self._to_client(line if shown is message else encode(shown))
            except RecursionError:
                log.warning("dropped a task's status: it is nested too deeply")

    async def _screened(self, exchange: Exchange, message: Json) -> tuple[Json, Json]:
        """As the handlers left it, and as the client gets it. Each is `message` itself if nothing has changed."""
        warnings = list(exchange.warnings)

        async def ask(output: Output, task_id: Id | None) -> Json:
            verdict = await self._checks.screen(self._tasks.get(task_id, exchange), output)
            warnings.extend(verdict["warnings"])
            return verdict

        screening = results.Screening(ask)
        screened = await screening.message(message)
        if screening.changed:
            name = exchange.event.get("toolName") if is_structured(screened) else None
            shown = fitted(screened, message, await self._tools.output_schema(name, exchange.envelope) if name else {})
        else:
            screened = shown = message
        return screened, results.with_note(shown, warning_lines(warnings)) if warnings else shown

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.working.add(task)
        task.add_done_callback(self.working.discard)
        return task
