"""One call of a guarded function."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Literal, TypedDict

from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Verdict
from bus_middleware.hosts.python.arguments import Arguments
from bus_middleware.hosts.python.checked_call import NOT_RUN, CheckedCall, Refused, raise_in_place, refusing
from bus_middleware.hosts.python.parameters import annotations_of, is_injected
from bus_middleware.hosts.python.shared_bus import Check, context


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


class GuardedCall(CheckedCall):
    def __init__(self, tool: Tool, bound: inspect.BoundArguments) -> None:
        self.tool, self._bound = tool, bound
        ctx = context(tool.options.get("ctx", {}), {"host": "python"})
        with refusing(tool.name, NOT_RUN):
            self._arguments = Arguments(bound, tool.annotations, tool.skipped)
        super().__init__(tool.name, self._arguments.params, ctx)

    def ask(self) -> Check[Json | None]:
        return self.decide(self.tool.options.get("approval", "wait"), self.tool.options.get("deadline_ms"))

    def run(self) -> Any:
        return self.tool.function(*self._bound.args, **self._bound.kwargs)

    @contextmanager
    def screening_errors(self) -> Iterator[None]:
        """An exception leaves the block as it is, as a rewritten copy, or as a `Refused`."""
        try:
            yield
        except Exception as error:
            try:
                new = self.screen_error(error).get()
            except Refused as refusal:
                new = _unchained(refusal)
            if new is None:
                raise
            raise_in_place(new)

    @asynccontextmanager
    async def screening_errors_async(self) -> AsyncIterator[None]:
        try:
            yield
        except Exception as error:
            try:
                new = await self.screen_error(error)
            except Refused as refusal:
                new = _unchained(refusal)
            if new is None:
                raise
            raise_in_place(new)

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:  # the caller has stopped reading, so how it would have ended is unknown
            self.outcome.fail()
            self.report(None)
            raise
        except BaseException as error:
            self.report(None, error)
            raise

    def _obey(self, verdict: Verdict) -> None:
        super()._obey(verdict)
        if self.rewrite is not None:
            self._arguments.rewrite(self.rewrite)


def _unchained(refusal: Refused) -> Refused:
    refusal.__context__ = None
    return refusal
