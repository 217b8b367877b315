"""A handler's second argument."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from bus_middleware.errors import ProtocolError
from bus_middleware.hooks.events import HostContext
from bus_middleware.hooks.model import Json
from bus_middleware.masking import process_masker, quote_masker
from bus_middleware.protocol.audit import CALLER_NAMES, Complaint
from bus_middleware.protocol.codec import unpack
from bus_middleware.protocol.state import Placement, session_of
from bus_middleware.protocol.wire import Call
from bus_middleware.worker.requests import ServiceRequests
from bus_middleware.worker.state import SessionState


class Context:
    """The host's `ctx`, and what the bus adds to it.

    The host's fields are attributes: those of `HostContext` (`agent_id`, `session_key`, `cwd` and so on), and any
    others under the names that the host gave them.
    """

    cancelled = False
    """Turns true when the budget ends or the host gives up. Nobody will read the result then."""
    note: str | None = None
    """Set it to tell the operator about a result, such as how to lift a refusal. The model does not see it."""

    def __init__(self, call: Call, handler: str, ask: ServiceRequests, hook: str, in_shadow: bool = False) -> None:
        self.in_shadow = in_shadow
        """Whether the host has its verdict already, and may have gone on to later events."""
        self._call = call
        self._handler = handler
        self._ask = ask
        self._hook = hook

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

    @property
    def event_bytes(self) -> int:
        """The event's size as it came, by which a handler can tell that it should work in a thread."""
        return len(self._call["event"])

    @cached_property
    def state(self) -> SessionState:
        """This plugin's state in the event's session."""
        origin = {"hook": self._hook, "eventId": self.event_id, "now": self._call["now"]}
        return SessionState(self._ask, origin, session_of(self.wire()))

    async def inject(
        self,
        text: str,
        *,
        idempotency_key: str | None = None,
        ttl_ms: int | None = None,
        placement: Placement = "prepend_context",
    ) -> bool:
        """Queues text for the model's next turn in this session.

        Returns False if one with this key is queued already, or the operator has turned allowPromptInjection off.
        """
        fields = {"text": text, "idempotencyKey": idempotency_key, "ttlMs": ttl_ms, "placement": placement}
        return bool((await self.state.request("inject", **fields))["enqueued"])

    async def _log_complaint(self, tool_name: str, text: str) -> None:
        """For the script runner: gives the log a record of what this handler found wrong with a result."""
        names = {key: value for key, value in self.wire().items() if key in CALLER_NAMES}
        said = Complaint(eventId=self.event_id, handler=self._handler, toolName=tool_name, text=text, ctx=names)
        await self._ask.repeating("complaint", dict(said))

    def mask(self, said: Any, *, for_approver: bool = False) -> Any:
        """Text or JSON data without the secrets in it, and without any piece of a secret that the event holds.

        Personal data counts as a secret if the policy has `pii`. An approver is shown that of the call's params.
        """
        if for_approver not in self._masks:
            masker, source = process_masker(), []
            for packed in filter(masker.suspect, (self._call["event"], self._call["ctx"])):
                with suppress(ProtocolError):  # no handler has read what cannot be decoded
                    source.append(unpack(packed))
            if for_approver and source:
                masker = masker.sparing(source[0].get("params", {}))
            self._masks[for_approver] = quote_masker(source, masker)
        return self._masks[for_approver](said)

    def wire(self) -> Json:
        """The host's fields as it sent them."""
        return unpack(self._call["ctx"])  # type: ignore[no-any-return]

    @cached_property
    def _masks(self) -> dict[bool, Callable[[Any], Any]]:
        return {}  # making one takes as long as reading the event

    @cached_property
    def _host(self) -> HostContext:
        return HostContext.model_validate(self.wire())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._host, name)
