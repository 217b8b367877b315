"""What a command may do with protected files. `ours` may not be named, `readOnly` not changed, `secret` not lost."""

import posixpath
import re
from collections.abc import Iterator

from bus_middleware.tools.paths import MAX_PATH, with_home
from bus_middleware.validators.places import GLOB_CHARACTER, within
from bus_middleware.validators.protected import FileList, ProtectedFiles
from bus_middleware.validators.refusals import shown
from bus_middleware.validators.shell.command import SECRET, Command, ProgramOptions, git_options, names
from bus_middleware.validators.shell.effects import Effect, copy_target, keeps_what_is_there
from bus_middleware.validators.shell.file_rules import FileRules
from bus_middleware.validators.shell.find import Find
from bus_middleware.validators.shell.objection import Objection
from bus_middleware.validators.shell.secret_files import SecretFiles, holds_settings
from bus_middleware.validators.shell.viewers import SEARCHERS, is_viewer, sent, strings_in_code
from bus_middleware.validators.shell.wrappers import INTERPRETER, inline_code

_OPEN_NO_FILE = names("echo printf : test [ export basename dirname ls stat test-path get-item gi")
_USE_KEYS_UNSEEN = names("ssh ssh-add")
_GIT_LOOKS = names("add commit status diff log check-ignore grep")
_GIT_READS = _GIT_LOOKS | names("show blame ls-files cat-file")
_READERS = names(
    "wc file cmp du realpath readlink md5sum sha1sum sha256sum shasum cp scp rsync cd pushd tree find mkdir"
)
_CODE_THAT_CHANGES = re.compile(
    r"(?i)write|dump\(|unlink|remove|rename|replace\(|\brm|copy|move|trunc|chmod|system|subprocess|exec"
    r"""|['"](?:[wax][b+]*|rb?\+|>+)['"]"""
)
_ADVICE = "A program may still load it, as with source or --env-file. Ask the user for anything else."

Touched = list[tuple[Effect, str]]


class Protection:
    def __init__(self, protected: ProtectedFiles, file_rules: FileRules) -> None:
        self._protected, self._file_rules = protected, file_rules
        self.secrets = SecretFiles(protected.secret, file_rules.workspace, file_rules.home)

    def objection(self, command: Command, touched: Touched) -> Objection | None:
        if command.remote or not self._protected.lists:
            return None
        mentioned = self._suspects(command, _mentions(command, self._file_rules.home))
        read = self._suspects(command, iter(command.reads)) if command.reads else []
        sends = sent(command)
        if not (mentioned or read or touched or sends):
            return None
        for files in self._protected.lists:
            if files.kind == "secret":
                objection = self._leak(command, touched, sends, files) or self._loss(command, touched, files)
            elif files.kind == "ours":
                objection = self._named(mentioned + read, files) or self._reached(command, touched, files)
            else:
                changed: Touched = [(effect, word) for effect, word in touched if effect is not Effect.COPY]
                objection = self._reached(command, changed, files)
                if not objection and mentioned and not _only_reads(command):
                    objection = self._named(mentioned, files)
            if objection:
                return objection
        return None

    def shown_secret(self) -> tuple[str, Objection]:
        """For a command line that prints the text of a secret file."""
        assert self.secrets.last_read
        command, path, glob = self.secrets.last_read
        advice = f"To see only the names in it, use cut -d= -f1. {_ADVICE}" if holds_settings(path) else _ADVICE
        return str(command), _secret("shows", advice, self._protected.lists[-1], glob, path)

    def _suspects(self, command: Command, words: Iterator[str]) -> list[str]:
        """The paths that are protected, and the patterns that may reach such a path."""
        found = []
        for word in words:
            if word and len(word) <= MAX_PATH:
                path = command.path(word)
                if self._protected.may_cover(path) or (GLOB_CHARACTER.search(word) and "**" not in word):
                    found.append(path)
        return found

    def _named(self, paths: list[str], files: FileList) -> Objection | None:
        for path in paths:
            glob = files.globs.match(path)
            # `grep x *` in the workspace is not aimed at a protected file there; `cat ~/.ssh/*` is.
            if not glob and GLOB_CHARACTER.search(path) and not within(path, self._file_rules.workspace):
                glob = files.globs.anchored_reached_by(path, holders=False)
            if glob:
                return _guarded(files, glob, path)
        return None

    def _reached(self, command: Command, touched: Touched, files: FileList) -> Objection | None:
        for effect, word in touched:
            path = command.path(word)
            if glob := self._changed(effect, path, files):
                return _guarded(files, glob, path)
        return None

    def _changed(self, effect: Effect, path: str, files: FileList) -> str | None:
        """A glob of the list that the effect reaches: by its name, by a wildcard, or in a folder."""
        if len(path) > 2 * MAX_PATH:
            return None
        glob = files.globs.match(path)
        if effect is Effect.FILL:
            return glob or files.globs.named_by(path, holders=True)
        spares = effect is Effect.CHANGE_MODES or (effect is Effect.COPY and within(path, self._file_rules.workspace))
        holders = effect in (Effect.DELETE_TREE, Effect.MOVE, Effect.COPY)
        if glob or spares or not (holders or GLOB_CHARACTER.search(path)):
            return glob
        glob = files.globs.anchored_reached_by(path, holders=holders)
        return glob or files.globs.named_by(path, holders=holders, dotfiles="**" in path)

    def _leak(self, command: Command, touched: Touched, sends: list[str], files: FileList) -> Objection | None:
        secrets = self.secrets
        for word in sends:
            if SECRET in (command.stdin or "" if word == "-" else word) or secrets.holds(command, word, whole=True):
                assert secrets.last_read
                return _secret("sends", _ADVICE, files, secrets.last_read[2], secrets.last_read[1])
        for effect, word in touched:
            glob = secrets.find(command, word, whole=True) if effect in (Effect.COPY, Effect.MOVE) else None
            if glob and not secrets.keeps(command, copy_target(command, word)):
                advice = "Give a copy a name that is secret too, such as .env.backup, or end a folder with a slash."
                return _secret(effect.value, f"{advice} {_ADVICE}", files, glob, command.path(word))
        return None

    def _loss(self, command: Command, touched: Touched, files: FileList) -> Objection | None:
        code = strings_in_code(command, opened=True) if _changes_files(command) else []
        for effect, word in (*touched, *((Effect.WRITE, with_home(word, self._file_rules.home)) for word in code)):
            if effect not in (Effect.WRITE, Effect.DELETE, Effect.DELETE_TREE):
                continue
            path = command.path(word)
            glob = self._changed(effect, path, files)
            if (
                glob
                and not self._file_rules.is_scratch(path)
                and not self._loses_nothing(command, effect, path, touched)
            ):
                advice = "It may be the only copy. Append with >>, create it with cp -n, or ask the user."
                return _secret("overwrites" if effect is Effect.WRITE else effect.value, advice, files, glob, path)
        return None

    def _loses_nothing(self, command: Command, effect: Effect, path: str, touched: Touched) -> bool:
        if effect is not Effect.WRITE:
            return False
        if path == command.absent or keeps_what_is_there(command, path):
            return True
        target = posixpath.dirname(path)
        if target == command.path(command.words[-1] if command.words else "") and self.secrets.keeps(command, target):
            return True  # the target of this copy is judged as a file
        name, outside = posixpath.basename(path), not within(path, self._file_rules.workspace)
        sources = (
            word for each, word in touched if each in (Effect.COPY, Effect.MOVE) and self.secrets.find(command, word)
        )
        # A backup under a longer name, or a copy for another checkout.
        return any(name.startswith(old := posixpath.basename(word)) and (name != old or outside) for word in sources)


