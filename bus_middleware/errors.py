"""Every error that this package raises. Each message is one line, for a person in a hurry."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

from bus_middleware.masking import shorten

if TYPE_CHECKING:
    from pydantic import ValidationError


class BusError(Exception):
    """The root of them all."""


class EventError(BusError):
    """The host's mistake: an unknown hook, or an event of the wrong shape."""


class LimitError(BusError):
    """A value is past a stated limit."""


class PluginError(BusError):
    """A plugin cannot be loaded, or may not register."""


class PolicyError(BusError):
    """The policy file is wrong; the message names the file and the key."""


class ProtocolError(BusError):
    """A peer sent something that is not a message of this protocol."""


class RequestError(BusError):
    """The service understood a request and turned it down."""


class UnavailableError(BusError):
    """NATS, the service or its store cannot be reached. Trying again later may work."""


class WrongTypeError(BusError):
    """A field has a type that the condition cannot judge. The message names it, and says what to send."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suffix for a message about an unknown name; empty if nothing is near."""
    nearest = get_close_matches(word[:100], list(known), n=1)
    return f" (did you mean {nearest[0]}?)" if nearest else ""


def explain(error: "ValidationError", root: str = "") -> str:
    """The first fault as `path.to.key: what is wrong`. The value is left out, since it may be a secret."""
    fault = error.errors(include_input=False)[0]
    path = ".".join(shorten(str(part), 100) for part in (root, *fault["loc"]) if part != "")
    wording = {"missing": "is required", "extra_forbidden": "is not a known field"}
    message = wording.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{path}: {message}" if path else message
