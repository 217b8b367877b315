"""What `install` and `doctor` hand to a dialect. `busmw-hook` itself never loads this."""

import json
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.own_verdicts import FAILED, GUARDING

PROGRAM = "busmw-hook"
PYTHON_FLAGS = "-IS"
_FOLDER = Path(__file__).absolute().parent
START = [sys.executable, PYTHON_FLAGS, str(_FOLDER / PROGRAM)]
FRONT = ["/bin/bash", "-p", str(_FOLDER / "via-standby")]
"""Goes before START, to hand the work to the standby."""
HAS_STANDBY = sys.platform == "linux" and Path(FRONT[0]).exists()
GUARDING_S = 600
"""Long enough to wait for an approval."""
OBSERVING_S = 3
"""The most that Codex grants `SessionEnd`."""

Fault = tuple[str, str]
"""What is wrong and what that means for calls; and the remedy."""


@dataclass(frozen=True)
class Commands:
    """The command lines that run `busmw-hook` for one agent."""

    agent: str
    events: Mapping[str, str]
    home: Path
    adds_event: bool = False
    """Whether the command says which event it is for, since the payload does not."""

    @property
    def words(self) -> list[str]:
        return [*(FRONT if HAS_STANDBY else ()), *self._plain_words]

    @property
    def _plain_words(self) -> list[str]:
        return [*START, self.agent, "--home", str(self.home)]

    def guards(self, event: str) -> bool:
        return self.events[event] in GUARDING

    def timeout_s(self, event: str) -> int:
        return GUARDING_S if self.guards(event) else OBSERVING_S

    def hook(self, event: str, fallback: Json | None = None) -> str:
        """If `busmw-hook` fails, the shell prints `fallback`, or else exits with 2."""
        on_failure = f"echo {shlex.quote(json.dumps(fallback))}" if fallback else f'{{ echo "{FAILED}" >&2; exit 2; }}'
        command = shlex.join([*self.words, *(["--event", event] if self.adds_event else [])])
        # On an event that only observes, exit code 2 would make some agents carry on with a turn that is over.
        return f"{command} --timeout {GUARDING_S} || {on_failure}" if self.guards(event) else f"{command} || exit 1"

    def filter(self, kind: str) -> str:
        """`kind` is `shell`, `inline` or `server`. The program and its arguments follow."""
        return shlex.join([*(self.words if kind == "shell" else self._plain_words), "--filter", kind, "--"])


class AskAgent(Protocol):
    def __call__(
        self, command: Sequence[str], about: Sequence[Path], question: Callable[[list[str]], list[str]]
    ) -> list[str] | None:
        """Puts a question to the agent's program, unless the files that it is `about` are as they were last time.

        `question` gets the command with the program's full path. None if there is no such program, or no answer.
        """


@dataclass(frozen=True)
class Inspection:
    path: Path
    """The file that holds our hooks."""
    project: Path
    read: Callable[[Path], Json]
    """The content of a JSON or TOML file; empty if there is none."""
    ask: AskAgent

    def managed(self, *folders: str) -> list[Path]:
        """The files that an administrator may have put in these folders."""
        names = ("managed-settings.json", "managed-settings.d/*.json")
        return [file for folder in folders for name in names for file in sorted(Path(folder).glob(name))]

    @property
    def folders(self) -> list[Path]:
        """The project and the folders above it, as far as the top of its repository."""
        above = [self.project, *self.project.parents]
        top = next((number for number, folder in enumerate(above) if (folder / ".git").exists()), 0)
        return above[: top + 1]
