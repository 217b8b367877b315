"""Which files a command would delete, move, overwrite or copy."""

import posixpath
from collections.abc import Iterator
from enum import Enum

from bus_middleware.tools.paths import patch_paths
from bus_middleware.validators.places import GLOB_CHARACTER
from bus_middleware.validators.shell.command import Command, ProgramOptions, git_options, names
from bus_middleware.validators.shell.find import Find
from bus_middleware.validators.shell.outputs import downloads


class Effect(Enum):
    DELETE_TREE = "deletes"
    DELETE = "removes"
    MOVE = "moves"
    WRITE = "writes to"
    CHANGE_MODES = "changes the owner or mode of everything in"
    COPY = "copies"
    FILL = "may write to any file in"


_COPIERS = names("cp mv install ln rsync scp")
_COPIER_OPTIONS = "-t -S --target-directory --suffix -e --rsh --exclude --include --filter -m -o -g"


def effects(command: Command) -> Iterator[tuple[Effect, str]]:
    """Each with the path as the command names it, which may be a glob."""
    for file in (*command.writes, *downloads(command)):
        if file != "/dev/null":
            yield Effect.WRITE, file
    for effect, files in _of_program(command):
        yield from ((effect, file) for file in files if file)


def _of_program(command: Command) -> list[tuple[Effect, list[str]]]:
    program, args = command.program, command.args
    match program:
        case "rm" | "unlink" | "rimraf":
            options = ProgramOptions(args)
            recursive = program == "rimraf" or options.has("-r -R --recursive")
            return [(Effect.DELETE_TREE if recursive else Effect.DELETE, options.operands)]
        case "shred":
            files = ProgramOptions(args, "-n -s --iterations --size").operands
            return [(Effect.WRITE, files), (Effect.DELETE_TREE, files)]
        case "find" if (find := Find(command)).deletes:
            return [(Effect.DELETE_TREE, find.found())]
        case "tee" | "truncate" | "sponge":
            return [(Effect.WRITE, ProgramOptions(args, "-s -r --size --reference").operands)]
        case "dd":
            target, source = ([arg[3:] for arg in args if arg.startswith(key)] for key in ("of=", "if="))
            return [(Effect.WRITE, target), (Effect.COPY, source if target else [])]
        case "sort" if file := ProgramOptions(args, "-o -k -t --output").value("-o --output"):
            return [(Effect.WRITE, [file])]
        case "yq" | "gawk" | "awk" if "-i" in args or "--inplace" in args:
            return [(Effect.WRITE, [arg for arg in ProgramOptions(args).operands if arg != "inplace"][1:])]
        case "sed" | "gsed" | "perl" if (options := ProgramOptions(args, "-e -f --expression --file")).has(
            "-i --in-place"
        ):
            return [(Effect.WRITE, options.operands[not options.has("-e -f --expression --file") :])]
        case "chmod" | "chown" | "chgrp":
            options = ProgramOptions(args)
            files = options.operands[len(options.operands) > 1 :]
            recursive = options.has("-R --recursive")
            return [(Effect.CHANGE_MODES, files if recursive else [file for file in files if file in ("/", "/*")])]
        case "tar" | "zip" | "7z":
            args = args[: args.index("-x")] if program == "zip" and "-x" in args else args  # the rest is left out
            return [(Effect.COPY, ProgramOptions(args, "-C -f -x --directory --exclude").operands)]
        case "apply_patch" | "applypatch":
            return [(Effect.WRITE, list(patch_paths(args[0] if args else command.stdin or ""))[:2000])]
        case "git" if (words := git_options(command).operands)[:1] in (["rm"], ["mv"]) and "--cached" not in words:
            options, folder = ProgramOptions(words[1:]), git_options(command).value("-C") or "."
            files = [posixpath.join(folder, "." if file.startswith(":/") else file) for file in options.operands]
            if words[0] == "mv":
                return [(Effect.MOVE, files[:-1]), (Effect.WRITE, files[-1:])]
            # Without -f, git keeps any file that has uncommitted changes.
            forced = options.has("-f --force") and not options.has("-n --dry-run")
            return [(Effect.DELETE_TREE if forced and options.has("-r") else Effect.WRITE, files), (Effect.FILL, files)]
        case "git" if (words := git_options(command).operands)[:1] in (["checkout"], ["restore"]):
            options = ProgramOptions(words[1:], "-b -B -s --source")
            files = [] if options.has("-S --staged") and not options.has("-W --worktree") else options.operands
            return [(Effect.WRITE, files), (Effect.FILL, files)]
    return _of_copier(command) if program in _COPIERS else []


def _copier_options(command: Command) -> tuple[ProgramOptions, list[str], str]:
    """With its sources and its target."""
    program = command.program
    valued = {"rsync": "-e -f --rsh --exclude --include --filter", "scp": "-i -P -o -F"}.get(program, _COPIER_OPTIONS)
    options = ProgramOptions(command.args, valued)
    if folder := None if program in ("rsync", "scp") else options.value("-t --target-directory"):
        return options, options.operands, folder
    return options, options.operands[:-1], "".join(options.operands[-1:])


def copy_target(command: Command, source: str) -> str:
    """Where a copy of `source` ends up; empty if not on this machine. A folder must be spelled as one."""
    target = _copier_options(command)[2] if command.program in _COPIERS else ""
    if not target or ":" in target.partition("/")[0]:
        return ""
    return f"{target}/{posixpath.basename(source)}" if target.endswith(("/", ".")) else target


def keeps_what_is_there(command: Command, path: str) -> bool:
    """Whether its write to `path` only appends, or only creates a file that is absent."""
    if any(command.path(file) == path for file in command.writes) or command.program == "tee":
        return command.appends
    if command.program not in _COPIERS:
        return False
    options = _copier_options(command)[0]
    if command.program == "ln":
        return not options.has("-f --force")
    return options.has("-n -i -b --no-clobber --backup --ignore-existing") or options.value("--update") == "none"


def _of_copier(command: Command) -> list[tuple[Effect, list[str]]]:
    program = command.program
    options, sources, target = _copier_options(command)
    if not sources or (program == "rsync" and options.has("-n --dry-run")):
        return []
    if program == "mv" and target == "/dev/null":
        return [(Effect.DELETE_TREE, sources)]
    found = [(Effect.MOVE if program == "mv" else Effect.COPY, sources)]
    if ":" in target.partition("/")[0]:
        return found
    named = [source.rpartition("/")[2] for source in sources if not GLOB_CHARACTER.search(source)]
    found.append((Effect.WRITE, [target, *(f"{target}/{name}" for name in named if name not in ("", ".", ".."))]))
    if program == "mv" or options.has("-r -R -a --recursive --archive") or len(named) < len(sources):
        spills = len(named) < len(sources) or "." in named or (program == "rsync" and "" in named)
        filled = [f"{target}/{name}" for name in named if name not in ("", ".", "..")]
        found.append((Effect.FILL, [*filled, target] if spills else filled))
    if program == "rsync" and any(flag.startswith("--del") for flag in options.flags):
        mirrored = ["" if source.endswith(("/", "/.")) else source.rpartition("/")[2] for source in sources]
        found.append((Effect.DELETE_TREE, [f"{target}/{name}" for name in mirrored]))
    return found
