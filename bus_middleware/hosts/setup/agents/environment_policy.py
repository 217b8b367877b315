"""Keeps the shell filter's variable from being dropped by `shell_environment_policy` in Codex's config.

The user's text stays as it is. An addition is tried at each place, and kept where the file then means what it should.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.agents.codex_environment import POLICY, is_included, table

_HEADER = f"[{POLICY}.set] # busmw\n"


def with_variable(text: str, name: str, value: str | None) -> str:
    """None takes ours out. What cannot be added, or is the user's own, is left for `doctor` to report."""
    if value is None or not _has(text, name, value):
        text = _without(text, name)
    if value is None:
        return text
    if name not in table(_policy(text), "set"):
        text = _added(text, "set", name, value)
    if not is_included(policy := _policy(text), name):
        text = _added(text, "filters", name, "include") if "filters" in policy else _listed(text, name)
    return text


def _policy(text: str) -> Json:
    return table(tomllib.loads(text), POLICY)


def _has(text: str, name: str, value: str) -> bool:
    return table(_policy(text), "set").get(name) == value


def _without(text: str, name: str) -> str:
    text = re.sub(rf'(?m)^[\w.]*{name} = ".*" # busmw\r?\n|"{name}", # busmw\r?\n', "", text)
    text = re.sub(rf""" '{name}' = "(include|(\\.|[^"\\])*/busmw/bash-env)",?""", "", text)
    return re.sub(rf"\n{re.escape(_HEADER)}(?=\s*(\[|\Z))", "", text)


def _added(text: str, key: str, name: str, value: str) -> str:
    wanted = tomllib.loads(text)
    wanted[POLICY] = _policy(text) | {key: table(_policy(text), key) | {name: value}}
    quoted = json.dumps(value, ensure_ascii=False)
    line = f"{name} = {quoted} # busmw\n"

    def attempts() -> Iterator[str]:
        yield f"{text}\n{_HEADER}{line}"
        for prefix in ("", f"{key}.", f"{POLICY}.{key}."):
            yield from _insertions(text, rf"(?m)\A|^.*{POLICY}.*\n", prefix + line)
        for comma in (",", ""):
            yield from _insertions(text, r"\{", f" '{name}' = {quoted}{comma}")

    return _first_that_means(wanted, attempts()) or text


def _listed(text: str, name: str) -> str:
    wanted = tomllib.loads(text)
    wanted[POLICY]["include_only"].insert(0, name)
    return _first_that_means(wanted, _insertions(text, r"=\s*\[", f'"{name}", # busmw\n')) or text


def _insertions(text: str, after: str, addition: str) -> Iterator[str]:
    return (text[: found.end()] + addition + text[found.end() :] for found in re.finditer(after, text))


def _first_that_means(wanted: Json, attempts: Iterator[str]) -> str | None:
    for attempt in attempts:
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(attempt) == wanted:
                return attempt
    return None
