"""Declaring a plugin. A bad handler fails here, at load, and not at the first event."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from bus_middleware.errors import PluginError, explain
from bus_middleware.protocol.roster import HandlerSpec, Manifest, OnError, OnFailure

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class DeclaredHandler:
    spec: HandlerSpec
    function: Callable[..., Any]
    is_async: bool


class Plugin:
    """A named set of handlers.

    `version` is part of the revision: change it to move all traffic to new code that declares the same handlers.
    `concurrency` caps the calls that one replica runs at once.
    """

    def __init__(self, name: str, *, version: str = "", concurrency: int = 256) -> None:
        if concurrency < 1:
            raise PluginError(f"plugin {name}: concurrency must be 1 or more")
        self.name = name
        self.version = version
        self.concurrency = concurrency
        self.handlers: dict[tuple[str, str], DeclaredHandler] = {}
        """By hook and name, in order of declaration."""
        self.manifest()

    def on(
        self,
        hook: str,
        *,
        priority: int = 0,
        tools: str | Sequence[str] | None = None,
        timeout_ms: int | None = None,
        on_error: OnError = "reject",
        on_failure: OnFailure | None = None,
        name: str | None = None,
    ) -> Callable[[Function], Function]:
        """Declares `function(event, ctx)` a handler of `hook`. Higher priorities go first.

        An `async def` handler must not block. A plain `def` one runs in a thread, which cannot be stopped:
        past its budget it is abandoned, and `ctx.cancelled` tells it.
        """

        def declare(function: Function) -> Function:
            own_name = name or getattr(function, "__name__", type(function).__name__)
            where = f"plugin {self.name}, handler {own_name}"
            try:
                inspect.signature(function).bind("event", "ctx")
                spec = HandlerSpec(
                    hook=hook,
                    name=own_name,
                    priority=priority,
                    tools=[tools] if isinstance(tools, str) else None if tools is None else list(tools),
                    timeout_ms=timeout_ms,
                    on_error=on_error,
                    on_failure=on_failure,
                )
            except TypeError:
                raise PluginError(f"{where}: must take two arguments, (event, ctx)") from None
            except ValidationError as error:
                raise PluginError(f"{where}: {explain(error)}") from None
            if (hook, own_name) in self.handlers:
                raise PluginError(f"{where}: {hook} already has a handler of that name; pass name=")
            is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
            self.handlers[hook, own_name] = DeclaredHandler(spec, function, is_async)
            return function

        return declare

    def manifest(self) -> Manifest:
        try:
            return Manifest(name=self.name, version=self.version, handlers=[h.spec for h in self.handlers.values()])
        except ValidationError as error:
            raise PluginError(f"plugin {self.name!r}: {explain(error)}") from None
