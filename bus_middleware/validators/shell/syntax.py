"""The tree of a shell script. It keeps what decides which commands may run, and with which words."""

from dataclasses import dataclass, field
from enum import Enum


class ShellSyntaxError(Exception):
    """The text is not bash, or not bash that this parser knows."""


class Brace(Enum):
    """An unquoted character of `{a,b}`."""

    OPEN = "{"
    COMMA = ","
    CLOSE = "}"


@dataclass(slots=True)
class Variable:
    """`$name` or `${name<operator><argument>}`. With no name it is a value that is never worked out."""

    name: str
    quoted: bool
    operator: str = ""
    argument: "Word" = field(default_factory=list)


@dataclass(slots=True)
class Substitution:
    """`$(script)`; or `<(script)` and `>(script)`, which stand for a file."""

    script: "Node"
    quoted: bool
    opener: str = "$("


Part = str | Brace | Variable | Substitution
Word = list[Part]


@dataclass(slots=True)
class Redirect:
    operator: str
    target: Word
    """A file; or the text, for a here-document or a here-string."""
    descriptor: str = ""
    """The number before the operator, if there is one."""


@dataclass(slots=True)
class Assignment:
    name: str
    values: list[Word]
    is_array: bool
    appends: bool


@dataclass(slots=True)
class Simple:
    words: list[Word]
    assignments: list[Assignment] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)


@dataclass(slots=True)
class Block:
    steps: "list[Node]"


@dataclass(slots=True)
class Pipeline:
    """Each stage runs in a process of its own. A job in the background is a pipeline of one."""

    stages: "list[Node]"


@dataclass(slots=True)
class Subshell:
    body: "Node"


@dataclass(slots=True)
class Branch:
    """What may run or may not."""

    body: "Node"
    absent: Word | None = None
    """A file that is not there if it runs, as after `test -f FILE ||`."""


@dataclass(slots=True)
class ShellLoop:
    name: str
    values: list[Word]
    body: "Node"


@dataclass(slots=True)
class Function:
    name: str
    body: "Node"


@dataclass(slots=True)
class Redirected:
    body: "Node"
    redirects: list[Redirect]


Node = Simple | Block | Pipeline | Subshell | Branch | ShellLoop | Function | Redirected
