"""Ways to switch hooks off that several agents share."""

import os
from collections.abc import Iterator

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.agents.dialect import UNCHECKED
from bus_middleware.hosts.agents.wiring import Fault


def is_on(value: object) -> bool:
    """As the agents read a variable."""
    return str(value).strip().lower() in ("1", "true", "yes", "y", "on")


def exported_switches(*names: str) -> Iterator[Fault]:
    for name in names:
        if is_on(os.environ.get(name)):
            yield f"{name} turns our hooks off, {UNCHECKED}", "unset that variable"


def managed_hooks_only(settings: Json) -> list[str]:
    """The keys by which an administrator shuts out a user's hooks."""
    locked = settings.get("strictPluginOnlyCustomization")
    keys = {
        "allowManagedHooksOnly": settings.get("allowManagedHooksOnly"),
        "strictPluginOnlyCustomization": "hooks" in locked if isinstance(locked, list) else locked,
    }
    return [key for key, is_set in keys.items() if is_set]