def _guarded(files: FileList, glob: str, path: str) -> Objection:
    if files.kind == "ours":
        fault, advice = f"reaches {shown(glob)}, which is protected", "Leave it out, or ask the user."
        return Objection("protect", fault, advice, note=files.lift(glob, path))
    fault, advice = f"may change {shown(glob)}, which is read-only", "Read it with cat, or ask the user to change it."
    return Objection("read-only", fault, advice, note=files.lift(glob, path))


def _secret(verb: str, advice: str, files: FileList, glob: str, path: str) -> Objection:
    fault = f"{verb} {shown(glob.removeprefix('**/'))}, which holds secrets"
    return Objection("secret-file", fault, advice, note=files.lift(glob, path))


def _changes_files(command: Command) -> bool:
    return bool(INTERPRETER.fullmatch(command.program) and _CODE_THAT_CHANGES.search(inline_code(command)))


def _only_reads(command: Command) -> bool:
    """Whether it changes no file that it names, apart from those among its effects."""
    program = command.program
    if program == "git":
        return not _GIT_READS.isdisjoint(git_options(command).operands[:1])
    if INTERPRETER.fullmatch(program) and not command.runs_others:
        return bool(inline_code(command)) and not _changes_files(command) and "-i" not in command.args
    return command.runs_others or is_viewer(command) or program in _READERS or "--check" in command.args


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
    elif program in SEARCHERS:
        options = ProgramOptions(args, "-e -f -g -A -B -C -m -t --regexp --file --glob --include --exclude")
        args = [*options.operands[not options.has("-e -f --regexp --file") :], options.value("-f --file") or ""]
    elif INTERPRETER.fullmatch(program):
        yield from (with_home(text, home) for text in strings_in_code(command))
    for arg in args:
        if not arg.startswith("-"):
            yield arg.removeprefix("@").removeprefix("file://")
        if "=" in arg and not arg.startswith(("--exclude", "--ignore")):
            yield arg.partition("=")[2].removeprefix("@")
