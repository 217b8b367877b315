"""Programs that run other commands: what each of them would run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import dropwhile, product
from typing import NamedTuple

from bus_middleware.validators.shell.command import FETCHED, UNKNOWN, Command, ProgramOptions, git_options, names
from bus_middleware.validators.shell.find import Find
from bus_middleware.validators.shell.limits import Allowance
from bus_middleware.validators.shell.runners import (
    LOADERS,
    PROJECT_RUNNERS,
    from_package,
    run_by_loader,
    run_by_project_runner,
)
from bus_middleware.validators.shell.windows import same_command, script_of


class InlineScript(NamedTuple):
    """Shell text that a command runs, in the place of `runner`."""

    text: str
    runner: Command
    arguments: list[str] | None = None
    """Its `$0`, `$1`..."""
    same_shell: bool = False


SHELLS = names("sh bash zsh dash ksh ash fish csh tcsh")
INTERPRETER = re.compile(r"(?:python|pypy|perl|ruby|node|nodejs|php|deno|bun)[0-9.]*")

# The options that take a value, and how many operands stand before the command.
_PREFIXES: dict[str, tuple[str, int]] = {
    "sudo": ("-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir --chroot", 0),
    "doas": ("-u -C", 0),
    "pkexec": ("--user", 0),
    "env": ("-u -C -S -P --unset --chdir --split-string", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n --class --classdata", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "time": ("-f -o --format --output", 0),
    "stdbuf": ("-i -o -e", 0),
    "exec": ("-a", 0),
    "chroot": ("--userspec --groups", 1),
    "flock": ("-w -E --timeout", 1),
    "taskset": ("", 1),
    "chrt": ("", 1),
    "strace": ("-e -o -p -s -u -E", 0),
    "caffeinate": ("-t -w", 0),
    "systemd-run": ("-u -p -E --unit --property", 0),
    "npx": ("-p --package", 0),
    "uvx": ("-p --python --from --with", 0),
    **dict.fromkeys(names("command builtin nohup setsid busybox toybox unbuffer unshare fakeroot noglob"), ("", 0)),
    **dict.fromkeys(names("bunx pnpx xvfb-run chronic cross-env"), ("", 0)),
}
_SSH_OPTIONS = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w"
_CONTAINER_OPTIONS = "-e -u -w -c -n -f --env --env-file --user --workdir --container --namespace --context"
_PARALLEL_OPTIONS = (
    "-a -C -d -E -I -j -L -n -N -P -S --arg-file --colsep --delay --delimiter --halt --jobs --joblog --load --max-args"
    " --max-procs --memfree --nice --results --retries --sshlogin --tagstring --timeout --tmpdir --wd --workdir"
)
_PLACEHOLDER = re.compile(r"\{(\d?)(\.|/|//|/\.|)\}")
_FRAMEWORK_SCRIPTS = names("manage.py artisan console ace")
_STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0")
_CALL_IN_CODE = re.compile(
    r"""\b(?:(rmtree|rmSync|rm_rf)|system|popen|execSync|exec|run|call|check_call|check_output|Popen)"""
    r"""(?:\(|(?<!run)(?<!call) )\s{0,9}(?:os\.path\.expanduser\()?(?:'([^'\n]{1,999})'|"([^"\n]{1,999})")"""
)


def inner(command: Command, files: dict[str, str], allowance: Allowance) -> Iterator[Command | InlineScript]:
    """`files` holds the text of those that this command line has written."""
    program, args = command.program, command.args
    if program in _PREFIXES:
        yield from _prefixed(command)
    elif program in SHELLS or program in ("source", "."):
        yield from _shell(command, files)
    elif program == "eval":
        yield InlineScript(" ".join(args[args[:1] == ["--"] :]), command, same_shell=True)
    elif program == "trap":
        yield from (InlineScript(text, command) for text in ProgramOptions(args).operands[:-1][:1])
    elif program == "alias":
        yield from (InlineScript(arg.partition("=")[2], command) for arg in args)
    elif program == "watch":
        yield InlineScript(" ".join(ProgramOptions(args, "-n --interval", leading=True).operands), command)
    elif program in ("su", "runuser", "script"):
        options = ProgramOptions(args, "-c --command -u -s -g")
        if options.has("-u"):
            yield command.running(options.operands)
        elif text := options.value("-c --command") or command.stdin:
            yield InlineScript(text, command)
    elif program == "xargs":
        yield from _xargs(command, allowance)
    elif program == "parallel":
        yield from _parallel(command, allowance)
    elif program in ("powershell", "pwsh", "cmd"):
        yield from (InlineScript(text, replace(command, stdin=None)) for text in filter(None, [script_of(command)]))
    elif same := same_command(command):
        yield command.running(same)
    elif program == "find":
        find = Find(command)
        for words in find.runs:
            yield from _filled(command, words, "{}", find.found(), allowance)
    elif program == "git":
        yield from _git(command)
    elif program in PROJECT_RUNNERS:
        yield from map(command.running, filter(None, [run_by_project_runner(command)]))
    elif program in LOADERS:
        yield from map(command.running, filter(None, [run_by_loader(command)]))
    elif program == "tmux":  # what is typed may not be for a shell
        words = ProgramOptions(args, "-t -s -n -c -S -L").operands
        if words and words[0].startswith(("send", "new")):
            yield InlineScript(" ".join(word for word in words[1:] if word != "Enter"), replace(command, guessed=True))
    elif program in ("ssh", "docker", "docker-compose", "podman", "kubectl", "heroku", "fly", "flyctl"):
        yield from _remote(replace(command, remote=True, cwd="/remote/home/user"))
    elif INTERPRETER.fullmatch(program):
        yield from _interpreter(command, files)
    elif files and "/" in command.words[0] and _is_shell_script(text := files.get(command.path(command.words[0]))):
        yield InlineScript(text or "", command, command.words)
    elif program.endswith(".sh") and files.get(command.path(command.words[0])) == FETCHED:
        yield InlineScript(FETCHED, command)


