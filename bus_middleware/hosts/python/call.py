"""One call of a guarded function: its verdict, the screening of what it gives, and its report."""

import asyncio
import functools
import inspect
import os
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Literal, NoReturn, TypedDict

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.hosts.output import Output, joined
from bus_middleware.hosts.python.arguments import Arguments
from bus_middleware.hosts.python.blocking import LoopThread
from bus_middleware.hosts.python.exceptions import RaisedError
from bus_middleware.hosts.python.outcome import Outcome
from bus_middleware.hosts.python.parameters import annotations_of, is_injected
from bus_middleware.hosts.python.result_values import ReturnedValue, without_cut_inputs
from bus_middleware.hosts.python.values import Copier
from bus_middleware.hosts.reconnecting import ReconnectingBus
from bus_middleware.tools.links import as_run, tool_call

_NOT_RUN = "was not run"
_RESULT_WITHHELD = "ran, but its result is withheld"
_ERROR_WITHHELD = "ran and failed, but its error is withheld"


class Refused(BusError):
    """The function did not run or, if `verdict.hook` is `tool_result_persist`, its result or its error is withheld.

    The text is meant for the model. There is no verdict if the event could not be sent.
    """

    def __init__(self, reason: str, verdict: Verdict | None = None) -> None:
        super().__init__(reason)
        self.reason, self.verdict = reason, verdict


class GuardOptions(TypedDict, total=False):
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


class Tool:
    def __init__(self, function: Callable[..., Any], options: GuardOptions) -> None:
        self.function, self.options = function, options
        self.signature = inspect.signature(function)
        while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
            function = function.func
        self.function_name: str = getattr(function, "__name__", type(function).__name__)
        self.name = options.get("name") or self.function_name

    @functools.cached_property
    def annotations(self) -> dict[str, Any]:
        """Read at the first call, when the names that they use are all defined."""
        return annotations_of(self.function, self.signature)

    @functools.cached_property
    def skipped(self) -> set[str]:
        receiver = {name for name in list(self.signature.parameters)[:1] if name in ("self", "cls")}
        injected = {name for name, annotation in self.annotations.items() if is_injected(annotation)}
        return {*receiver, *injected, *self.options.get("skip", ())}

    def refuse(self, refusal: Refused) -> object:
        if "on_refusal" not in self.options:
            raise refusal
        return self.options["on_refusal"](refusal)


@dataclass(frozen=True)
class _Connection:
    thread: LoopThread
    bus: ReconnectingBus


_connections: dict[object, _Connection] = {}
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _connection() -> _Connection:
    """One for all of a process's guards. A forked child makes its own."""
    key = os.getpid(), os.environ.get("BUSMW_HOME"), os.environ.get("BUSMW_URL")
    with _lock:
        if key not in _connections:
            bus = ReconnectingBus()
            _connections[key] = _Connection(LoopThread(bus.close), bus)
        return _connections[key]


@functools.cache
def _first_folder() -> Path:
    """Where the process was before any guarded tool had run, so that no tool can move the workspace."""
    return Path.cwd()


def _context(given: Json) -> Json:
    first = _first_folder()
    cwd, workspace = given.get("cwd"), given.get("workspaceDir") or given.get("cwd")
    folders = {"cwd": str(Path(cwd or ".").absolute()), "workspaceDir": str(first / (workspace or "."))}
    return {"host": "python"} | given | folders


