"""Keeps what an agent's program said of its settings, until they or the program change."""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from time import time

from bus_middleware.hosts.agents.notes import Notes
from bus_middleware.runtime.home import home_folder

RETRY_S = 60
"""How long a program that gave no answer is left alone."""


class KeptAnswers:
    def __init__(self) -> None:
        self.missing: list[str] = []
        """Each command that gave no answer."""

    def ask(
        self, command: Sequence[str], about: Sequence[Path], question: Callable[[list[str]], list[str]]
    ) -> list[str] | None:
        """A process whose PATH lacks the program, such as a detached bus, uses the one that was found last."""
        notes = Notes(str(home_folder()), command[0])
        topic = sha256(json.dumps(list(map(str, about))).encode()).hexdigest()[:16]
        known = notes.read(topic) or {}
        answer: list[str] | None = None
        if program := shutil.which(command[0]) or shutil.which(notes.read("program") or command[0]):
            stamps = [_stamp(path) for path in (Path(program), *about)]
            answer = known.get("answer")
            if known.get("stamps") != stamps or (answer is None and time() > known["at"] + RETRY_S):
                answer = None
                with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                    answer = question([program, *command[1:]])
                notes.write("program", program)
                notes.write(topic, {"stamps": stamps, "answer": answer, "at": time()})
        if answer is None:
            self.missing.append(" ".join(command))
        return answer


def _stamp(path: Path) -> list[int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns]
