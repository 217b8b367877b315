"""What a command prints, for the few whose output tends to become another's arguments or script."""

import posixpath
import re
from base64 import b64decode

from bus_middleware.validators.shell.command import (
    EVERY_PROCESS,
    FETCHED,
    SECRET,
    SOME,
    UNKNOWN,
    Command,
    ProgramOptions,
    git_options,
    names,
)
from bus_middleware.validators.shell.find import Find
from bus_middleware.validators.shell.lexer import unescape
from bus_middleware.validators.shell.limits import Allowance
from bus_middleware.validators.shell.processes import listed_processes
from bus_middleware.validators.shell.viewers import searched_patterns
from bus_middleware.validators.shell.windows import listed

_DOWNLOADERS = names(
    "curl wget fetch http https xh aria2c nc ncat netcat socat invoke-webrequest invoke-restmethod iwr irm"
)
_SILENT = names(": cd true false set export unset test [ sleep exit")
_FILTERS = names("grep egrep head tail sort uniq tac")
# Each prints set-up code for `eval`, when given one of these words.
_SET_UP_PROGRAMS = names(
    "ssh-agent pyenv rbenv nodenv goenv jenv direnv conda mamba micromamba brew fnm mise opam starship zoxide"
    " minikube kubectl helm gh npm poetry dircolors"
)
_SET_UP_WORDS = names("-s -b init hook shell.bash shellenv env activate export docker-env completion virtualenv-init")


def output(command: Command, files: dict[str, str], workspace: str, allowance: Allowance) -> str:
    """`files` holds the text of those that this command line has written."""
    program, args, stdin = command.program, command.args, command.stdin or UNKNOWN
    match program:
        case "echo" | "write-output" | "write-host":
            flags = 1 if args and re.fullmatch("-[neE]+", args[0]) else 0
            text = " ".join(args[flags:])
            return (unescape(text, allowance) if flags and "e" in args[0] else text) + "\n"
        case "printf" if args:
            return _printf(args[0], args[1:], allowance)
        case "cat":
            sources = ProgramOptions(args).operands or ["-"]
            texts = [stdin if name == "-" else files.get(command.path(name), UNKNOWN) for name in sources]
            allowance.spend(sum(map(len, texts)))
            return "".join(texts)
        case "tee":
            return stdin
        case "pwd":
            return command.cwd
        case "mktemp":
            options = ProgramOptions(args, "-p --suffix")
            folder = options.value("-p --tmpdir") or ("." if options.operands and not options.has("-t") else "/tmp")
            return posixpath.join(folder, *options.operands[:1] or ["tmp.XXXXXX"])
        case "which" | "command" | "type" if len(operands := ProgramOptions(args).operands) == 1:
            return f"/usr/bin/{operands[0]}"
        case "realpath" | "readlink" if len(operands := ProgramOptions(args).operands) == 1:
            return command.path(operands[0])
        case "dirname" if len(args) == 1 and UNKNOWN not in args[0]:
            return posixpath.dirname(args[0].rstrip("/") or "/") or "."
        case "basename" | "date" | "seq" | "whoami" | "uname":
            return SOME
        case "find":
            return "\n".join(Find(command).found())
        case "ls":
            options = ProgramOptions(args)
            return "\n".join(options.operands) if options.has("-d") or "*" in "".join(args) else "*"
        case "git":
            return _git(git_options(command).operands, workspace)
        case "base64" if UNKNOWN not in stdin and ProgramOptions(args).has("-d -D --decode"):
            try:
                return b64decode(stdin).decode()
            except ValueError:
                return UNKNOWN
        case "grep" | "rg" if command.stdin is None and ProgramOptions(args).has("-l --files-with-matches --files"):
            picks = [f"**/{glob}" for glob in searched_patterns(command)[:9]] or [SOME]
            folders = ProgramOptions(args, "-g --glob --include").operands["--files" not in args :] or ["."]
            return "\n".join(f"{folder}/{pick}" for folder in folders for pick in picks)
    if printed := listed_processes(command) or listed(command):
        return printed
    if program in _SILENT or (program in _SET_UP_PROGRAMS and (not args or _SET_UP_WORDS.intersection(args))):
        return ""
    if program in _DOWNLOADERS or FETCHED in stdin:
        return FETCHED
    if program in _FILTERS and SECRET not in stdin and EVERY_PROCESS not in stdin:
        return stdin if program in ("sort", "uniq") or "-v" in args else re.sub(r"(?m)(?<![^/\n])\*$", SOME, stdin)
    return UNKNOWN


def downloads(command: Command) -> list[str]:
    """The files that curl or wget would save."""
    if command.program not in ("curl", "wget"):
        return []
    to_file = "-o --output" if command.program == "curl" else "-O --output-document"
    options = ProgramOptions(command.args, f"{to_file} -H -d -X -u -A")
    if file := options.value(to_file):
        return [file] if file != "-" else []
    if command.program == "wget" or options.has("-O --remote-name"):
        return [url.partition("?")[0].rpartition("/")[2] for url in options.operands if "://" in url]
    return []


def _printf(template: str, values: list[str], allowance: Allowance) -> str:
    pieces = unescape(template, allowance).replace("\0", "\n").replace("%b", "%s").split("%s")
    if template.startswith("-") or any("%" in piece for piece in pieces):
        return SECRET if SECRET in "".join(values) else UNKNOWN
    printed, slots = [], len(pieces) - 1
    for start in range(0, max(len(values), 1), slots) if slots else [0]:
        allowance.spend(16 * len(template))
        fills = iter(values[start : start + slots])
        printed += [piece + next(fills, "") for piece in pieces]
    return "".join(printed)


def _git(words: list[str], workspace: str) -> str:
    if words == ["rev-parse", "--show-toplevel"]:
        return workspace
    lists_files = words[:1] == ["ls-files"] or "--name-only" in words
    return f"./{SOME}" if lists_files else UNKNOWN
