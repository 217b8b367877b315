"""Globs over tool names. One that makes a rule apply is widened to every spelling; one that permits never is."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache

from bus_middleware.tools.names import spellings, without_punctuation

_spellings = lru_cache(1024)(spellings)
_OF_ANOTHER_SYNTAX = re.compile(r"""[,;|{}()^$\\"'`\u2018-\u201f\u3001\uff0c\uff1b]|^[\s!]|\s$|(?<![^_])\.[*+]""")
"""Marks of a list, a regular expression, a quotation or an exception. As a glob it would match no real tool."""


def check_glob(glob: str) -> str:
    if found := _OF_ANOTHER_SYNTAX.search(glob):
        raise ValueError(
            f"{glob!r:.80} would match no tool because of {found[0]!r}; list each name apart, "
            "with * for any text and ? for any one character, as in [deploy, publish_*]"
        )
    return glob


class ToolGlobs:
    """Letter case is ignored."""

    def __init__(self, globs: Iterable[str]) -> None:
        globs = list(globs)
        self._as_written = _compile(globs)
        self._widened = _compile([*globs, *(without_punctuation(glob) for glob in globs if "[" not in glob)])

    def match_any_spelling(self, tool_name: str) -> bool:
        """For a rule that restricts."""
        return self.match_exactly(tool_name) or any(map(self._widened.match, _spellings(tool_name)))

    def match_exactly(self, tool_name: str) -> bool:
        """For a rule that lets something through: another server's tool of the same name must not pass for it."""
        return self._as_written.match(tool_name) is not None


def _compile(globs: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, dict.fromkeys(globs))), re.IGNORECASE)