def _is_shell_script(text: str | None) -> bool:
    if not text or text.startswith(UNKNOWN):
        return False
    return not text.startswith("#!") or bool(SHELLS.intersection(re.split(r"[/ \n]", text[:80].partition("\n")[0])))


def _prefixed(command: Command) -> Iterator[Command | InlineScript]:
    program = command.program
    valued, skipped = _PREFIXES[program]
    options = ProgramOptions(command.args, valued, leading=True)
    if (program == "command" and options.has("-v -V")) or (program == "sudo" and options.has("-l -e")):
        return
    words = options.operands[skipped:]
    settings = len(words) - len(list(dropwhile(lambda word: word in ("-", "--") or "=" in word, words)))
    variables, words = words[:settings], words[settings:]
    folder = options.value("-D --chdir" if program == "sudo" else "-C --chdir") if "--chdir" in valued else None
    if program == "env" and (text := options.value("-S --split-string")):
        yield InlineScript(" ".join([text, *words]), command)
    elif program == "flock" and words[:1] in (["-c"], ["--command"]):
        yield InlineScript(" ".join(words[1:2]), command)
    elif words and program in ("npx", "bunx", "pnpx", "uvx"):
        yield command.running(from_package(words))
    elif words:
        yield command.running(words, folder)
    elif program in ("sudo", "doas") and command.stdin and not variables and options.has("-s -i --shell --login"):
        yield InlineScript(command.stdin, replace(command, stdin=None))


def _shell(command: Command, files: dict[str, str]) -> Iterator[InlineScript]:
    args = [f"-{arg[1:]}" if re.fullmatch(r"\+[a-zA-Z]+", arg) else arg for arg in command.args]
    options = ProgramOptions(args, "-o -O --rcfile --init-file", leading=True)
    operands, sourced = options.operands, command.program not in SHELLS
    if "-n" in command.args[:1] or options.has("--version --help"):
        return
    if options.has("-c"):
        yield from (InlineScript(text, command, operands[1:] or None) for text in operands[:1])
    elif operands and operands[0] not in _STANDARD_INPUT and not options.has("-s"):
        if text := files.get(command.path(operands[0])):
            yield InlineScript(text, command, operands, same_shell=sourced)
    elif command.stdin:
        yield InlineScript(command.stdin, replace(command, stdin=None), same_shell=sourced)


def _xargs(command: Command, allowance: Allowance) -> Iterator[Command]:
    valued = "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs"
    options = ProgramOptions(command.args, valued, leading=True)
    words, text = options.operands, UNKNOWN if options.has("-a --arg-file") else command.stdin or UNKNOWN
    allowance.spend(16 * len(text))
    marker = options.value("-I -J --replace") or "{}"
    if any(marker in word for word in words):
        yield from _filled(command, words, marker, text.splitlines(), allowance)
    else:
        yield replace(command.running([*(words or ["echo"]), *text.split()]), stdin=None)


