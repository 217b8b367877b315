"""Follows the text of secret files through a command line, so that it may go to a program and not to the screen."""

import re
from itertools import chain

from bus_middleware.tools.paths import MAX_PATH, with_home
from bus_middleware.validators.globs import Globs
from bus_middleware.validators.places import GLOB_CHARACTER, alternatives, within
from bus_middleware.validators.shell.command import SECRET, Command, ProgramOptions
from bus_middleware.validators.shell.viewers import SEARCHERS, hides_text, hides_values, searched_patterns, viewed

_SETTINGS = re.compile(r"(?i)\.(?:env|vars|npmrc|pypirc|my\.cnf|aws/credentials|properties)(?:[._*-][^/]*)?$")


def holds_settings(path: str) -> bool:
    """Whether each secret in the file follows a name and `=`."""
    return _SETTINGS.search(path[-200:]) is not None


class SecretFiles:
    def __init__(self, globs: Globs, workspace: str, home: str) -> None:
        self._globs, self._workspace, self._home = globs, workspace, home
        self.last_read: tuple[Command, str, str] | None = None
        """The last command that read one, with the path and the glob that covers it."""

    def find(self, command: Command, word: str, *, whole: bool = False, dotfiles: bool = False) -> str | None:
        """The glob of a secret file that the word names. With `whole`, also of one in that folder."""
        if not word or len(word) > MAX_PATH:
            return None
        path = command.path(with_home(word, self._home))
        glob = self._globs.match(path)
        if not glob and GLOB_CHARACTER.search(word):
            glob = self._globs.named_by(path, dotfiles=dotfiles or "**" in word)
            whole = whole and not within(path, self._workspace)
            glob = glob or self._globs.anchored_reached_by(path, holders=whole)
        elif not glob and whole and not within(path, self._workspace):
            glob = self._globs.anchored_reached_by(path, holders=True)
        return glob

    def holds(self, command: Command, word: str, *, whole: bool = False, dotfiles: bool = False) -> bool:
        """As `find`, for a file that the command reads."""
        if glob := self.find(command, word, whole=whole, dotfiles=dotfiles):
            self.last_read = command, command.path(with_home(word, self._home)), glob
        return glob is not None

    def keeps(self, command: Command, word: str) -> bool:
        """Whether a secret that is written to this file stays unseen."""
        return word == "/dev/null" or bool(word and self._globs.match(command.path(word)))

    def printed_by(self, command: Command, files: dict[str, str]) -> bool:
        """`files` holds the text of those that this command line has written."""
        words = viewed(command) if self._globs.globs else []
        if not words:
            return False
        searches = command.program in SEARCHERS
        whole = searches and (command.program in ("rg", "ag") or ProgramOptions(command.args).has("-r -R --recursive"))
        piped = any(SECRET in (command.stdin or "" if word == "-" else files.get(word, "")) for word in words)
        globs = searched_patterns(command) if searches else ()
        patterns = (each for glob in globs if glob.count("{") < 8 for each in alternatives(glob))
        reads = chain(
            [piped],
            (word != "-" and self.holds(command, word, whole=whole) for word in words),
            (self.holds(command, pattern, dotfiles=True) for pattern in patterns),
        )
        return any(read and self._shows_the_last_read(command) for read in reads)

    def _shows_the_last_read(self, command: Command) -> bool:
        is_settings = self.last_read is not None and holds_settings(self.last_read[1])
        return not (hides_text(command) or (is_settings and hides_values(command)))
