"""RE2 over UTF-8 bytes: time is linear, and a key between Chinese characters has boundaries like any other."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any


def _options(*, capture: bool) -> Any:
    import re2  # most commands mask nothing

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    options.never_capture = not capture
    options.log_errors = False
    return options


def compile_bytes(pattern: str, *, capture: bool = True) -> Any:
    import re2

    return re2.compile(pattern.encode(), _options(capture=capture))


def hint_set(hints: Sequence[str]) -> Callable[[bytes], Iterable[int]]:
    """Gives the numbers of the hints that some data may hold, from one pass over it."""
    import re2

    patterns = re2.Set.SearchSet(_options(capture=False))
    for hint in hints:
        patterns.Add(hint.encode())
    patterns.Add(b"")  # always found: RE2 reports a search that ran out of memory as one that found nothing
    patterns.Compile()

    def search(data: bytes) -> Iterable[int]:
        found = patterns.Match(data)
        return [number for number in found if number < len(hints)] if found else range(len(hints))

    return search