def _parallel(command: Command, allowance: Allowance) -> Iterator[InlineScript]:
    """GNU parallel joins its words into shell text. With none, each input is a command."""
    options = ProgramOptions(command.args, _PARALLEL_OPTIONS, leading=True)
    if options.has("--dry-run --dryrun --version --help"):
        return
    groups: list[list[str]] = [[]]
    from_file = False
    for word in options.operands:
        if word.rstrip("+") in (":::", "::::"):
            from_file = word.startswith("::::")
            groups.append([])
        else:
            groups[-1].append(UNKNOWN if from_file else word)
    piped = UNKNOWN if options.has("-a --arg-file") else command.stdin or UNKNOWN
    template, runner = " ".join(groups[0]), replace(command, stdin=None)
    template = template.replace(options.value("-I --replace") or "{}", "{}")
    for items in product(*groups[1:] or [piped.splitlines()]):
        allowance.spend(16 * (len(template) + sum(map(len, items)) * (1 + template.count("{"))))
        text, filled = _PLACEHOLDER.subn(partial(_parallel_item, items), template)
        yield InlineScript((text if filled else f"{text} {shlex.join(items)}") if template else " ".join(items), runner)


def _parallel_item(items: tuple[str, ...], placeholder: re.Match[str]) -> str:
    number, part = placeholder.groups()
    trim = {"/": posixpath.basename, "/.": posixpath.basename, "//": posixpath.dirname}.get(part, str)
    return shlex.join(map(trim, items[int(number) - 1 : int(number)] if number else items))


def _filled(command: Command, words: list[str], marker: str, items: list[str], spent: Allowance) -> Iterator[Command]:
    for item in items:
        spent.spend(sum(len(word) + word.count(marker) * len(item) for word in words))
        yield replace(command.running([word.replace(marker, item) for word in words]), stdin=None)


def _git(command: Command) -> Iterator[Command | InlineScript]:
    options = git_options(command)
    words = options.operands
    setting, _, value = options.flags.get("-c", "").partition("=")
    if words and setting == f"alias.{words[0]}":
        yield InlineScript(" ".join([value[1:] if value.startswith("!") else f"git {value}", *words[1:]]), command)
    elif words[:2] == ["submodule", "foreach"]:
        yield InlineScript(" ".join(ProgramOptions(words[2:], leading=True).operands), command)
    elif words[:2] == ["bisect", "run"]:
        yield command.running(words[2:])
    elif words[:1] == ["rebase"] and (text := ProgramOptions(words[1:], "-x --exec").value("-x --exec")):
        yield InlineScript(text, command)


def _remote(command: Command) -> Iterator[Command | InlineScript]:
    composes = command.program == "docker-compose" or "compose" in command.args[:1]
    if command.program == "ssh":
        after_host = ProgramOptions(command.args, _SSH_OPTIONS, leading=True).operands[1:]
        if words := ProgramOptions(after_host, _SSH_OPTIONS, leading=True).operands:
            yield InlineScript(" ".join(words), command)
        elif command.stdin:
            yield InlineScript(command.stdin, replace(command, stdin=None))
    elif command.program == "heroku":
        options = ProgramOptions(command.args[1:], "-a -r -s -e --app --remote --size --env", leading=True)
        if command.args[:1] in (["run"], ["run:detached"]):
            yield InlineScript(" ".join(options.operands), command)
    elif command.program in ("fly", "flyctl"):
        if "console" in command.args and (text := ProgramOptions(command.args, "-C --command").value("-C --command")):
            yield InlineScript(text, command)
    elif verb := next((arg for arg in command.args[:6] if arg == "exec" or (arg == "run" and composes)), None):
        after_exec = command.args[command.args.index(verb) + 1 :]
        after_name = ProgramOptions(after_exec, _CONTAINER_OPTIONS, leading=True).operands[1:]
        yield command.running(ProgramOptions(after_name, _CONTAINER_OPTIONS, leading=True).operands)


def _interpreter(command: Command, files: dict[str, str]) -> Iterator[Command | InlineScript]:
    if command.program.startswith("py") and "-m" in command.args[:3]:
        yield command.running(command.args[command.args.index("-m") + 1 :])
        return
    code = inline_code(command)
    operands = ProgramOptions(command.args, leading=True).operands
    if operands and operands[0].rpartition("/")[2] in _FRAMEWORK_SCRIPTS:
        yield command.running(operands)
    if code.startswith(FETCHED) or (operands and files.get(command.path(operands[0])) == FETCHED):
        yield InlineScript(FETCHED, command)
    for call in _CALL_IN_CODE.finditer(code):
        text, guess = call[2] or call[3], replace(command, guessed=True, stdin=None)
        yield InlineScript(f"rm -r {text}" if call[1] else text, guess)


def inline_code(command: Command) -> str:
    """The program that an interpreter is given on its command line or its standard input."""
    inline = "-c" if command.program.startswith("py") else "-e -E -p -r --eval --print"
    options = ProgramOptions(command.args, f"{inline} -m", leading=True)
    if (code := options.value(inline)) is not None:
        return " ".join([code, *options.operands[:1]])
    from_stdin = not options.has("-m") and (not options.operands or options.operands[0] in _STANDARD_INPUT)
    return command.stdin or "" if from_stdin else ""
