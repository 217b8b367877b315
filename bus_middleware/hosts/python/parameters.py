"""A tool function's parameters: their types, and which of them a framework fills in beside the model's.

Those hold the conversation, and often credentials. They are known by their class and never by their name, since the
model may have a `config` of its own to choose. No framework is imported for this.
"""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

_FRAMEWORKS = {
    *("agents", "fastmcp", "google", "llama_index", "mcp", "pydantic_ai"),
    *("langchain", "langchain_core", "langgraph"),
}
_CONTEXTS = {
    *("Context", "RunContext", "RunContextWrapper", "ToolContext"),
    *("BaseCallbackManager", "BaseRunManager", "BaseStore", "Runtime", "ToolRuntime"),
}


def underlying(function: Callable[..., Any]) -> Any:
    """The function that a partial or a callable object runs."""
    while isinstance(function, functools.partial):
        function = function.func
    return function if inspect.isroutine(function) or inspect.isclass(function) else type(function).__call__


def annotations_of(function: Callable[..., Any], signature: inspect.Signature) -> dict[str, Any]:
    """Each is resolved by itself, so that one name that is imported only for type checkers spoils no other."""
    names = getattr(inspect.unwrap(underlying(inspect.unwrap(function))), "__globals__", {})
    found: dict[str, Any] = {}
    for name, parameter in signature.parameters.items():
        if parameter.annotation is not parameter.empty:
            with suppress(NameError, TypeError, AttributeError, SyntaxError):
                holder = SimpleNamespace(__annotations__={name: parameter.annotation})
                found |= get_type_hints(holder, names, include_extras=True)
    return found


def is_context(value: object) -> bool:
    return _descends_from(type(value), _CONTEXTS)


def is_injected(annotation: object) -> bool:
    """As LangChain and LangGraph read it. `RunnableConfig | None`, for one, is offered to the model."""
    if get_origin(annotation) in (Union, UnionType):
        return any(_is_marked(each, {"InjectedState", "InjectedStore"}) for each in get_args(annotation))
    kind = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    return _descends_from(kind, {"RunnableConfig"}) or _is_marked(annotation, {"InjectedToolArg"})


def _is_marked(annotation: object, markers: set[str]) -> bool:
    marks = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    return any(_descends_from(mark if isinstance(mark, type) else type(mark), markers) for mark in marks)


def _descends_from(kind: object, names: set[str]) -> bool:
    bases = kind.__mro__ if isinstance(kind, type) else ()
    return any(base.__name__ in names and base.__module__.partition(".")[0] in _FRAMEWORKS for base in bases)
