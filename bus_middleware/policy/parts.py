"""The files of a policy: the main one, those that it includes, and trusted projects' own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from bus_middleware.hooks.model import Json
from bus_middleware.policy.model import Include, PolicyFile, parse
from bus_middleware.protocol.roster import OnError
from bus_middleware.validators.base import Protect, located
from bus_middleware.validators.documents import read_document
from bus_middleware.validators.tools import ToolFields

MAX_FILES = 200

_MAIN_ONLY = ("plugins", "approvals", "log")
_ENFORCED = {"validators", "tool_validation_hooks", "tools", "protect"}


@dataclass(frozen=True)
class Inclusion:
    """What a file takes from the includes that lead to it."""

    origin: str = ""
    """Goes before its keys in messages: its name and a colon. Empty for the main file."""
    prefix: str = ""
    """Goes before its validators' names."""
    conditions: tuple[tuple[str, str], ...] = ()
    """Each `when`, after the key that has it."""
    on_error: OnError = "reject"
    workspace: str | None = None
    """A trusted project's folder."""
    tools: dict[str, ToolFields] = field(default_factory=dict)
    source: Callable[[Path], Path] = Path
    """Where a file is read from, which for a trusted project is a copy."""

    def softened(self, on_error: OnError) -> OnError:
        return max(self.on_error, on_error, key=get_args(OnError).index)


@dataclass(frozen=True)
class Part:
    path: Path
    """Absolute."""
    file: PolicyFile
    scope: Inclusion

    def enforced(self) -> Json:
        """All of it that verdicts depend on."""
        rules, scope = self.file.model_dump(include=_ENFORCED, exclude_defaults=True), self.scope
        terms = [scope.prefix, [source for _, source in scope.conditions], scope.on_error, scope.workspace]
        return rules | {"scope": terms} if scope.prefix else rules


@contextmanager
def blaming(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{key}: {error}" if key else str(error)) from None


def read_parts(path: Path, scope: Inclusion, watch: Callable[[Path], object]) -> list[Part]:
    """The file, then what it includes. `watch` is told of each before it is read. Raises ValueError."""
    parts: list[Part] = []

    def read(path: Path, scope: Inclusion, includers: tuple[Path, ...]) -> None:
        with blaming(scope.origin.removesuffix(": ")):
            if path.resolve() in includers:
                raise ValueError("includes itself")
            if len(parts) == MAX_FILES:
                raise ValueError(f"is past the limit of {MAX_FILES} files")
            watch(source := scope.source(path))
            file = _read_file(source, is_main=not scope.prefix)
        parts.append(part := Part(path, file, replace(scope, tools=scope.tools | file.tools)))
        for number, include in enumerate(file.include):
            included = located(include.path, path.parent)
            read(included, _narrowed(part.scope, include, f"include.{number}", included), (*includers, path.resolve()))

    read(path.absolute(), scope, ())
    return parts


def _narrowed(scope: Inclusion, include: Include, key: str, path: Path) -> Inclusion:
    return replace(
        scope,
        origin=f"{path if scope.prefix else include.path}: ",
        prefix=f"{scope.prefix}{include.name or path.stem}.",
        conditions=scope.conditions + (((scope.origin + key, include.when),) if include.when else ()),
        on_error=scope.softened(include.on_error),
    )


def _read_file(path: Path, *, is_main: bool) -> PolicyFile:
    document = read_document(path)
    if document is None:
        raise ValueError("is empty, so it would check nothing; `busmw init` writes a starter")
    if isinstance(document, dict):  # a section whose lines are all commented out reads as null
        sections = PolicyFile.wire_fields()
        document = {key: value for key, value in document.items() if value is not None or key not in sections}
    file = parse(PolicyFile, document)
    for key in () if is_main else _MAIN_ONLY:
        if document.get(key):
            raise ValueError(f"{key}: an included file can only add checks; move this to the main policy")
    if not (file.validators or file.tool_validation_hooks or file.plugins.entries or file.include):
        raise ValueError("would check nothing; add validators, toolValidationHooks or plugins.entries")
    if file.protect != Protect() and not any(each.use in ("shell", "paths") for each in file.validators.values()):
        raise ValueError("protect: would guard nothing; add a validator that uses shell or paths to this file")
    return file
