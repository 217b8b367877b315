"""From a file to a `Policy`, and from a `Policy` to a running plugin."""

import asyncio
import hashlib
import json
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bus_middleware.errors import BusError, PolicyError
from bus_middleware.policy.entries import Entry, ScriptUse, entries
from bus_middleware.policy.model import ApprovalSettings, LogSettings
from bus_middleware.policy.parts import Inclusion, Part, blaming, read_parts
from bus_middleware.policy.plugins import load_plugin
from bus_middleware.policy.trust import TRUST_FILE, Project, read_trusted
from bus_middleware.protocol.roster import MAX_HANDLERS, POLICY_PLUGIN, Overrides
from bus_middleware.runtime.home import home_folder
from bus_middleware.validators.base import Validator, located
from bus_middleware.validators.documents import read_bytes
from bus_middleware.worker.plugin import Plugin

if TYPE_CHECKING:
    from bus_middleware.validators.scripts.runner import Script

MAX_SCRIPTS = 100  # each is a process

Stamp = tuple[int, int, int, int] | None


def stamp(path: Path) -> Stamp:
    """Changes when the file is written, replaced or removed, or a link on the way to it is."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True)
class Policy:
    path: Path
    overrides: Overrides
    log: LogSettings
    entries: list[Entry]
    stamps: dict[Path, Stamp]
    """All its files, as they were when it was loaded."""
    rules_digest: str
    parts: list[Part]
    loads: dict[str, Path]
    """The files of the plugins that it names with `load`."""
    trusted: list[Project] | None
    """None if trusted projects were left out."""

    @property
    def approvals(self) -> ApprovalSettings:
        return self.parts[0].file.approvals

    def loaded_plugins(self) -> list[Plugin]:
        """Runs their files in this process. Raises PolicyError."""
        with _naming(self.path):
            return [load_plugin(path, name) for name, path in self.loads.items()]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Plugin]:
        """The plugin "policy", with its scripts loaded and warm until the block ends. Raises PolicyError."""
        with ExitStack() as stack:
            with _naming(self.path):
                sources = _sources(self.entries)
                scripts = await self._start_scripts(sources, stack)
                plugin = Plugin(POLICY_PLUGIN, version=_version(self.rules_digest, self.entries, sources))
                for entry in self.entries:
                    plugin.on(
                        entry.site.hook,
                        name=entry.name,
                        priority=entry.priority,
                        tools=entry.tools,
                        timeout_ms=entry.settings.timeout_ms,
                        on_error=entry.on_error,
                        on_failure=entry.settings.on_failure,
                    )(entry.handler(scripts))
            yield plugin

    async def _start_scripts(self, sources: dict[Path, bytes], stack: ExitStack) -> "dict[Path, Script]":
        keys = {entry.use.path: entry.key for entry in self.entries if isinstance(entry.use, ScriptUse)}
        if not keys:
            return {}
        from bus_middleware.validators.scripts.runner import Script

        if len(keys) > MAX_SCRIPTS:
            raise ValueError(f"names {len(keys)} scripts; the limit is {MAX_SCRIPTS}")
        scripts = {path: stack.enter_context(Script(path, sources[path])) for path in keys}
        faults = await asyncio.gather(*(script.start() for script in scripts.values()))
        for (path, key), fault in zip(keys.items(), faults, strict=True):
            if fault:
                raise ValueError(f"{key}: {path} {fault}")
        return scripts


def load_policy(path: Path | str, *, with_trusted: bool = False, stamps: dict[Path, Stamp] | None = None) -> Policy:
    """Reads and checks the file and its includes: scripts, schemas and plugins need not exist until they are run.

    `stamps` is filled with the files that were read, even if one of them is at fault.
    """
    path, stamps = Path(path), {} if stamps is None else stamps

    def watch(file: Path) -> None:
        stamps.setdefault(file, stamp(file))

    with _naming(path):
        parts, trusted = read_parts(path, Inclusion(), watch), None
        if with_trusted:
            watch(home_folder() / TRUST_FILE)
            trusted = read_trusted()
            for project in trusted:
                if project.path.resolve() != path.resolve():
                    parts += read_parts(project.path, project.scope(), watch)
        return _assemble(path, parts, stamps, trusted)


def load_project(project: Project) -> Policy:
    """A project's checks alone. Each of its files is copied as it is read, and the project notes the copy."""
    try:
        return _assemble(project.path, read_parts(project.path, project.scope(project.take_copy), stamp), {}, None)
    except ValueError as error:
        raise PolicyError(str(error)) from None


