"""One program with its arguments, as it would run; and the reading of its options."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from bus_middleware.masking import shorten
from bus_middleware.validators.places import absolute

# Text that cannot be known beforehand is marked inside the string, so that it can be joined, split and passed on.
UNKNOWN = "\uf8f0"
FETCHED = f"{UNKNOWN}\uf8f1"
"""Unknown, and from the network."""
SECRET = f"{UNKNOWN}\uf8f2={UNKNOWN}"
"""The text of a secret file. It has the form of a setting, so `env` and `export` take it for one."""
EVERY_PROCESS = f"{UNKNOWN}\uf8f3"
"""The ids of processes that were picked by a name which many share, or not picked at all."""
SOME = "…"
"""A file's name that is unknown, but picked from a known folder."""


@dataclass(slots=True)
class Command:
    words: list[str]
    cwd: str
    stdin: str | None = None
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    """Files of redirections, like `reads`."""
    remote: bool = False
    """It runs on another machine or in a container, where our folders mean nothing."""
    guessed: bool = False
    """It was spotted in another language's code, and may be only text."""
    appends: bool = False
    """Its redirection is `>>`, or it is `tee -a`."""
    output: str | None = None
    """The file that its standard output goes to."""
    absent: str | None = None
    """A file that is known not to be there."""
    runs_others: bool = False
    """Its arguments are a command, which is judged by itself."""
    program: str = ""

    def __post_init__(self) -> None:
        name = self.words[0].rpartition("/")[2].rstrip("\r").lower() if self.words else ""
        self.program = name.removesuffix(".exe")
        if self.program == "tee" and ProgramOptions(self.args).has("-a --append"):
            self.appends = True

    @property
    def args(self) -> list[str]:
        return self.words[1:]

    def path(self, word: str) -> str:
        """Absolute, unless it starts with something unknown."""
        return word if word.startswith(UNKNOWN) else located(word, self.cwd)

    def running(self, words: list[str], folder: str | None = None) -> "Command":
        """Another command that this one starts."""
        return replace(
            self, words=words, cwd=self.path(folder) if folder else self.cwd, reads=(), writes=(), runs_others=False
        )

    def __str__(self) -> str:
        words = [*self.words[:40], *(f"> {file}" for file in self.writes[:5])]
        text = " ".join(shorten(word, 200) for word in words).replace(FETCHED, "$(curl …)")
        return text.replace(SECRET, UNKNOWN).replace(EVERY_PROCESS, UNKNOWN).replace(UNKNOWN, "$…")


def located(path: str, cwd: str) -> str:
    return f"{UNKNOWN}/{path}" if cwd.startswith(UNKNOWN) and not path.startswith("/") else absolute(path, cwd)


@cache
def names(text: str) -> frozenset[str]:
    """A set of names, from a constant that lists them with spaces between."""
    return frozenset(text.split())


class ProgramOptions:
    """Arguments as getopt reads them. `valued` lists the options that take a value.

    With `leading`, the first operand ends the options, as it does for a program that runs another.
    """

    def __init__(self, args: list[str], valued: str = "", *, leading: bool = False) -> None:
        takes_value = names(valued)
        self.flags: dict[str, str] = {}
        self.operands: list[str] = []
        rest = iter(args)
        for arg in rest:
            if arg == "--":
                self.operands += rest
            elif arg.startswith("--"):
                name, equals, value = arg.partition("=")
                self.flags[name] = next(rest, "") if not equals and name in takes_value else value
            elif arg.startswith("-") and arg != "-":
                for end, letter in enumerate(arg[1:64], 2):
                    if (name := f"-{letter}") in takes_value:
                        self.flags[name] = arg[end:] or next(rest, "")
                        break
                    self.flags[name] = ""
            else:
                self.operands.append(arg)
                if leading:
                    self.operands += rest

    def value(self, options: str) -> str | None:
        """The value of whichever of `options` is given. A long one may be cut short, as getopt allows."""
        for flag, value in self.flags.items():
            if flag in names(options) or (len(flag) > 3 and f" {flag}" in f" {options}"):
                return value
        return None

    def has(self, options: str) -> bool:
        return self.value(options) is not None


def git_options(command: Command) -> ProgramOptions:
    """Its operands are the subcommand and that one's arguments."""
    return ProgramOptions(
        command.args, "-C -c --git-dir --work-tree --namespace --config-env --attr-source", leading=True
    )
