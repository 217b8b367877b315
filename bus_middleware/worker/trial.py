"""A plugin as a trial: under a name of its own, in shadow mode, and saying what each handler would have done."""

import asyncio
from collections.abc import Callable
from functools import partial
from json import dumps
from time import monotonic
from typing import Any

from bus_middleware.engine.answers import Failure, read
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.masking import shorten
from bus_middleware.protocol.roster import HandlerSpec
from bus_middleware.protocol.trials import trial_name
from bus_middleware.protocol.wire import MAX_ERROR
from bus_middleware.worker.context import Context
from bus_middleware.worker.invoking import Invoker
from bus_middleware.worker.plugin import DeclaredHandler, Plugin


def as_trial(plugin: Plugin, trial_id: str, say: Callable[[str], None]) -> Plugin:
    """`say` gets a masked line for each answer that has an opinion. The runner logs exceptions, as for any plugin."""
    trial = Plugin(trial_name(plugin.name, trial_id), version=plugin.version, concurrency=plugin.concurrency)
    for key, handler in plugin.handlers.items():
        spec = handler.spec.model_copy(update={"on_error": "log"})
        trial.handlers[key] = DeclaredHandler(spec, _reporting(plugin.name, handler, say), is_async=True)
    return trial


def _reporting(plugin: str, handler: DeclaredHandler, say: Callable[[str], None]) -> Callable[[Any, Context], Any]:
    invoker, spec = Invoker(), handler.spec
    call = handler.function if handler.is_async else partial(invoker.call, handler, handler.function)

    async def run(event: Any, ctx: Context) -> Any:
        subject = " ".join(filter(None, (spec.hook, getattr(event, "tool_name", None))))
        started, inject = monotonic(), ctx.inject

        def report(what: str, said: object = "") -> None:
            subject_text, said = ctx.mask([subject, said])
            text = shorten(said if isinstance(said, str) else dumps(said, ensure_ascii=False), MAX_ERROR)
            say(f"{ctx.event_id}  {subject_text}  {plugin}/{spec.name} {what} {text}".rstrip())

        async def would_inject(text: str, **options: Any) -> bool:
            report("would inject:", text)
            return await inject(text, **options)  # which the service turns down

        ctx.inject = would_inject  # type: ignore[method-assign]
        try:
            answer = invoker.to_wire(handler, ctx, await call(event, ctx))
        except asyncio.CancelledError:
            report(f"was stopped after {monotonic() - started:.1f} s with no answer")
            raise
        if answer is not None and (result := read(HOOKS[spec.hook], answer)):
            report(*_effect(spec, result))
        return answer

    return run


def _effect(spec: HandlerSpec, result: Json | Failure) -> tuple[str, object]:
    """What the answer would do if its handler served as it is declared, and what it said."""
    refusal = HOOKS[spec.hook].refusal
    if isinstance(result, Failure):
        return "would fail: it", result.detail
    if refusal and result.get(refusal.field) == refusal.value:
        verb = refusal.outcome if spec.on_error == "reject" else spec.on_error
        return f"would {verb}:", result.get(refusal.reason) or "no reason given"
    if result.keys() == {"requireApproval"}:
        return "would ask:", result["requireApproval"]["title"]
    return "would set", result
