from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

MAX_CALLS = 4096
"""In flight. As many of each kind are remembered for messages that come later."""


class Recent(dict[Key, Value]):
    """Forgets its oldest entry when it is full."""

    def __setitem__(self, key: Key, value: Value) -> None:
        super().__setitem__(key, value)
        if len(self) > MAX_CALLS:
            del self[next(iter(self))]
