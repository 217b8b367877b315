"""What every built-in validator is: a model of its options that can turn itself into a handler."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from bus_middleware.hooks.model import Closed, Json
from bus_middleware.validators.tools import ToolTable
from bus_middleware.worker.context import Context

Check = Callable[[Any, Context], Awaitable[Json | None]]


@dataclass(frozen=True)
class Site:
    """Where in the policy a validator stands."""

    name: str
    """Its key under `validators`. Every refusal starts with it."""
    hook: str
    folder: Path
    """The policy file's folder, where relative paths start."""
    tools: ToolTable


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
    def depends_on_folder(self) -> bool:
        """Whether the same options mean something else in a policy file in another folder."""
        return False

    @abstractmethod
    def handler(self, site: Site) -> Check:
        """Called once for each hook, at load. Raises ValueError for options that cannot work."""
