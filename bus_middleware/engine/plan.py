"""From a roster to routes: whom to ask about an event, in what order, and which calls that takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby, takewhile

from bus_middleware.hooks.catalog import HOOKS, Hook
from bus_middleware.protocol.roster import OnError, Roster
from bus_middleware.protocol.wire import Wanted
from bus_middleware.tools.globs import ToolGlobs


@dataclass(frozen=True, slots=True, eq=False)
class Handler:
    """A declared handler with the operator's overrides applied."""

    plugin: str
    revision: str
    name: str
    tier: int
    budget_ms: int
    on_error: OnError
    is_shadow: bool
    failure_blocks: bool
    tools: ToolGlobs | None
    denial: str | None


Tier = tuple[Handler, ...]


class Leg:
    """What one call asks of one plugin."""

    def __init__(self, hook: Hook, tiers: tuple[Tier, ...]) -> None:
        self.hook = hook
        self.tiers = tiers
        self.head = tiers[0][0]
        self.handlers = [handler for tier in tiers for handler in tier]
        self.size = len(self.handlers)
        self.wanted = [[Wanted(name=h.name, budgetMs=h.budget_ms) for h in tier] for tier in tiers]
        self.shortest_budget_s = min(h.budget_ms for h in self.handlers) / 1000

    def times_by_name(self, ms: Sequence[float]) -> dict[str, float]:
        """They are of the last handlers, since a resend leaves out the first tiers. Too many are of none."""
        handlers = self.handlers[self.size - len(ms) :] if len(ms) <= self.size else []
        return {handler.name: own_ms for handler, own_ms in zip(handlers, ms, strict=False)}


class Route:
    """Tiers still to be asked, highest first. Routes are shared between events and never change."""

    def __init__(self, hook: Hook, tiers: tuple[Tier, ...], shadows: tuple[Handler, ...] = ()) -> None:
        self.hook = hook
        self.tiers = tiers
        self.shadows = shadows
        """They are in no tier: they are asked once the event has its ruling."""
        self._rests: dict[int, Route] = {}
        self._parts: dict[Tier, Route] = {}

    @cached_property
    def legs(self) -> tuple[Leg, ...]:
        """The next calls: one for each plugin in the top tier, or one for a run of tiers that one plugin has alone."""
        top = self.tiers[0]
        plugins = dict.fromkeys(h.plugin for h in top)
        if len(plugins) > 1:
            return tuple(Leg(self.hook, (tuple(h for h in top if h.plugin == plugin),)) for plugin in plugins)
        return (Leg(self.hook, tuple(takewhile(lambda tier: all(h.plugin in plugins for h in tier), self.tiers))),)

    @cached_property
    def revisions(self) -> dict[str, str]:
        return {handler.plugin: handler.revision for tier in self.tiers for handler in tier}

    def after(self, count: int) -> "Route":
        if count not in self._rests:
            self._rests[count] = Route(self.hook, self.tiers[count:])
        return self._rests[count]

    def together(self, handlers: Tier) -> "Route":
        """Some of its shadows as one tier. It is the same route each time, so that their calls can share a message."""
        if handlers not in self._parts:
            self._parts[handlers] = Route(self.hook, (handlers,))
        return self._parts[handlers]


class Plan:
    """A roster, arranged for deciding."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.revisions = {m.name: m.revision for m in roster.manifests if m.name not in roster.disabled}
        self.handlers: dict[str, list[Handler]] = {}
        """By hook, in the order that answers are folded: tier, plugin name, order of declaration."""
        for manifest in sorted(roster.manifests, key=lambda m: m.name):
            for spec in manifest.handlers if manifest.name in self.revisions else ():
                handler = Handler(
                    plugin=manifest.name,
                    revision=manifest.revision,
                    name=spec.name,
                    tier=spec.priority,
                    budget_ms=roster.overrides.budget_ms(manifest.name, spec),
                    on_error=spec.on_error,
                    is_shadow=spec.is_shadow,
                    failure_blocks=spec.on_error == "reject"
                    and (spec.on_failure or HOOKS[spec.hook].on_failure) == "block",
                    tools=ToolGlobs(spec.tools) if spec.tools else None,
                    denial=roster.overrides.denial(manifest.name, spec),
                )
                self.handlers.setdefault(spec.hook, []).append(handler)
        for handlers in self.handlers.values():
            handlers.sort(key=lambda h: -h.tier)
        self.enforced = {hook for hook, handlers in self.handlers.items() if not all(h.is_shadow for h in handlers)}
        """The hooks that have a handler which is no shadow."""
        self.has_shadows = any(h.is_shadow for handlers in self.handlers.values() for h in handlers)
        self.route = lru_cache(4096)(self._route)
        self.arrange = lru_cache(1024)(_arrange)

    def _route(self, hook: Hook, tool: str | None) -> Route:
        """An event that names no tool goes to every handler, so that no check is skipped."""
        handlers = self.handlers.get(hook.name, ())
        asked = (h for h in handlers if not (tool and h.tools) or h.tools.match_any_spelling(tool))
        return self.arrange(hook, tuple(asked))


def _arrange(hook: Hook, handlers: tuple[Handler, ...]) -> Route:
    shadows, handlers = tuple(h for h in handlers if h.is_shadow), tuple(h for h in handlers if not h.is_shadow)
    if hook.kind == "claim":
        return Route(hook, tuple((handler,) for handler in handlers), shadows)
    if hook.kind in ("evaluate", "observe"):
        return Route(hook, (handlers,) if handlers else (), shadows)
    return Route(hook, tuple(tuple(tier) for _, tier in groupby(handlers, key=lambda h: h.tier)), shadows)