class GuardedCall:
    def __init__(self, tool: Tool, bound: inspect.BoundArguments) -> None:
        self.tool, self._bound = tool, bound
        self._connection = _connection()
        ctx = tool.options.get("ctx", {})
        self._ctx = _context(ctx() if callable(ctx) else ctx)
        self._started = 0.0
        self._outcome = Outcome()
        with self._refusing(_NOT_RUN):
            self._arguments = Arguments(bound, tool.annotations, tool.skipped)
        self._event = tool_call(tool.name, self._arguments.params, self._ctx)
        self._event["toolCallId"] = secrets.token_hex(8)

    def decide(self) -> None:
        with self._refusing(_NOT_RUN):
            self._obey(self._connection.thread.run(self._ask()))

    async def decide_async(self) -> None:
        with self._refusing(_NOT_RUN):
            self._obey(await asyncio.wrap_future(self._connection.thread.submit(self._ask())))

    def run(self) -> Any:
        self._started = monotonic()
        return self.tool.function(*self._bound.args, **self._bound.kwargs)

    def screen(self, result: object) -> object:
        """What is left of a result after `tool_result_persist`."""
        self._outcome.add(result)
        with self._refusing(_RESULT_WITHHELD):
            if returned := self._returned(result):
                return self._screened(result, returned, self._connection.thread.run(self._ask_about(returned.output)))
        return result

    async def screen_async(self, result: object) -> object:
        self._outcome.add(result)
        with self._refusing(_RESULT_WITHHELD):
            if returned := self._returned(result):
                verdict = await asyncio.wrap_future(self._connection.thread.submit(self._ask_about(returned.output)))
                return self._screened(result, returned, verdict)
        return result

    @contextmanager
    def screening_errors(self) -> Iterator[None]:
        """An exception leaves the block as it is, as a rewritten copy, or as a `Refused`."""
        try:
            yield
        except Exception as error:
            new = None
            try:
                with self._refusing(_ERROR_WITHHELD):
                    if failure := self._failure(error):
                        new = self._new_error(failure, self._connection.thread.run(self._ask_about(failure.output)))
            except Refused as refusal:
                new = _unchained(refusal)
            if new is None:
                raise
            _raise_in_place(new)

    @asynccontextmanager
    async def screening_errors_async(self) -> AsyncIterator[None]:
        try:
            yield
        except Exception as error:
            new = None
            try:
                with self._refusing(_ERROR_WITHHELD):
                    if failure := self._failure(error):
                        asking = self._connection.thread.submit(self._ask_about(failure.output))
                        new = self._new_error(failure, await asyncio.wrap_future(asking))
            except Refused as refusal:
                new = _unchained(refusal)
            if new is None:
                raise
            _raise_in_place(new)

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:  # the caller has stopped reading, so how it would have ended is unknown
            self._outcome.fail()
            self.report(None)
            raise
        except BaseException as error:
            self.report(None, error)
            raise

    def report(self, result: object, error: BaseException | None = None) -> None:
        """Emits `after_tool_call`, without waiting, and without ever failing a call that has run."""
        event: Json = self._event | {"durationMs": (monotonic() - self._started) * 1000}
        if self._outcome.failed:
            event["failed"] = True
        with suppress(Exception):
            if error is not None:
                event["error"] = type(error).__name__
                event["error"] += f": {without_cut_inputs(str(error))}"
            event["result"] = Copier().copy(result)
        with suppress(BusError):
            self._connection.thread.submit(self._connection.bus.emit("after_tool_call", event, self._ctx))

    def _ask(self) -> Coroutine[Any, Any, Verdict]:
        timing: Json = {key: value for key, value in self.tool.options.items() if key in ("deadline_ms", "approval")}
        return self._connection.bus.decide_call(self._event, self._ctx, **timing)

    def _obey(self, verdict: Verdict) -> None:
        if not verdict.allowed:
            raise Refused(verdict.reason or "refused by the policy", verdict)
        if (params := verdict.result.get("params")) is not None:
            self._arguments.rewrite(params)
            self._event = as_run(self._event, params)

    def _returned(self, result: object) -> ReturnedValue | None:
        if result is None or self._connection.bus.has_no_handler("tool_result_persist"):
            return None
        return ReturnedValue(result)

    def _failure(self, error: Exception) -> RaisedError | None:
        return None if self._connection.bus.has_no_handler("tool_result_persist") else RaisedError(error)

    def _ask_about(self, output: Output) -> Coroutine[Any, Any, Verdict]:
        return self._connection.bus.emit("tool_result_persist", output.event(self._event), self._ctx)

    def _screened(self, result: object, returned: ReturnedValue, verdict: Verdict) -> object:
        return returned.rewritten() if self._is_rewritten(returned.output, verdict, _RESULT_WITHHELD) else result

    def _new_error(self, failure: RaisedError, verdict: Verdict) -> BaseException | None:
        return failure.rewritten() if self._is_rewritten(failure.output, verdict, _ERROR_WITHHELD) else None

    def _is_rewritten(self, output: Output, verdict: Verdict, effect: str) -> bool:
        changed = output.obey(verdict.to_json())
        if output.refused:
            raise Refused(f"{self.tool.name} {effect}. {joined(output.content)}", verdict)
        return changed

    @contextmanager
    def _refusing(self, effect: str) -> Iterator[None]:
        try:
            yield
        except Refused:
            raise
        except Exception as error:
            # Any other exception may come from the tool's own objects, and quote them.
            why = error if isinstance(error, BusError | RecursionError) else type(error).__name__
            _raise_in_place(Refused(f"{self.tool.name} {effect}: {why}"))


def _unchained(refusal: Refused) -> Refused:
    refusal.__context__ = None
    return refusal


def _raise_in_place(error: BaseException) -> NoReturn:
    """Without the exception that is being handled, which `raise ... from None` would only hide."""
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context
