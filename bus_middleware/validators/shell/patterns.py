"""Entries of the `deny`, `ask` and `allow` lists: a program, then words and flags that its command must have."""

import posixpath
import re
import shlex
from fnmatch import fnmatchcase, translate

from bus_middleware.tools.paths import MAX_PATH
from bus_middleware.validators.shell.command import UNKNOWN, Command, ProgramOptions, git_options

# Spellings that mean the same wherever a program has both.
_SAME = [{"-f", "--force"}, {"-r", "-R", "--recursive"}]


class Pattern:
    def __init__(self, text: str, home: str = "~") -> None:
        try:
            words = shlex.split(text)
        except ValueError:
            words = []
        if not words or words[0].startswith("-") or {"|", "&&", "||", ";", ">"}.intersection(words):
            raise ValueError(f"{text!r} is not one command (try a program and its words, like: git push --force)")
        self.text = text
        self.words = [home + word[1:] if word.partition("/")[0] == "~" else word for word in words]
        self.program = words[0].rpartition("/")[2].lower().removesuffix(".exe")
        self._is_program = re.compile(translate(self.program)).match
        options = ProgramOptions(self.words[1:])
        self._flags = options.flags
        self._operands = [_normal(operand) for operand in options.operands]

    def may_match(self, command: Command) -> bool | None:
        """The wide reading, for `deny` and `ask`. None if that depends on words only known when it runs."""
        if not self._is_program(command.program):
            return False
        if not self._operands:
            return self._has_flags(command)
        args = _args(command)
        for at, arg in enumerate(args):
            if arg.startswith(("-", "+")):
                continue
            if arg.startswith(UNKNOWN):
                return None
            if _fits(arg, self._operands[0], command):
                rest = iter(args[at + 1 :])
                if all(any(_fits(each, wanted, command) for each in rest) for wanted in self._operands[1:]):
                    return self._has_flags(command)
                return None if any(each.startswith(UNKNOWN) for each in args) else False
            # A subcommand comes first, but for options and their values. A file may come anywhere.
            is_value = at and args[at - 1].startswith("-") and "=" not in args[at - 1]
            if not is_value and not any(char in self._operands[0] for char in "/.*"):
                break
        return False

    def matches(self, command: Command) -> bool:
        """The strict reading, for `allow`: its words come first and, if they name paths, are the only ones."""
        if not self._is_program(command.program) or not self._has_flags(command):
            return False
        operands = ProgramOptions(_args(command)).operands
        if len(operands) < len(self._operands):
            return False
        if self._flags and not self._operands and not command.args[0].startswith("-"):
            return False  # `busmw --help` is not `busmw plugins ... --help`
        if any("/" in wanted for wanted in self._operands):
            extra = operands[len(self._operands) :]
            if not all(UNKNOWN not in each and _fits(each, self._operands[-1], command) for each in extra):
                return False
        pairs = zip(operands, self._operands, strict=False)
        return all(UNKNOWN not in operand and _fits(operand, wanted, command) for operand, wanted in pairs)

    def _has_flags(self, command: Command) -> bool:
        given = ProgramOptions(command.args).flags if self._flags else {}
        for flag, value in self._flags.items():
            spellings = next((same for same in _SAME if flag in same), {flag})
            values = [given[each] for each in spellings if each in given]
            if not values or (value and not _fits(values[0], value, command) and value not in command.args):
                return False
        return True


def _args(command: Command) -> list[str]:
    return git_options(command).operands if command.program == "git" else command.args


def _normal(word: str) -> str:
    return posixpath.normpath(word) if "/" in word and "://" not in word else word


def _fits(word: str, wanted: str, command: Command) -> bool:
    return fnmatchcase((command.path(word) if wanted.startswith("/") else _normal(word))[:MAX_PATH], wanted)
