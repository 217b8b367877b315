"""`use: shell`: judges what a command line would run. It catches mistakes, and is no sandbox.

lexer and parser make a tree; reader follows it, with expansion, wrappers and outputs, into a list of commands;
judge weighs each against patterns, protection and the preset (preset, git and file_rules).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from bus_middleware.errors import LimitError
from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Json
from bus_middleware.runtime.home import home_folder
from bus_middleware.tools.fields import SPACES, FieldError, repaired, texts, walk, wrong_type
from bus_middleware.tools.paths import with_home
from bus_middleware.validators.base import Check, Site
from bus_middleware.validators.location import UNKNOWN_FOLDER, Location
from bus_middleware.validators.places import Placed, absolute, within
from bus_middleware.validators.protected import ProtectedFiles
from bus_middleware.validators.refusals import RuleError, refusing, shown
from bus_middleware.validators.shell.command import EVERY_PROCESS, SOME, Command
from bus_middleware.validators.shell.effects import Effect
from bus_middleware.validators.shell.expansion import Scope
from bus_middleware.validators.shell.file_rules import FileRules
from bus_middleware.validators.shell.judge import Judge
from bus_middleware.validators.shell.keyboard import TYPED_KINDS, typed_texts
from bus_middleware.validators.shell.limits import MAX_CHARACTERS, MAX_STEPS, Allowance
from bus_middleware.validators.shell.objection import Objection
from bus_middleware.validators.shell.patterns import Pattern
from bus_middleware.validators.shell.protection import Protection
from bus_middleware.validators.shell.reader import Reader
from bus_middleware.validators.shell.windows import as_bash
from bus_middleware.validators.tools import ToolUse
from bus_middleware.validators.units import Place
from bus_middleware.worker.context import Context

Language = Literal["bash", "powershell", "typed"]


class Shell(Placed):
    """List entries are a program with some of its words, such as `git push --force` or `npm publish`."""

    deny: list[str] = Field([], description="Commands to refuse.")
    ask: list[str] = Field([], description="Commands that a person must approve.")
    allow: list[str] = Field([], description="Exceptions to deny, ask and the preset.")
    protect: list[Place] = Field([], description="Paths and globs that no command may name or change.")
    scratch: list[Place] = Field(
        ["/tmp", "/var/tmp", "/var/folders", "/dev/shm", "~/.cache"],
        description="Folders outside the workspace whose contents may be deleted.",
    )
    preset: bool = Field(True, description="Whether the built-in rules against irreversible mistakes apply.")

    def handler(self, site: Site) -> Check:
        return refusing(site, _Inspector(self, site).inspect)


@dataclass(frozen=True, slots=True)
class _LinkedFileRules(FileRules):
    """For a workspace under a symlink, which a command may also name by its real path."""

    real: FileRules

    def judge(self, command: Command, effect: Effect, word: str) -> Objection | None:
        both = [self, self.real]
        holding = [file_rules for file_rules in both if within(command.path(word), file_rules.workspace)] or both
        return next(filter(None, (FileRules.judge(file_rules, command, effect, word) for file_rules in holding)), None)


class _Inspector:
    def __init__(self, options: Shell, site: Site) -> None:
        self._name = site.name
        self._cwd, self._home = options.host_cwd(site), options.host_home()
        self._named_workspace = self._cwd if options.cwd else None
        self._scratch = [path for place in options.scratch for path in options.locate(place, site)]
        self._variables = {
            "HOME": [self._home],
            "USER": [self._home.rpartition("/")[2] or SOME],
            "BUSMW_HOME": [str(home_folder())],
            "TMPDIR": ["/tmp"],
            "SHELL": ["/bin/sh"],
            "IFS": [" "],
            "PPID": [EVERY_PROCESS],  # the agent itself
        }
        deny, ask, allow = (
            [Pattern(text, self._home) for text in entries] for entries in (options.deny, options.ask, options.allow)
        )
        self._judge = Judge(deny, ask, allow, options.preset, site)
        self._protected = ProtectedFiles(options, site, "protect", options.protect)

    def inspect(self, use: ToolUse, event: ToolCall, ctx: Context) -> Json | None:
        doubts: dict[str, str | None] = {}
        allowance = Allowance()
        for field, source, language in _sources(use):
            try:
                for subject, objection in self._objections(source, use, Location(event, ctx, self._cwd), allowance):
                    if objection.certain or len(doubts) < 5:
                        quoted = f" `{shown(subject)}`" if subject else ""
                        text = f"{field}{quoted} {objection.fault} ({objection.rule}). {objection.advice}".rstrip()
                        if objection.certain:
                            raise RuleError(text, objection.note)
                        if _is_worth_asking(objection, language):
                            doubts[text] = objection.note
            except LimitError as limit:
                raise FieldError(f"{field} is past the limit of {limit}; split it, or use a file tool.") from None
        if not doubts or use.wrapped:
            return None
        ctx.note = " ".join(filter(None, doubts.values()))
        description = "\n".join(f"{self._name}: {text}" for text in doubts)
        return {"requireApproval": {"title": f"{self._name}: run this command?", "description": description}}

    def _objections(
        self, source: str | list[str], use: ToolUse, location: Location, allowance: Allowance
    ) -> Iterator[tuple[str, Objection]]:
        """Each with the command that it is about."""
        if (len(source) if isinstance(source, str) else sum(map(len, source))) > MAX_CHARACTERS:
            raise LimitError(f"{MAX_CHARACTERS} characters")
        file_rules = self._file_rules(location)
        protection = Protection(self._protected, file_rules)
        reader = Reader(file_rules.workspace, allowance, protection.secrets)
        for folder in self._folders(use, location):
            reader.read(source, Scope(folder, self._variables | _environment(use)))
        for command in reader.commands:
            for objection in self._judge.objections(command, file_rules, protection, allowance):
                if not (command.guessed and objection.rule.startswith("unknown-")):
                    yield str(command), objection._replace(certain=False) if command.guessed else objection
        if reader.prints_a_secret:
            yield protection.shown_secret()
        if reader.fork_bomb and self._judge.preset:
            yield reader.fork_bomb, Objection("fork-bomb", "starts copies of itself without end", "Do not run it.")
        for error in reader.syntax_errors:
            yield "", Objection("syntax", f"cannot be read as bash: {shown(error)}", "Fix or simplify it.", False)

    def _file_rules(self, location: Location) -> FileRules:
        """A host that sends no workspace may have a `ctx.cwd` that follows the agent's `cd`, up or down."""
        named, cwd = self._named_workspace, location.cwd
        if named and not location.has_workspace and (within(cwd, named) or within(named, cwd)):
            return FileRules(named, self._home, self._scratch)
        real = FileRules(location.real_workspace, self._home, self._scratch)
        if real.workspace == location.workspace:
            return real
        return _LinkedFileRules(location.workspace, self._home, self._scratch, real)

    def _folders(self, use: ToolUse, location: Location) -> list[str]:
        """Where the command may start: each folder that the call names, past any symlink."""
        places: set[str] = set()
        for given in [folder for _, folder in texts(use.entry, "cwd", use.params)] or [""]:
            folder = with_home(given.strip(SPACES), self._home)
            if location.cwd_unknown and not folder.startswith("/"):
                raise FieldError(f"this command cannot be checked, since {UNKNOWN_FOLDER}. Tell the user.")
            places |= (location.places(given) if given else None) or {
                absolute(folder, location.real_cwd) if folder else location.real_cwd
            }
        return sorted(map(location.as_in_workspace, places))


