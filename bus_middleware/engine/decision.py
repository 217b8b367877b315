"""One event on its way to a verdict.

Invariants:
- Answers are folded in roster order, whatever order they came in.
- A handler's rewrite is taken at most once, and only rewrites cause asking again, so every decision ends.
- A decision ends without a refusal only when every handler in its tiers has answered on, or produced, the final value.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from bus_middleware.engine import ruling
from bus_middleware.engine.answers import Failure, read
from bus_middleware.engine.plan import Handler, Leg, Route, Tier
from bus_middleware.engine.ruling import Ruling
from bus_middleware.errors import BusError, LimitError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Status, Step
from bus_middleware.protocol.codec import MAX_EVENT_BYTES, pack, same, unpack

_NOBODY: frozenset[Handler] = frozenset()
_new = tuple.__new__  # a NamedTuple's own constructor takes twice as long
_REWROTE_TWICE = Failure(
    "malformed",
    "wants to rewrite a value that already has its rewrite (it should return nothing when ctx.rewrote is set)",
)


class PluginCall:
    """A leg, asked about one value of the event."""

    __slots__ = ("answers", "event", "has_passed", "leg", "notes", "rewrote")

    def __init__(self, leg: Leg, event: bytes, rewrote: list[str]) -> None:
        self.leg = leg
        self.event = event
        self.rewrote = rewrote
        self.answers: dict[str, tuple[object, float, float]] = {}
        self.notes: Mapping[str, str] | None = None
        self.has_passed = False
        """Every handler has answered null, which `answers` then need not list."""


class Decision:
    """Call `start`, make the calls that it returns, and give each answer to `take`, until there is a `ruling`.

    Whenever new calls are returned, or a ruling is made, all earlier calls are over.
    """

    def __init__(self, route: Route, event: bytes, max_bytes: int = MAX_EVENT_BYTES) -> None:
        self.hook = route.hook
        self.event = self._original = event
        self.steps: list[Step] = []
        self.warnings: dict[Handler, str] = {}
        self.ruling: Ruling | None = None
        self.index = 0
        """Which of its calls' tiers is being waited for."""
        self.tiers_asked = 0
        """Rises each time a tier begins, which is when its handlers' budgets start."""
        self.whole = self._route = route
        self._folded = 0  # handlers of that tier
        self._quiet = True  # every answer to the current calls has been null
        self._again: Tier = ()
        self._max_bytes = max_bytes
        self._results: dict[Handler, Json | Failure] = {}
        self._seen: set[Handler] = set()  # on the current value, once that is a rewrite
        self._rewrote = _NOBODY
        self._rewrites: tuple[tuple[int, bytes], ...] = ()  # the tier that made each, and the event after it
        self._calls: dict[str, PluginCall] = {}

    def start(self) -> list[PluginCall]:
        return self._ask(self.whole)

    def take(
        self, call: PluginCall, answers: Mapping[str, object], ms: Mapping[str, float], end_ms: float
    ) -> list[PluginCall]:
        """Takes raw answers or failures by handler name; the first for each stands. Times are only for the steps."""
        if self.ruling or self._calls.get(call.leg.head.plugin) is not call:
            return []
        known = call.answers
        for name, answer in answers.items():
            if name not in known:
                known[name] = (answer, ms.get(name, 0.0), end_ms)
        return self._fold()

    def take_passes(self, call: PluginCall, ms: Sequence[float], end_ms: float) -> list[PluginCall]:
        """As `take`, with null from as many of the call's last handlers as there are times."""
        leg, calls = call.leg, self._calls
        is_alone = len(calls) == 1 and calls.get(leg.head.plugin) is call
        if not is_alone or len(ms) != leg.size or call.answers or self._rewrote or self.ruling:
            times = leg.times_by_name(ms)
            return self.take(call, dict.fromkeys(times), times, end_ms)
        call.has_passed = True
        self.steps += [
            _new(Step, (h.plugin, h.name, h.tier, "pass", own_ms, end_ms, None))
            for h, own_ms in zip(leg.handlers, ms)  # noqa: B905
        ]
        return self._ask(self._route.after(len(leg.tiers)))

    def has_asked(self, handler: Handler) -> bool:
        return any(step[:2] == (handler.plugin, handler.name) for step in self.steps)

    def event_at(self, tier: int) -> bytes:
        """The value that first reached this tier."""
        above = [event for _, event in takewhile(lambda rewrite: rewrite[0] > tier, self._rewrites)]
        return above[-1] if above else self._original

    def awaited(self, call: PluginCall) -> list[Handler]:
        """The handlers of this call that should be running now."""
        return [h for h in call.leg.tiers[self.index] if h.name not in call.answers]

    def _ask(self, route: Route) -> list[PluginCall]:
        if not route.tiers and self._rewrote:
            stale = (tuple(h for h in tier if h not in self._seen) for tier in self.whole.tiers)
            route = Route(self.hook, tuple(filter(None, stale)))
        if not route.tiers:
            self._conclude()
            return []
        self._route = route
        self.index = self._folded = 0
        self._quiet = True
        self._again = ()
        self.tiers_asked += 1
        self._calls = {}
        calls = []
        for leg in route.legs:
            plugin = leg.head.plugin
            rewrote = [h.name for h in self._rewrote if h.plugin == plugin] if self._rewrote else []
            call = self._calls[plugin] = PluginCall(leg, self.event, rewrote)
            if leg.head.denial is None:
                calls.append(call)
            else:
                denied = Failure("denied", f"lacks a permission: {leg.head.denial}")
                call.answers = {h.name: (denied, 0.0, 0.0) for h in leg.tiers[0]}
        if len(calls) == len(route.legs):
            return calls
        following = self._fold()
        return following if following or self.ruling else calls

    def _fold(self) -> list[PluginCall]:
        route, steps = self._route, self.steps
        while True:
            for handler in route.tiers[self.index][self._folded :]:
                call = self._calls[handler.plugin]
                if (entry := call.answers.get(handler.name)) is None:
                    return []
                answer, ms, end_ms = entry
                self._folded += 1
                if self._rewrote and call.event is self.event:
                    self._seen.add(handler)
                status: Status = "pass"
                detail = None
                if answer is not None or self._rewrote:
                    self._quiet &= answer is None
                    status, detail = self._weigh(handler, call, {} if answer is None else read(self.hook, answer))
                    if call.notes and (note := call.notes.get(handler.name)):
                        # The verdict has the reason, unless the refusal had no effect.
                        detail = f"{detail} {note}" if detail and status not in ("block", "cancel", "ask") else note
                steps.append(_new(Step, (handler.plugin, handler.name, handler.tier, status, ms, end_ms, detail)))
                if self.ruling:
                    return []
            if not self._quiet or self.index + 1 == len(route.legs[0].tiers):
                rest = route.after(self.index + 1)
                return self._ask(Route(self.hook, (self._again, *rest.tiers)) if self._again else rest)
            self.index += 1  # the worker has gone on to the next tier by itself
            self._folded = 0
            self.tiers_asked += 1

    def _weigh(self, handler: Handler, call: PluginCall, result: Json | Failure) -> tuple[Status, str | None]:
        """Gives one answer its effect, in place of any that the handler gave on an earlier value."""
        self.warnings.pop(handler, None)
        if isinstance(result, Failure):
            return self._fail(handler, result)
        hook = self.hook
        reason = ruling.refusal_reason(hook, handler, result)
        if handler.on_error == "log":
            return ("log", reason or f"would set {', '.join(result)}") if result else ("pass", None)
        if reason and handler.on_error == "reject":
            earlier = [r for h, r in self._results.items() if h is not handler and isinstance(r, dict)]
            self.ruling = ruling.refused(hook, reason, result, earlier, self.event)
            return self.ruling.outcome, reason  # type: ignore[return-value]
        if hook.kind == "claim" and result.get("handled"):
            self.ruling = Ruling("handled", f"handled by {handler.plugin}/{handler.name}", result)
            return "handled", None
        if reason and hook.refusal:
            self.warnings[handler] = reason
            result = {key: value for key, value in result.items() if key != hook.refusal.field}
        rewritten = self._rewrite(handler, call, result)
        if isinstance(rewritten, Failure):
            return self._fail(handler, rewritten)
        earlier_result = self._results.get(handler)
        if handler in self._rewrote and isinstance(earlier_result, dict):
            result = earlier_result | result  # looking at its own work, it need not repeat its request for approval
        self._results[handler] = result
        if reason:
            return "warn", reason
        if rewritten:
            return rewritten, None
        if "requireApproval" in result:
            return "ask", result["requireApproval"]["title"]
        return "result" if result.keys() - {hook.rewrites, "outcome", "handled"} else "pass", None

    def _rewrite(self, handler: Handler, call: PluginCall, result: Json) -> Status | Failure | None:
        field = self.hook.rewrites
        if field not in result:
            return None
        event = unpack(call.event)
        value = event.get(field, {}) | result[field] if self.hook.overlays else result[field]
        if same(value, event.get(field, {})):
            return None
        if handler in self._rewrote:
            return _REWROTE_TWICE
        if call.event is not self.event:
            self._again += (handler,)
            return "superseded"
        try:
            rewritten = pack(event | {field: value})
            if len(rewritten) > self._max_bytes:
                raise LimitError(f"{len(rewritten):,} bytes, past the limit of {self._max_bytes:,}")
        except BusError as error:
            return Failure("limit", f"made a rewrite that cannot be sent ({error})")
        self.event = rewritten
        self._rewrites += ((handler.tier, rewritten),)
        self._seen = {handler}
        self._results.pop(handler, None)
        self._rewrote |= {handler}
        return "rewrite"

    def _fail(self, handler: Handler, failure: Failure) -> tuple[Status, str]:
        if handler.failure_blocks:
            self.ruling = ruling.failed(self.hook, failure.reason(handler), self.event)
        elif handler.on_error == "warn":
            self.warnings[handler] = f"{handler.plugin}/{handler.name} {failure.detail}"
        self._results.setdefault(handler, failure)  # a request for approval made earlier still stands
        return failure.kind, failure.detail

    def _conclude(self) -> None:
        if not self._results and self.hook.kind != "evaluate":
            self.ruling = Ruling("allow", None, {})
            return
        handlers = (h for tier in self.whole.tiers for h in tier)
        results = {h: self._results.get(h, {}) for h in handlers}
        self.ruling = ruling.merged(self.hook, results, self._original, self.event)
