"""An objection to a command."""

from typing import NamedTuple


class Objection(NamedTuple):
    rule: str
    fault: str
    """Goes on from the command: "... discards uncommitted work"."""
    advice: str
    certain: bool = True
    """If not, a person is asked."""
    note: str | None = None
    """For the operator: how to lift it."""
