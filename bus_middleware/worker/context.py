"""A handler's second argument."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from bus_middleware.hooks.codec import unpack
from bus_middleware.hooks.events import HostContext
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.wire import Call

Ask = Callable[[str, Json], Awaitable[Json]]
"""Sends one request to the service, as this plugin: a verb and a body go in, the reply comes out."""


class Context:
    """The host's `ctx`, and what the bus adds to it.

    The host's fields are attributes: those of `HostContext` (`agent_id`, `session_key`, `cwd` and so on), and any
    others under the names that the host gave them.
    """

    cancelled = False
    """Turns true when the budget ends or the host gives up. Nobody will read the result then."""

    def __init__(self, call: Call, handler: str, ask: Ask) -> None:
        self._call = call
        self._handler = handler
        self._ask = ask

    @property
    def event_id(self) -> str:
        """The same for every delivery of one event: a handler that counts, counts by this."""
        return self._call["eventId"]

    @property
    def now(self) -> datetime:
        """The event's time, in UTC. Use it in place of the clock, so that `--now` and replay work."""
        return datetime.fromtimestamp(self._call["now"] / 1000, UTC)

    @property
    def rewrote(self) -> bool:
        """Whether this handler's own rewrite is already in the event."""
        return self._handler in self._call.get("rewrote", ())

    def wire(self) -> Json:
        """The host's fields as it sent them."""
        return unpack(self._call["ctx"])  # type: ignore[no-any-return]

    @cached_property
    def _host(self) -> HostContext:
        return HostContext.model_validate(self.wire())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._host, name)
