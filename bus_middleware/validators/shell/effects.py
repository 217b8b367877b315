"""Which files a command would delete, move, overwrite or copy."""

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


_COPIERS = names("cp mv install ln rsync scp")
_COPIER_OPTIONS = "-t -S --target-directory --suffix -e --rsh --exclude --include --filter -m -o -g"


def effects(command: Command) -> Iterator[tuple[Effect, str]]:
    """Each with the path as the command names it, which may be a glob."""
    for file in (*command.writes, *downloads(command)):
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
            return [(Effect.WRITE, [arg[3:] for arg in args if arg.startswith("of=")])]
        case "sed" | "perl" if (options := ProgramOptions(args, "-e -f --expression --file")).has("-i --in-place"):
            return [(Effect.WRITE, options.operands[not options.has("-e -f --expression --file") :])]
        case "chmod" | "chown" | "chgrp":
            options = ProgramOptions(args)
            files = options.operands[len(options.operands) > 1 :]
            recursive = options.has("-R --recursive")
            return [(Effect.CHANGE_MODES, files if recursive else [file for file in files if file in ("/", "/*")])]
        case "tar" | "zip":
            return [(Effect.COPY, ProgramOptions(args, "-C -f -x --directory --exclude").operands)]
        case "apply_patch" | "applypatch":
            return [(Effect.WRITE, list(patch_paths(args[0] if args else command.stdin or ""))[:2000])]
        case "git" if (words := git_options(command).operands)[:1] in (["rm"], ["mv"]) and "--cached" not in words:
            return [(Effect.WRITE, ProgramOptions(words[1:]).operands)]
    return _of_copier(command) if program in _COPIERS else []


def _of_copier(command: Command) -> list[tuple[Effect, list[str]]]:
    program = command.program
    options = ProgramOptions(
        command.args,
        {"rsync": "-e -f --rsh --exclude --include --filter", "scp": "-i -P -o -F"}.get(program, _COPIER_OPTIONS),
    )
    folder = None if program in ("rsync", "scp") else options.value("-t --target-directory")
    sources = options.operands if folder else options.operands[:-1]
    if not sources or (program == "rsync" and options.has("-n --dry-run")):
        return []
    target = folder or options.operands[-1]
    if program == "mv" and target == "/dev/null":
        return [(Effect.DELETE_TREE, sources)]
    found = [(Effect.MOVE if program == "mv" else Effect.COPY, sources)]
    if ":" in target.partition("/")[0]:
        return found
    named = [source.rpartition("/")[2] for source in sources if not GLOB_CHARACTER.search(source)]
    found.append((Effect.WRITE, [target, *(f"{target}/{name}" for name in named if name not in ("", ".", ".."))]))
    if program == "rsync" and any(flag.startswith("--del") for flag in options.flags):
        mirrored = ["" if source.endswith(("/", "/.")) else source.rpartition("/")[2] for source in sources]
        found.append((Effect.DELETE_TREE, [f"{target}/{name}" for name in mirrored]))
    return found
