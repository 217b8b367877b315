"""The events that the proxy sends to the bus."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable
from dataclasses import dataclass, field
from itertools import count
from time import monotonic

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.hosts.mcp.messages import SESSION_KEY, object_at
from bus_middleware.hosts.mcp.recent import Recent
from bus_middleware.hosts.mcp.root import Root
from bus_middleware.hosts.output import Output
from bus_middleware.hosts.own_verdicts import unchecked
from bus_middleware.hosts.reconnecting import ReconnectingBus
from bus_middleware.protocol.digest import digest
from bus_middleware.tools.links import as_run, tool_call

log = logging.getLogger(__name__)

RESEND_S = 600
"""How long a verdict holds for a call whose server asks for input."""


@dataclass
class AllowedCall:
    """What was allowed, and when."""

    folders: Json
    asked: Json
    """The client's call, with where its paths led."""
    rewritten: Json | None
    """The same for the call that the server gets, if that is another."""
    at: float = field(default_factory=monotonic)


@dataclass
class Exchange:
    """A request whose answer is screened: a call, or the reading of a task, a resource or a prompt."""

    event: Json
    ctx: Json
    envelope: Json
    """The request with only its `_meta`, for one that the proxy makes on its behalf."""
    deciding: asyncio.Task[None] | None = None
    allowance: AllowedCall | None = None
    """Only a call has one, and only until it is reported."""
    warnings: list[str] = field(default_factory=list)


class Checks:
    def __init__(self, bus: ReconnectingBus, ctx: Json, root: Root) -> None:
        """`ctx` is the operator's, and wins over a request's."""
        self._bus, self._ctx, self._root = bus, ctx, root
        self._run = secrets.token_hex(6)
        self._numbers = count(1)
        self._resends: Recent[str, list[Exchange]] = Recent()

    def exchange(self, request: Json, name: str | None = None) -> Exchange:
        meta = object_at(request, "params", "_meta")
        ctx = {"host": "mcp", "sessionKey": meta.get(SESSION_KEY) or f"mcp:{self._run}"}
        ctx |= {key: meta[key] for key in ("traceparent", "tracestate") if isinstance(meta.get(key), str)}
        event = {} if name is None else {"toolName": name, "toolCallId": f"{self._run}-{next(self._numbers)}"}
        return Exchange(event, ctx | self._ctx, {"params": {"_meta": meta}})

    async def decide(self, call: Exchange, params: Json) -> str | None:
        """The reason to refuse a `tools/call`. If there is none, `call.allowance` is set."""
        verdict = await _answered("before_tool_call", self._decide(call, params))
        return None if verdict["outcome"] == "allow" else verdict["reason"] or "refused by the policy"

    def expect_resend(self, call: Exchange, result: Json) -> None:
        """From 2026-07-28, a server that needs input ends the request, and the client sends the call again."""
        if call.allowance and (result.get("inputRequests") or isinstance(result.get("requestState"), str)):
            key = _resend_key(call, call.allowance.asked["params"], result)
            self._resends[key] = [*self._resends.get(key, ()), call]

    async def screen(self, exchange: Exchange, output: Output) -> Json:
        return await self._emit("tool_result_persist", output.event(exchange.event), exchange)

    async def report(self, call: Exchange, outcome: Json) -> None:
        if allowance := call.allowance:
            call.allowance = None
            duration = {"durationMs": (monotonic() - allowance.at) * 1000}
            await self._emit("after_tool_call", call.event | outcome | duration, call)

    async def _decide(self, call: Exchange, params: Json) -> Json:
        name, arguments = params["name"], params.get("arguments") or {}
        if earlier := self._take_resend(call, params, arguments):
            call.event, call.allowance, call.warnings = earlier.event, earlier.allowance, earlier.warnings
            return {"outcome": "allow"}
        folders = self._root.ctx(arguments)
        asked, verdict = await self._decide_in(folders, call, arguments)
        # A rewrite, or roots that came meanwhile, may have made the folder unknown.
        if verdict.allowed and folders != (now := self._root.ctx(arguments, verdict.result)):
            folders = now
            asked, verdict = await self._decide_in(folders, call, arguments)
        if verdict.allowed:
            new = verdict.result.get("params")
            call.event = call.event | asked if new is None else as_run(call.event, new)
            call.allowance = AllowedCall(folders, asked, None if new is None else tool_call(name, new, folders))
            call.warnings = verdict.warnings
        return _summary(verdict)

    async def _decide_in(self, folders: Json, call: Exchange, arguments: Json) -> tuple[Json, Verdict]:
        asked = tool_call(call.event["toolName"], arguments, folders)
        return asked, await self._bus.decide_call(call.event | asked, call.ctx | folders)

    def _take_resend(self, call: Exchange, params: Json, arguments: Json) -> Exchange | None:
        """The call that this one continues. Each request for input lets one through, and only if nothing differs."""
        if not self._resends or not (params.get("inputResponses") or params.get("requestState") is not None):
            return None
        if not (waiting := self._resends.get(key := _resend_key(call, arguments, params))):
            return None
        earlier = waiting.pop()
        if not waiting:
            del self._resends[key]
        return earlier if earlier.allowance and self._still_holds(earlier.allowance) else None

    def _still_holds(self, allowance: AllowedCall) -> bool:
        """The input may have been other roots, and a link may have been made while a person typed."""
        calls = [each for each in (allowance.asked, allowance.rewritten) if each]
        folders = self._root.ctx(*(each["params"] for each in calls))
        return (
            monotonic() - allowance.at < RESEND_S
            and folders == allowance.folders
            and all(each == tool_call(each["toolName"], each["params"], folders) for each in calls)
        )

    async def _emit(self, hook: str, event: Json, exchange: Exchange) -> Json:
        async def emit() -> Json:
            return _summary(await self._bus.emit(hook, event, exchange.ctx | self._root.ctx()))

        return await _answered(hook, emit())


def _resend_key(call: Exchange, arguments: Json, holder: Json) -> str:
    return digest([call.ctx["sessionKey"], call.event["toolName"], arguments, holder.get("requestState")])


def _summary(verdict: Verdict) -> Json:
    for warning in verdict.warnings if verdict.hook != "after_tool_call" else ():
        log.warning("%r", warning)
    return {key: getattr(verdict, key) for key in ("outcome", "reason", "result", "warnings")}


async def _answered(hook: str, deciding: Awaitable[Json]) -> Json:
    try:
        return await deciding
    except BusError as error:
        return {"outcome": "block", "reason": f"This cannot be checked: {error}", "warnings": []}
    except Exception as error:
        log.exception("deciding %s failed", hook)
        return unchecked(hook, f"the proxy failed ({type(error).__name__})")