def _assemble(path: Path, parts: list[Part], stamps: dict[Path, Stamp], trusted: list[Project] | None) -> Policy:
    main, declared = parts[0], [entry for part in parts for entry in entries(part)]
    if len(declared) > MAX_HANDLERS:
        raise ValueError(f"declares {len(declared)} handlers; the limit is {MAX_HANDLERS}")
    _require_distinct_names(parts, declared)
    for entry in declared:
        if entry.files:
            entry.conditions()
        else:
            entry.handler({})
    plugins = main.file.plugins.entries
    loads = {name: located(plugin.load, main.path.parent) for name, plugin in plugins.items() if plugin.load}
    if POLICY_PLUGIN in loads:
        raise ValueError(f"plugins.entries.{POLICY_PLUGIN}.load: that name belongs to the policy file's own validators")
    stamps |= {file: stamp(file) for file in (*loads.values(), *(file for e in declared for file in e.files))}

    rules, sources = _digest(json.dumps(part.enforced()).encode() for part in parts), None
    with suppress(ValueError):  # a service need not have them
        sources = _sources(declared)
    variables = _secret_variables(declared)
    personal = {e.key: e.use.personal_data for e in declared if isinstance(e.use, Validator)}
    version = _version(rules, declared, sources)
    overrides = Overrides(
        entries={name: plugin.entry() for name, plugin in plugins.items()},
        policy_version=version,
        secret_variables=variables,
        personal_data=[each for data in personal.values() for each in data],
        loaded=list(loads),
    )
    overrides.start_masking("file")
    return Policy(path, overrides, main.file.log, declared, stamps, rules, parts, loads, trusted)


def _require_distinct_names(parts: list[Part], declared: list[Entry]) -> None:
    """Counts and grants go by name, so no file may reach another's."""
    included = [part.scope for part in parts[1:] if not part.scope.workspace]
    for scope in included:
        if (first := next(each for each in included if each.prefix == scope.prefix)) is not scope:
            raise ValueError(f"{scope.origin}has the same stem as {first.origin}give one include a `name`")
    owners: dict[str, Entry] = {}
    for entry in declared:
        if (owner := owners.setdefault(entry.name, entry)).scope is not entry.scope:
            raise ValueError(f"{entry.key}: is named {entry.name}, as {owner.key} is; rename one")


def _version(rules_digest: str, declared: list[Entry], sources: dict[Path, bytes] | None) -> str:
    """A digest of each thing that the verdicts depend on, of those that this process has."""
    parts = [rules_digest] if sources is None else [rules_digest, _digest(sources.values())]
    if folders := {e.site.folder for e in declared if isinstance(e.use, Validator) and e.use.depends_on_folder(e.site)}:
        parts.append(_digest(bytes(folder.resolve()) for folder in sorted(folders)))
    parts += [_digest([name.encode()])[:4] for name in _secret_variables(declared) if os.environ.get(name, "").strip()]
    return "-".join(parts)[:256]


def _secret_variables(declared: list[Entry]) -> list[str]:
    return sorted({name for e in declared if isinstance(e.use, Validator) for name in e.use.secret_variables})


def _sources(declared: list[Entry]) -> dict[Path, bytes]:
    return {path: _read(entry, path) for entry in declared for path in entry.files}


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, BusError) as error:
        raise PolicyError(" ".join(f"{path}: {error}".splitlines())) from None
    except ModuleNotFoundError as error:
        if error.name != "cel_expr_python":
            raise
        advice = "which has no build for Python 3.15; use Python 3.11 to 3.14"
        raise PolicyError(f"{path}: `rule` and `when` need the package cel-expr-python, {advice}") from None


def _read(entry: Entry, path: Path) -> bytes:
    with blaming(entry.key):
        return read_bytes(path)


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:12]
