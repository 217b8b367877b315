"""What `busmw install` and `busmw doctor` ask of each host."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from tempfile import TemporaryDirectory

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import FAILURES

MAX_FILE_BYTES = 4 * 1024 * 1024


def read_text(path: Path) -> str | None:
    """None if there is no such file. Line ends, and bytes that are not UTF-8, survive a `Change`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(data) > MAX_FILE_BYTES:
        raise BusError(f"{path} is past the limit of {MAX_FILE_BYTES >> 20} MiB")
    return data.decode(errors="surrogateescape")


@dataclass(frozen=True)
class Change:
    """One file's text before and after; None where there is no file."""

    path: Path
    before: str | None
    after: str | None

    def diff(self) -> list[str]:
        before, after = ((text or "").splitlines() for text in (self.before, self.after))
        return list(unified_diff(before, after, str(self.path), str(self.path), n=1, lineterm=""))

    def apply(self) -> None:
        """All or nothing. Writes through a symlink, and keeps the file's mode and owner; a new file is private."""
        if read_text(self.path) != self.before:
            raise BusError(f"{self.path} changed just now; try again")
        if self.after is None:
            self.path.unlink()
            return
        target = self.path.resolve()
        if self.before is not None and not os.access(target, os.W_OK):
            raise BusError(f"{target} is read-only; make it writable, or copy in what --dry-run prints")
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.touch(0o600)
            draft.write_bytes(self.after.encode(errors="surrogateescape"))
            if self.before is not None:
                shutil.copymode(target, draft)
                with suppress(PermissionError):
                    os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            draft.replace(target)


@dataclass(frozen=True)
class Diagnosis:
    """One thing that `doctor` has checked."""

    subject: str
    text: str
    remedy: str | None = None
    """How to mend it, if it is broken."""
    optional: bool = False
    """The remedy is advice: nothing is broken."""

    @property
    def ok(self) -> bool:
        return self.remedy is None or self.optional


class Installer(ABC):
    """One host's settings. It finds them by the host's own variables, and writes nothing.

    Any method may raise BusError, for a settings file that is broken: `install` stops, and `doctor` reports it.
    `SettingsFile` edits JSON and JSON5 files without loss.
    """

    name: str

    @abstractmethod
    def install(self) -> list[Change]:
        """What would wire the host to this BUSMW_HOME, in the order to apply it. Empty if all is in place."""

    @abstractmethod
    def remove(self) -> list[Change]:
        """What would undo `install`, and nothing else. Empty if it is not installed."""

    @abstractmethod
    def installed(self) -> bool:
        """Whether any of it is there, working or not. `doctor` examines only such hosts."""

    def variable_faults(self, project: Path) -> list[Diagnosis]:
        """Those of `faults` that this process's variables can cause, which the service cannot see."""
        return []

    @abstractmethod
    def faults(self, project: Path) -> list[Diagnosis]:
        """Whatever in its settings lets calls go unchecked in that folder. It sends nothing to the bus."""

    @abstractmethod
    def examine(self, probe_tool: str) -> Iterator[Diagnosis]:
        """For `doctor`: checks the settings, then sends one `before_tool_call` through the adapter as installed.

        That probe names `probe_tool`, has no params and runs nothing. It goes with `approval: "nobody"`, and with
        `ctx.host` set to "doctor" so that `status` does not take it for the host. `judge_probe` reads its verdict.
        `doctor` checks the bus and its workers itself.
        """

    def next_steps(self) -> list[str]:
        """What the user must still do after `install`."""
        return []


def judge_probe(host: str, verdict: Json) -> Diagnosis:
    """Any answer from a handler, a refusal too, shows that calls reach it."""
    steps = verdict.get("steps") or []
    if failure := next((step for step in steps if step["status"] in FAILURES), None):
        text = f"the probe reached the bus, but {failure['plugin']}/{failure['handler']} failed ({failure['status']})"
        return Diagnosis(host, text, f"see the cause with `busmw log {verdict['id']}`; start its worker if it has none")
    if steps:
        return Diagnosis(host, f"a probe went to {steps[0]['plugin']}/{steps[0]['handler']} and came back")
    if verdict["outcome"] == "allow" and "id" in verdict:
        return Diagnosis(host, "a probe went to the bus and came back; no handler had to be asked")
    reason = verdict.get("reason") or "the bus cannot be reached"
    return Diagnosis(
        host, f"the probe reached no worker: {reason}", "start the bus with `busmw up`, and mend it as above"
    )