def _is_worth_asking(objection: Objection, language: Language) -> bool:
    """Typed text is often not for a shell at all, and PowerShell is read only in part."""
    if language == "typed":
        return objection.rule == "ask"
    return language == "bash" or objection.rule not in ("syntax", "unknown-program")


def _sources(use: ToolUse) -> Iterator[tuple[str, str | list[str], Language]]:
    """Each parameter that holds a command, with its name and what it was written in."""
    for field, text in texts(use.entry, "command", use.params):
        if "\0" in text:
            raise FieldError(f"{field} holds a NUL character; remove it.")
        yield field, repaired(text), "bash"
    for field, text in texts(use.entry, "powershell", use.params):
        yield field, as_bash(text) if len(text) <= MAX_CHARACTERS else text, "powershell"
    if not use.entry.keys().isdisjoint(TYPED_KINDS):
        yield from ((field, text, "typed") for field, text in typed_texts(use))
    for dotted in use.entry.get("argv", ()):
        for field, value in walk(use.params, dotted):
            if not isinstance(value, str | list) or (isinstance(value, list) and set(map(type, value)) - {str}):
                raise wrong_type(field, value, "text, or a list that holds only text")
            yield field, value, "bash"


def _environment(use: ToolUse) -> dict[str, list[str]]:
    variables = {}
    for dotted in use.entry.get("env", ()):
        for field, env in walk(use.params, dotted):
            if not isinstance(env, dict):
                raise wrong_type(field, env, "an object")
            if len(env) > MAX_STEPS:
                raise LimitError(f"{MAX_STEPS} variables")
            for name, value in env.items():
                if not isinstance(value, str):
                    raise wrong_type(f"{field}.{shown(name)}", value, "text")
                variables[name] = [value]
    return variables
