"""Whether the variables that Codex gives a command make Bash read our `BASH_ENV`."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.agents.wiring import Fault

POLICY = "shell_environment_policy"
_EFFECT = "so the output of a running command is not redacted"


def table(parent: Json, key: str) -> Json:
    return value if isinstance(value := parent.get(key), dict) else {}


def is_included(policy: Json, name: str) -> bool:
    """Codex applies this list last, even to what `set` gives."""
    patterns = _patterns(policy, "include_only", "include")
    return not patterns or _matches(name, patterns)


def filter_faults(configs: dict[Path, Json], ours: str) -> Iterator[Fault]:
    """A later config overrides an earlier one. `ours` is the value that BASH_ENV must have."""
    merged: Json = {}
    for file, config in configs.items():
        policy = table(config, POLICY)
        merged |= policy | {key: table(merged, key) | table(policy, key) for key in ("set", "filters")}
        if table(policy, "set").get("BASH_ENV", ours) != ours:
            yield f"{file} sets BASH_ENV, {_EFFECT}", "rename it there to BUSMW_NEXT_BASH_ENV, which ours reads in turn"
        if not is_included(policy, "BASH_ENV") and not is_included(merged, "BASH_ENV"):
            remedy = 'add "BASH_ENV" to `include_only` there, or `BASH_ENV = "include"` to `filters`'
            yield f"{POLICY} in {file} leaves out BASH_ENV, {_EFFECT}", remedy
    options = (_given(merged, "SHELLOPTS") or "").split(":")
    causes = [name for name in ("POSIXLY_CORRECT", "POSIX_PEDANTIC") if _given(merged, name) is not None]
    for name in causes + (["SHELLOPTS"] if {"posix", "privileged"} & {*options} else []):
        remedy = f"unset that variable, or exclude it under [{POLICY}] in Codex's config.toml"
        yield f"{name} makes Bash skip BASH_ENV, {_EFFECT}", remedy


def _given(policy: Json, name: str) -> str | None:
    """The value that a command gets, of a variable that is not one of Codex's core ones."""
    inherits = policy.get("inherit", "all") == "all" and not _matches(name, _patterns(policy, "exclude", "exclude"))
    value = table(policy, "set").get(name, os.environ.get(name) if inherits else None)
    return str(value) if value is not None and is_included(policy, name) else None


def _patterns(policy: Json, key: str, action: str) -> list[str]:
    listed = policy[key] if isinstance(policy.get(key), list) else []
    return [*map(str, listed), *(pattern for pattern, given in table(policy, "filters").items() if given == action)]


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern.upper()) for pattern in patterns)
