"""`@guard`: a Python tool function that runs only if the bus allows the call."""

import asyncio
import functools
import inspect
import os
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.hosts.arguments import Arguments, as_json, like
from bus_middleware.hosts.blocking import LoopThread
from bus_middleware.hosts.output import Output, joined, text_block
from bus_middleware.hosts.tether import Tether
from bus_middleware.tools.links import tool_call

Function = TypeVar("Function", bound=Callable[..., Any])


class Refused(BusError):
    """The function did not run or, if `verdict.hook` is `tool_result_persist`, its result is withheld.

    The text is meant for the model. There is no verdict if the event could not be sent.
    """

    def __init__(self, reason: str, verdict: Verdict | None = None) -> None:
        super().__init__(reason)
        self.reason, self.verdict = reason, verdict


class Options(TypedDict, total=False):
    name: str
    """The tool's name; the function's by default."""
    ctx: Json | Callable[[], Json]
    """Such as `agentId` and `sessionKey`. A function is called for each call, so it can read a context variable."""
    skip: Collection[str]
    """Parameters that are not the model's, and stay out of the event."""
    on_refusal: Callable[[Refused], object]
    """Called in place of raising. What it returns is the tool's result, so `str` tells the model why."""
    deadline_ms: float
    approval: Literal["wait", "nobody"]


@dataclass(frozen=True)
class _Connection:
    thread: LoopThread
    tether: Tether


_connections: dict[object, _Connection] = {}
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _connection() -> _Connection:
    """One for all of a process's guards. A forked child makes its own."""
    key = os.getpid(), os.environ.get("BUSMW_HOME"), os.environ.get("BUSMW_URL")
    with _lock:
        if key not in _connections:
            tether = Tether()
            _connections[key] = _Connection(LoopThread(tether.close), tether)
        return _connections[key]


class _Call:
    def __init__(self, function: Callable[..., Any], bound: inspect.BoundArguments, options: Options) -> None:
        self.bound = bound
        self.result: object = None
        self._options = options
        self._name = options.get("name") or function.__name__
        self._connection = _connection()
        receiver = [name for name in list(bound.signature.parameters)[:1] if name in ("self", "cls")]
        ctx = options.get("ctx", {})
        self._ctx = {"host": "python", "cwd": os.getcwd()} | (ctx() if callable(ctx) else ctx)  # noqa: PTH109
        self._ctx.setdefault("workspaceDir", self._ctx["cwd"])
        with self._refusing():
            self._arguments = Arguments(function, bound, [*receiver, *options.get("skip", ())])
        self._event = tool_call(self._name, self._arguments.params, self._ctx)
        self._event["toolCallId"] = secrets.token_hex(8)

    def decide(self) -> None:
        with self._refusing():
            self._obey(self._connection.thread.run(self._ask()))

    async def decide_async(self) -> None:
        with self._refusing():
            self._obey(await asyncio.wrap_future(self._connection.thread.submit(self._ask())))

    def screen(self, result: object) -> object:
        """What is left of a result after `tool_result_persist`."""
        with self._refusing("ran, but its result is withheld"):
            if output := self._output(result):
                return self._screened(result, output, self._connection.thread.run(self._ask_about(output)))
        return result

    async def screen_async(self, result: object) -> object:
        with self._refusing("ran, but its result is withheld"):
            if output := self._output(result):
                verdict = await asyncio.wrap_future(self._connection.thread.submit(self._ask_about(output)))
                return self._screened(result, output, verdict)
        return result

    @contextmanager
    def reported(self) -> Iterator[None]:
        """Emits `after_tool_call`, without waiting, and without ever failing a call that has run."""
        started, outcome = monotonic(), {}
        try:
            yield
        except BaseException as error:
            outcome["error"] = f"{type(error).__name__}: {error}"
            raise
        finally:
            event = self._event | outcome | {"durationMs": (monotonic() - started) * 1000}
            with suppress(Exception):
                event["result"] = as_json(self.result)
            with suppress(BusError):
                self._connection.thread.submit(self._connection.tether.emit("after_tool_call", event, self._ctx))

    def _ask(self) -> Coroutine[Any, Any, Verdict]:
        timing = {key: value for key, value in self._options.items() if key in ("deadline_ms", "approval")}
        return self._connection.tether.emit("before_tool_call", self._event, self._ctx, **timing)

    def _obey(self, verdict: Verdict) -> None:
        if not verdict.allowed:
            raise Refused(verdict.reason or "refused by the policy", verdict)
        if (params := verdict.result.get("params")) is not None:
            self._arguments.rewrite(params)
            self._event = {"toolName": self._name, "toolCallId": self._event["toolCallId"], "params": params}

    def _output(self, result: object) -> Output | None:
        if result is None or self._connection.tether.has_no_handler("tool_result_persist"):
            return None
        return Output([text_block(result)], None) if isinstance(result, str) else Output([], as_json(result))

    def _ask_about(self, output: Output) -> Coroutine[Any, Any, Verdict]:
        return self._connection.tether.emit("tool_result_persist", output.event(self._event), self._ctx)

    def _screened(self, result: object, output: Output, verdict: Verdict) -> object:
        if not verdict.allowed:
            raise Refused(f"{self._name} ran, but its result is withheld. {verdict.reason}", verdict)
        if not output.obey(verdict.to_json()):
            return result
        return joined(output.content) if isinstance(result, str) else like(result, output.structured)

    @contextmanager
    def _refusing(self, effect: str = "was not run") -> Iterator[None]:
        try:
            yield
        except Refused:
            raise
        except (BusError, ValueError, RecursionError) as error:
            raise Refused(f"{self._name} {effect}: {error}") from None


def _raise(refusal: Refused) -> None:
    raise refusal


def _wrap(function: Any, options: Options) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_wrap(function.__func__, options))
    if not callable(function):
        raise TypeError('guard takes a function; to name the tool, write @guard(name="...")')
    signature = inspect.signature(function)
    on_refusal = options.get("on_refusal", _raise)

    def plain(*args: Any, **kwargs: Any) -> Any:
        try:
            call = _Call(function, signature.bind(*args, **kwargs), options)
            call.decide()
            with call.reported():
                call.result = call.screen(function(*call.bound.args, **call.bound.kwargs))
        except Refused as refusal:
            return on_refusal(refusal)
        return call.result

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        try:
            call = _Call(function, signature.bind(*args, **kwargs), options)
            await call.decide_async()
            with call.reported():
                call.result = await call.screen_async(await function(*call.bound.args, **call.bound.kwargs))
        except Refused as refusal:
            return on_refusal(refusal)
        return call.result

    async def streamed(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        try:
            call = _Call(function, signature.bind(*args, **kwargs), options)
            await call.decide_async()
            with call.reported():
                async with aclosing(function(*call.bound.args, **call.bound.kwargs)) as items:
                    async for item in items:
                        yield await call.screen_async(item)
        except Refused as refusal:
            yield on_refusal(refusal)

    if inspect.isasyncgenfunction(function):
        return functools.wraps(function)(streamed)
    return functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else plain)


@overload
def guard(function: Function, /, **options: Unpack[Options]) -> Function: ...
@overload
def guard(**options: Unpack[Options]) -> Callable[[Function], Function]: ...
def guard(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Has the bus decide each call and then its result: applies their rewrites, or raises `Refused`.

    The function keeps its name, docstring and signature. With the bus down, calls are refused until it is back.
    """
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"guard has no option {min(unknown)!r}; it has {', '.join(Options.__annotations__)}")
    return functools.partial(_wrap, options=options) if function is None else _wrap(function, options)
