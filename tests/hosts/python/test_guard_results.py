"""Every way in which a guarded function can give something to its caller."""

import asyncio
import functools
import inspect
import json
import subprocess
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import TypeAdapter

from bus_middleware import Refused, guard
from tests.hosts.support import logged

SECRET = "swordfish"


@pytest.fixture(autouse=True)
def _in_use(bus, monkeypatch):
    bus.use(monkeypatch)


async def later(text=SECRET):
    return text


async def pages():
    yield SECRET


class Fetcher:
    async def __call__(self, text=SECRET):
        return text


@pytest.mark.parametrize(
    "function",
    [lambda: later(), lambda: asyncio.ensure_future(later()), Fetcher(), functools.partial(Fetcher(), SECRET)],
    ids=["coroutine", "task", "object", "partial"],
)
async def test_what_is_awaited_is_screened(function):
    assert await guard(function)() == "***"


def test_an_object_with_an_async_call_becomes_a_coroutine_function_under_its_own_name():
    guarded = guard(functools.partial(Fetcher()))
    assert inspect.iscoroutinefunction(guarded) and guarded.__name__ == "Fetcher"


async def test_an_awaitable_is_reported_when_it_ends_and_may_be_withheld():
    assert "withheld" in await guard(lambda: later("classified"), on_refusal=str)()
    await guard(lambda: later(), name="deferred")()
    [record] = await asyncio.to_thread(logged, "after_tool_call", tool="deferred")
    assert record["event"]["result"] == "***"


def test_a_threads_future_is_screened():
    with ThreadPoolExecutor() as pool:
        assert guard(lambda: pool.submit(str, SECRET))().result() == "***"


async def test_the_items_of_any_iterator_are_screened():
    assert list(guard(lambda: map(str, [SECRET]))()) == ["***"]
    assert list(await guard(functools.partial(later, iter([SECRET])))()) == ["***"]
    assert [page async for page in guard(lambda: pages())()] == ["***"]
    first, refusal = guard(lambda: iter(["one", "classified", "never read"]), on_refusal=str)()
    assert first == "one" and "withheld" in refusal


def test_an_iterator_inside_a_result_is_withheld_since_it_cannot_be_read():
    with pytest.raises(Refused, match="cannot be checked"):
        guard(lambda: {"rows": iter([SECRET])})()


def test_an_object_is_screened_by_its_str_as_well_as_its_repr():
    class Page:
        def __str__(self):
            return SECRET

    assert SECRET not in str(guard(lambda: Page())())


def test_a_generator_still_takes_send_throw_and_close():
    closed = []

    @guard
    def talk():
        try:
            yield f"{(yield 'ready')} {SECRET}"
        except KeyError:
            return SECRET
        finally:
            closed.append(True)

    talking = talk()
    assert (next(talking), talking.send("a")) == ("ready", "a ***")
    with pytest.raises(StopIteration, match=r"\*\*\*"):
        talking.throw(KeyError())
    next(talking := talk())
    talking.close()
    assert closed == [True, True]


async def test_an_async_generator_still_takes_send_throw_and_close():
    closed = []

    @guard
    async def talk():
        try:
            yield f"{(yield 'ready')} {SECRET}"
        except KeyError:
            yield SECRET
        finally:
            closed.append(True)

    talking = talk()
    assert [await anext(talking), await talking.asend("a"), await talking.athrow(KeyError())] == [
        "ready",
        "a ***",
        "***",
    ]
    await talking.aclose()
    assert closed


@dataclass
class LoginError(Exception):
    status: int
    password: str

    def __str__(self):
        return f"{self.status} for {self.password}"


