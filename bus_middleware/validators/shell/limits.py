"""One allowance of work for a whole command line, so that no loop, expansion or nested script can hold the worker."""

from bus_middleware.errors import LimitError

MAX_CHARACTERS = 1 << 20
MAX_STEPS = 20_000
MAX_DEPTH = 40
CHARACTERS_A_STEP = 256


class Allowance:
    """A step is a word, a quoted piece or a command, read or expanded. `with allowance:` goes one level deeper."""

    def __init__(self) -> None:
        self._steps = MAX_STEPS
        self._depth = 0

    def spend(self, characters: int = 0) -> None:
        self._steps -= 1 + characters // CHARACTERS_A_STEP
        if self._steps < 0:
            raise LimitError(f"{MAX_STEPS} words and expansions")

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise LimitError(f"{MAX_DEPTH} levels of nesting")

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
