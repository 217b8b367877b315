"""Projects whose own busmw.yaml a person has trusted.

The bus reads copies in its home, made at that moment. So an agent that edits the project's files can neither take a
check away nor have its own code run, and a script cannot import what lies beside the original.
"""

import filecmp
import hashlib
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from bus_middleware.errors import BusError, explain
from bus_middleware.hooks.model import Model
from bus_middleware.policy.parts import Inclusion
from bus_middleware.protocol.digest import digest
from bus_middleware.runtime.home import home_folder, make_home, read_home, write_home
from bus_middleware.validators.documents import read_bytes

PROJECT_FILE = "busmw.yaml"
TRUST_FILE = "trusted.json"
_COPIES = "trusted"


class Project(Model):
    folder: str
    name: str
    """The prefix of its validators' names."""
    copies: dict[str, str] = {}
    """The digest of each of its files, by the original's path."""

    @property
    def path(self) -> Path:
        return Path(self.folder, PROJECT_FILE)

    @property
    def revision(self) -> str:
        return digest(self.copies)[:12]

    def scope(self, source: Callable[[Path], Path] | None = None) -> Inclusion:
        return Inclusion(f"{self.path}: ", f"{self.name}.", workspace=self.folder, source=source or self.copy_of)

    def copy_of(self, original: Path) -> Path:
        if str(original) not in self.copies:
            raise ValueError(f"{original} has not been trusted; run `busmw trust {self.folder}`")
        return home_folder() / _COPIES / self.copies[str(original)] / original.name

    def take_copy(self, original: Path) -> Path:
        """Copies the file the first time that it is asked for, so that what is checked is what is trusted."""
        if str(original) not in self.copies:
            content = read_bytes(original)
            self.copies[str(original)] = hashlib.sha256(content).hexdigest()
            copy = make_home() / self.copy_of(original)
            if not (copy.exists() and copy.read_bytes() == content):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
        return self.copy_of(original)

    def changed_file(self) -> Path | None:
        """One that differs from its copy. A project that is gone has none."""
        return next(
            (path for path in map(Path, self.copies) if Path(self.folder).is_dir() and self._differs(path)), None
        )

    def _differs(self, original: Path) -> bool:
        with suppress(OSError):
            return not filecmp.cmp(original, self.copy_of(original), shallow=False)
        return True


class TrustedProjects(Model):
    format: Literal[1] = 1
    projects: list[Project] = []


def read_trusted() -> list[Project]:
    try:
        return TrustedProjects.model_validate(read_home(TRUST_FILE)).projects
    except ValidationError as error:
        raise BusError(f"{home_folder() / TRUST_FILE}: {explain(error)}") from None


def write_trusted(projects: list[Project]) -> None:
    write_home(TRUST_FILE, TrustedProjects(projects=projects).model_dump(by_alias=True))


def trust_files() -> list[str]:
    """All that the home holds of trusted projects, relative to it. The list of them comes after their copies."""
    home = home_folder()
    paths = [*home.glob(f"{_COPIES}/*/*"), home / TRUST_FILE]
    return [name for path in paths if path.is_file() and is_trust_file(name := str(path.relative_to(home)))]


def is_trust_file(name: str) -> bool:
    return name == TRUST_FILE or bool(re.fullmatch(rf"{_COPIES}/[0-9a-f]{{64}}/(?!\.\.?\Z)[^/\0]+", name))


def remove_unused_copies() -> None:
    used = {name for project in read_trusted() for name in project.copies.values()}
    for folder in (home_folder() / _COPIES).glob("*"):
        if folder.name not in used:
            shutil.rmtree(folder)
