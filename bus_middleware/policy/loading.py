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
from bus_middleware.policy.entries import Entry, ScriptUse, blaming, entries
from bus_middleware.policy.model import LogSettings, PolicyFile, parse
from bus_middleware.protocol.roster import MAX_HANDLERS, POLICY_PLUGIN, Overrides
from bus_middleware.validators.base import Protect, Validator
from bus_middleware.validators.documents import read_document
from bus_middleware.worker.plugin import Plugin

if TYPE_CHECKING:
    from bus_middleware.validators.scripts.runner import Script

MAX_SCRIPTS = 100  # each is a process
MAX_FILE_BYTES = 16 * 1024 * 1024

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
    """The policy file, and the scripts and schemas that it names, as they were when it was loaded."""
    rules_digest: str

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
                        on_error=entry.settings.on_error,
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


def load_policy(path: Path | str) -> Policy:
    """Reads and checks the file alone: its scripts and schema files need not exist until `running()`."""
    path = Path(path)
    with _naming(path):
        stamps = {path.absolute(): stamp(path)}
        document = read_document(path)
        if document is None:
            raise ValueError("is empty, so it would check nothing; `busmw init` writes a starter")
        if isinstance(document, dict):  # a section whose lines are all commented out reads as null
            document = {key: {} if value is None else value for key, value in document.items()}
        file = parse(PolicyFile, document)
        declared = entries(file, path.absolute().parent)
        if not (declared or file.plugins.entries):
            raise ValueError("would check nothing; add validators, toolValidationHooks or plugins.entries")
        if file.protect != Protect() and not any(each.use in ("shell", "paths") for each in file.validators.values()):
            raise ValueError("protect: would guard nothing; add a validator that uses shell or paths")
        if len(declared) > MAX_HANDLERS:
            raise ValueError(f"declares {len(declared)} handlers; the limit is {MAX_HANDLERS}")
        for entry in declared:
            if entry.files:
                entry.condition()
                stamps |= {path: stamp(path) for path in entry.files}
            else:
                entry.handler({})

    enforced = file.model_dump(
        include={"validators", "tool_validation_hooks", "tools", "protect"}, exclude_defaults=True
    )
    rules, sources = _digest([json.dumps(enforced).encode()]), None
    with suppress(ValueError):  # a service need not have them
        sources = _sources(declared)
    variables = _secret_variables(declared)
    personal = {e.key: e.use.personal_data for e in declared if isinstance(e.use, Validator)}
    version = _version(rules, declared, sources)
    overrides = Overrides(entries=file.plugins.entries, policy_version=version, secret_variables=variables)
    overrides.personal_data = [each for data in personal.values() for each in data]
    overrides.start_masking("file")
    return Policy(path, overrides, file.log, declared, stamps, rules)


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
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
            return path.read_bytes()
        except OSError as error:
            raise ValueError(f"{path} cannot be read: {error.strerror}") from None


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:12]
