"""What every built-in validator is: a model of its options that can turn itself into a handler."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from bus_middleware.hooks.model import Closed, Json
from bus_middleware.protocol.roster import PersonalData
from bus_middleware.validators.tools import ToolTable
from bus_middleware.validators.units import Place
from bus_middleware.worker.context import Context

Check = Callable[[Any, Context], Awaitable[Json | None]]


class Protect(Closed):
    """Files that every `shell` and `paths` validator guards. Each list has globs; `!glob` is an exception."""

    secret: list[Place] = Field([], description="Never shown, sent or destroyed, but a program may use them.")
    read_only: list[Place] = Field([], description="May be read, and never changed.")
    ours: list[Place] = Field([], description="Neither read nor changed, nor given to a program.")


def located(name: str, folder: Path) -> Path:
    return folder / (Path(name).expanduser() if name.startswith("~/") else name)


@dataclass(frozen=True)
class Site:
    """Where in the policy a validator stands."""

    name: str
    """Its key under `validators`. Every refusal starts with it."""
    hook: str
    folder: Path
    """The policy file's folder, where relative paths start."""
    tools: ToolTable
    protect: Protect
    origin: str = ""
    """In an included file: its name and a colon, which go before its keys in messages."""
    prefix: str = ""
    """In an included file: what `name` has before its key."""
    source: Callable[[Path], Path] = Path
    """Where a file is read from."""

    def file(self, name: str) -> Path:
        """Where to read a file that the policy names."""
        return self.source(located(name, self.folder))

    def option(self, name: str) -> str:
        """Where one of its options is in the file."""
        return f"{self.origin}validators.{self.name.removeprefix(self.prefix)}.with.{name}"


class Validator(Closed):
    """The fields are the options under `with`."""

    default_hooks: ClassVar[tuple[str, ...]] = ("before_tool_call",)
    possible_hooks: ClassVar[tuple[str, ...]] = ("before_tool_call",)
    default_priority: ClassVar[int] = 0
    keeps_state: ClassVar[bool] = False
    """Its verdicts depend on earlier events, so a replay must give it every event, in order."""
    names_its_tools: ClassVar[bool] = False
    """It must see every call on all its hooks, so the policy may not narrow it."""

    @property
    def secret_variables(self) -> list[str]:
        """The environment variables whose values it guards. Every part of the bus masks those that it has."""
        return []

    @property
    def personal_data(self) -> list[PersonalData]:
        """The personal data that it guards. Every part of the bus masks that too."""
        return []

    def depends_on_folder(self, site: Site) -> bool:
        """Whether the same options mean something else in a policy file in another folder."""
        return False

    @abstractmethod
    def handler(self, site: Site) -> Check:
        """Called once for each hook, at load. Raises ValueError for options that cannot work."""
