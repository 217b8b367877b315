"""The built-in validators, one a module. Each is imported only when a policy uses it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bus_middleware.validators.base import Validator

BUILT_INS = (
    "approval",
    "limit",
    "paths",
    "pii",
    "provenance",
    "rule",
    "schema",
    "secrets",
    "sequence",
    "shell",
    "sql",
    "timestamp",
    "urls",
)


def built_in(use: str) -> "type[Validator]":
    validator: type[Validator] = getattr(import_module(f"{__name__}.{use}"), use.title().replace("_", ""))
    return validator