def caught(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error


def linked(**links):
    error = RuntimeError("it failed")
    for name, value in links.items():
        setattr(error, f"__{name}__", value)
    return error


def failing(error, **options):
    def fail():
        raise error

    return guard(fail, **options)


def everything_in(error):
    if error is None:
        return ""
    others = (error.__cause__, error.__context__, *getattr(error, "exceptions", ()))
    own = f"{error} {error!r} {error.args} {vars(error)} {traceback.format_exception_only(error)}"
    return own + "".join(map(everything_in, others))


@pytest.mark.parametrize(
    "error",
    [
        KeyError(SECRET),
        ValueError("bad", {"password": SECRET}),
        FileNotFoundError(2, "No such file", SECRET),
        subprocess.CalledProcessError(1, ["login"], stderr=SECRET.encode()),
        LoginError(401, SECRET),
        RuntimeError(ValueError(SECRET)),
        linked(cause=ValueError(SECRET)),
        linked(context=ValueError(SECRET), suppress_context=True),
        linked(notes=[SECRET]),
        ExceptionGroup(SECRET, [ValueError("fine"), ExceptionGroup("more", [KeyError(SECRET)])]),
        caught(json.loads, SECRET),
        caught(compile, f"{SECRET} !", "file", "exec"),
        caught(bytes.decode, SECRET.encode() + b"\xff"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_is_redacted_throughout_and_keeps_its_type(error):
    with pytest.raises(type(error)) as raised:
        failing(error)()
    assert SECRET not in everything_in(raised.value) and "***" in everything_in(raised.value)
    assert str(raised.value) == str(error).replace(SECRET, "***") or isinstance(error, UnicodeError)
    assert getattr(raised.value, "errno", None) == getattr(error, "errno", None)


def test_an_exception_that_cannot_be_copied_keeps_its_nearest_base():
    with pytest.raises(ValueError, match=r"\*\*\*") as raised:
        guard(lambda: TypeAdapter(int).validate_python(SECRET))()
    assert SECRET not in everything_in(raised.value)


def test_an_exception_that_nobody_changes_is_raised_as_it_is():
    assert caught(failing(error := linked(cause=KeyError("a")))) is error


def test_a_withheld_exception_leaves_no_trace_in_the_refusal():
    refusal = caught(failing(ValueError("classified")))
    assert isinstance(refusal, Refused) and "its error is withheld" in refusal.reason
    assert "classified" not in everything_in(refusal)


async def test_exceptions_are_screened_wherever_they_are_raised():
    async def awaited():
        raise ValueError(SECRET)

    def items():
        yield
        raise ValueError(SECRET)

    async def async_items():
        yield
        raise ValueError(SECRET)

    with pytest.raises(ValueError, match=r"\*\*\*"):
        await guard(awaited)()
    with pytest.raises(ValueError, match=r"\*\*\*"):
        list(guard(items)())
    with pytest.raises(ValueError, match=r"\*\*\*"):
        [item async for item in guard(async_items)()]


def stand_in(name, module, *bases):
    return type(name, bases, {"__module__": module})


RunnableConfig = stand_in("RunnableConfig", "langchain_core.runnables.config", dict)
InjectedToolArg = stand_in("InjectedToolArg", "langchain_core.tools.base")
InjectedState = stand_in("InjectedState", "langgraph.prebuilt.tool_node", InjectedToolArg)
CallbackManager = stand_in("CallbackManager", "mine", stand_in("BaseCallbackManager", "langchain_core.callbacks.base"))


def test_what_langchain_injects_stays_out_of_the_event():
    @guard
    def lookup(
        text: "Undefined",  # noqa: F821
        settings: "RunnableConfig",
        state: Annotated[dict, InjectedState()],
        key: Annotated[str, InjectedToolArg],
        callbacks=None,
    ):
        return key

    assert lookup("hi", {"password": "forbidden"}, {"messages": ["forbidden"]}, "forbidden", CallbackManager())
    [record] = logged("before_tool_call", tool="lookup")
    assert record["event"]["params"] == {"text": "hi"}


@pytest.mark.parametrize("name", ["config", "callbacks", "run_manager", "optional"])
def test_a_parameter_that_the_model_chooses_is_checked_whatever_its_name(name):
    def tool(config: dict | None = None, callbacks=None, run_manager=None, optional: RunnableConfig | None = None):
        pass

    with pytest.raises(Refused):
        guard(tool)(**{name: {"a": "forbidden"}})
