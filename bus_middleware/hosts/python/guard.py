"""`@guard`: a Python tool function that runs only if the bus allows the call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, overload

from bus_middleware.hosts.python.call import GuardedCall, GuardOptions, Tool
from bus_middleware.hosts.python.checked_call import Refused as Refused
from bus_middleware.hosts.python.parameters import underlying
from bus_middleware.hosts.python.results import async_items, deliver, deliver_async

Function = TypeVar("Function", bound=Callable[..., Any])


def _wrap(function: Any, options: GuardOptions) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_wrap(function.__func__, options))
    if not callable(function):
        raise TypeError('guard takes a function; to name the tool, write @guard(name="...")')
    tool = Tool(function, options)

    def plain(*args: Any, **kwargs: Any) -> Any:
        try:
            call = GuardedCall(tool, tool.signature.bind(*args, **kwargs))
            call.ask().get()
        except Refused as refusal:
            return tool.refuse(refusal)
        return deliver(call, call.run)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        try:
            call = GuardedCall(tool, tool.signature.bind(*args, **kwargs))
            await call.ask()
        except Refused as refusal:
            return tool.refuse(refusal)
        return await deliver_async(call, call.run)

    async def start_items(*args: Any, **kwargs: Any) -> tuple[GuardedCall, Any]:
        call = GuardedCall(tool, tool.signature.bind(*args, **kwargs))
        await call.ask()
        return call, call.run()

    wrapper: Callable[..., Any] = plain
    if inspect.isasyncgenfunction(underlying(function)):
        wrapper = async_items(tool, start_items)
    elif inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(underlying(function)):
        wrapper = awaited
    wrapper.__name__ = wrapper.__qualname__ = tool.function_name  # a partial or an object has none to copy
    return functools.wraps(function)(wrapper)


@overload
def guard(function: Function, /, **options: Unpack[GuardOptions]) -> Function: ...
@overload
def guard(**options: Unpack[GuardOptions]) -> Callable[[Function], Function]: ...
def guard(function: Any = None, /, **options: Unpack[GuardOptions]) -> Any:
    """Has the bus decide each call and then its result or exception: applies their rewrites, or raises `Refused`.

    The function keeps its name, docstring and signature. With the bus down, calls are refused until it is back.
    """
    if unknown := options.keys() - GuardOptions.__annotations__.keys():
        raise TypeError(f"guard has no option {min(unknown)!r}; it has {', '.join(GuardOptions.__annotations__)}")
    if options.get("approval", "wait") not in ("wait", "nobody"):
        raise TypeError('approval must be "wait" or "nobody"')
    return functools.partial(_wrap, options=options) if function is None else _wrap(function, options)
