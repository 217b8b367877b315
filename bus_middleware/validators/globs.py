"""Lists of paths and globs: whether one covers a path, and whether a wildcard or a folder leads to one."""

import re
import unicodedata
from fnmatch import fnmatchcase

import re2

from bus_middleware.validators.places import GLOB_CHARACTER

_TOKEN = re.compile(r"\*\*/|\*+|\[[!^]?[^\]/]+\]|.", re.DOTALL)
_MEANING = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_SPELLS_A_NAME = re.compile(r"^[\w.]|\w")


class Globs:
    """Paths and globs, each with all that lies under it; `!glob` is an exception.

    Letter case and Unicode form are ignored, as macOS ignores them. Matching takes linear time.
    """

    def __init__(self, globs: list[str]) -> None:
        self.globs = [glob for glob in globs if not glob.startswith("!")]
        self._any, self._exceptions = _compile(self.globs), _compile([g[1:] for g in globs if g.startswith("!")])
        self._anchored = [glob for glob in self.globs if glob.startswith("/")]
        self._anywhere = [(glob, _folded(glob).split("/")[1:]) for glob in self.globs if not glob.startswith("/")]

    def match(self, path: str) -> str | None:
        """The glob that covers an absolute path, if one does."""
        if not self.globs:
            return None
        text = _folded(path).encode()
        found = self._any.Match(text)
        return self.globs[min(found)] if found and not self._exceptions.Match(text) else None

    def excepts(self, path: str) -> bool:
        return bool(self._exceptions.Match(_folded(path).encode()))

    def anchored_reached_by(self, pattern: str, *, holders: bool) -> str | None:
        """An anchored glob that the shell pattern can name or, with `holders`, one whose folder it can."""
        stem = GLOB_CHARACTER.split(pattern, 1)[0].lower()
        for glob in self._anchored:
            lower = glob.lower()
            if lower.startswith(stem) or stem.startswith(lower.partition("*")[0]):
                named, holds = steps_matched(pattern.lower(), lower)
                if (named or (holds and holders)) and not self.excepts(pattern):
                    return glob
        return None

    def named_by(self, pattern: str, *, holders: bool = False, dotfiles: bool = False) -> str | None:
        """A glob for any depth whose names the pattern's last steps spell, whole or in part.

        `.e*` spells `.env`, and `*` does not. With `holders`, `.claude` will do for `.claude/settings.json`. With
        `dotfiles`, a wildcard matches a leading dot, as it does in a search.
        """
        steps = _folded(pattern).split("/")
        for glob, names in self._anywhere:
            for count in range(1 if holders else len(names), len(names) + 1):
                given = steps[-count:]
                is_suffix = given[0][:2] == "*." and given[0][1:].rstrip(".*") != names[0]  # such as *.ts
                spelled = _SPELLS_A_NAME.search(given[0]) and not is_suffix
                pairs = zip(given, names, strict=False)
                if spelled and all(_step_matches(a, b, dotfiles) for a, b in pairs) and not self.excepts(pattern):
                    return glob
        return None


def steps_matched(glob: str, path: str) -> tuple[bool, bool]:
    """Whether the shell glob can name `path` or something in it; and whether it can name a folder that holds it."""
    wanted, steps = glob.rstrip("/").split("/"), path.rstrip("/").split("/")
    for at, (pattern, step) in enumerate(zip(wanted, steps, strict=False)):
        if pattern == "**":
            return any(_step_matches(wanted[-1], each) for each in steps[at:] if each != "*"), False
        if not _step_matches(pattern, step):
            return False, False
    return len(wanted) >= len(steps), len(wanted) < len(steps)


def _step_matches(pattern: str, step: str, dotfiles: bool = False) -> bool:
    if pattern == step:
        return True
    if len(pattern) > 255 or (step.startswith(".") and not pattern.startswith(".") and not dotfiles):
        return False
    if GLOB_CHARACTER.search(step) and fnmatchcase(pattern, step):
        return True
    return GLOB_CHARACTER.search(pattern) is not None and fnmatchcase(step, pattern)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _compile(globs: list[str]) -> "re2.Set":
    options = re2.Options()
    options.log_errors = False
    matcher = re2.Set.FullMatchSet(options)
    for glob in globs:
        pattern = "".join(map(_translate, _TOKEN.findall(_folded(glob).rstrip("/"))))
        try:
            matcher.Add(f"(?s){pattern}(?:/.*)?")
        except re2.error:
            raise ValueError(f"{glob!r} is not a valid glob") from None
    matcher.Compile()
    return matcher


def _translate(token: str) -> str:
    if token.startswith("[") and len(token) > 1:
        return token.replace("\\", "\\\\").replace("[!", "[^", 1)
    return _MEANING.get(token) or str(re2.escape(token))
