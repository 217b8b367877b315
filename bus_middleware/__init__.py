"""A bus in front of AI agents' actions. Names load on first use, so that short-lived commands start quickly."""

TYPE_CHECKING = False  # importing `typing` would cost every `busmw-hook` run several milliseconds
if TYPE_CHECKING:
    from bus_middleware.coordinator.bus import Bus as Bus
    from bus_middleware.coordinator.bus import connect as connect
    from bus_middleware.errors import BusError as BusError
    from bus_middleware.hooks.verdict import Verdict as Verdict
    from bus_middleware.hosts.python.blocking import connect_blocking as connect_blocking
    from bus_middleware.hosts.python.guard import Refused as Refused
    from bus_middleware.hosts.python.guard import guard as guard
    from bus_middleware.worker.context import Context as Context
    from bus_middleware.worker.plugin import Plugin as Plugin

_HOMES = {
    "Bus": "coordinator.bus",
    "BusError": "errors",
    "Context": "worker.context",
    "Plugin": "worker.plugin",
    "Refused": "hosts.python.guard",
    "Verdict": "hooks.verdict",
    "connect": "coordinator.bus",
    "connect_blocking": "hosts.python.blocking",
    "guard": "hosts.python.guard",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
