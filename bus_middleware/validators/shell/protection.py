"""The `protect` option: files that no command may name, or change without naming."""

import re
from collections.abc import Iterator
from itertools import islice

from bus_middleware.tools.paths import MAX_PATH
from bus_middleware.validators.places import GLOB_CHARACTER, Globs, within
from bus_middleware.validators.refusals import shown
from bus_middleware.validators.shell.command import Command, ProgramOptions, git_options, names
from bus_middleware.validators.shell.effects import Effect
from bus_middleware.validators.shell.file_rules import FileRules, steps_matched
from bus_middleware.validators.shell.find import Find
from bus_middleware.validators.shell.objection import Objection
from bus_middleware.validators.shell.wrappers import INTERPRETER, inline_code

_OPEN_NO_FILE = names("echo printf : test [ export basename dirname ls stat")
_USE_KEYS_UNSEEN = names("ssh ssh-add")
_SEARCHERS = names("grep egrep fgrep rg ag")
_GIT_LOOKS = names("add commit status diff log check-ignore grep")
_STRING_IN_CODE = re.compile(r"""(?<=['"])[^'"\s]{1,255}+(?=['"])""")


def protection_objection(
    command: Command, touched: list[tuple[Effect, str]], protected: Globs, file_rules: FileRules
) -> Objection | None:
    if command.remote:
        return None
    for word in (*_mentions(command, file_rules.home), *command.reads):
        if word and len(word) <= MAX_PATH:
            path = command.path(word)
            # `grep x *` in the workspace is not aimed at a protected file there; `cat ~/.ssh/*` is.
            aimed = GLOB_CHARACTER.search(word) and "**" not in word and not within(path, file_rules.workspace)
            if glob := protected.match(path) or (aimed and _reached(path, protected, holders=False)):
                return _objection(glob)
    for effect, word in touched:
        path = command.path(word)
        glob = protected.match(path) if len(path) <= 2 * MAX_PATH else None
        spares = effect is Effect.CHANGE_MODES or (effect is Effect.COPY and within(path, file_rules.workspace))
        holders = effect in (Effect.DELETE_TREE, Effect.MOVE, Effect.COPY)
        if not glob and not spares and (holders or GLOB_CHARACTER.search(word)):
            glob = _reached(path, protected, holders=holders)
        if glob:
            return _objection(glob)
    return None


def _objection(glob: str) -> Objection:
    return Objection("protect", f"reaches {shown(glob)}, which is protected", "Leave it out, or ask the user.")


def _reached(path: str, protected: Globs, *, holders: bool) -> str | None:
    """A protected place that the shell glob can name or, with `holders`, whose folder it can."""
    stem = GLOB_CHARACTER.split(path, 1)[0]
    for glob in protected.globs:
        if glob.startswith(stem) or stem.startswith(glob.partition("*")[0] or "-"):
            named, holds = steps_matched(path, glob)
            if named or (holds and holders):
                return glob
    return None


def _mentions(command: Command, home: str) -> Iterator[str]:
    program, args = command.program, command.args
    if program in _OPEN_NO_FILE or program in _USE_KEYS_UNSEEN:
        return
    if program == "git" and _GIT_LOOKS.intersection(git_options(command).operands[:1]) and "--no-index" not in args:
        return
    if program == "find":
        args = Find(command).roots
    elif program == "scp":
        args = ProgramOptions(args, "-i -P -o -F").operands
    elif program in _SEARCHERS:
        options = ProgramOptions(args, "-e -f -g -A -B -C -m -t --regexp --file --glob --include --exclude")
        args = [*options.operands[not options.has("-e -f --regexp --file") :], options.value("-f --file") or ""]
    elif INTERPRETER.fullmatch(program):
        strings = (found[0] for found in islice(_STRING_IN_CODE.finditer(inline_code(command)), 500))
        yield from (home + text[1:] if text.startswith("~/") else text for text in strings)
    for arg in args:
        if not arg.startswith("-"):
            yield arg.removeprefix("@").removeprefix("file://")
        if "=" in arg and not arg.startswith(("--exclude", "--ignore")):
            yield arg.partition("=")[2].removeprefix("@")
