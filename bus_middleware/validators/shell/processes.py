"""The preset's rules about ending processes: all of them, or all of a name that the agent itself may run under."""

import re

from bus_middleware.validators.shell.command import EVERY_PROCESS, Command, ProgramOptions, names
from bus_middleware.validators.shell.objection import Objection

_ADVICE = "Kill only what you started, by its id or its whole command line."
KILL_ALL = Objection("kill-all", "ends every process, or the system's first", _ADVICE)
_SHARED_NAME = Objection("kill-shared", "ends the user's other programs too, and maybe this agent", _ADVICE, False)

_SHARED_NAMES = names(
    "node nodejs bun deno npm npx python python3 java ruby dotnet bash zsh sh fish pwsh powershell tmux screen sshd ssh"
    " code cursor electron terminal iterm2 chrome chromium firefox claude codex gemini copilot opencode openclaw busmw"
    " nats-server"
)
_NARROWING = "-P -F -g -s -t -n -o --parent --pidfile --pgroup --session --terminal --newest --oldest"


def judge_kill(command: Command) -> Objection | None:
    program, args = command.program, command.args
    if program not in ("kill", "pkill", "killall", "taskkill", "stop-process", "spps") or args[:1] in (["-0"], ["-l"]):
        return None
    if program == "kill" and ("-1" in args[1:] or args[-1:] == ["1"]):
        return KILL_ALL
    if program in ("pkill", "killall"):
        return _SHARED_NAME if picks_many(command) else None
    named = program != "kill" or "-name" in map(str.lower, args)
    piped = EVERY_PROCESS in "".join([*args, command.stdin or "" if program != "kill" else ""])
    return _SHARED_NAME if piped or (named and any(map(_is_shared, args))) else None


def picks_many(command: Command) -> bool:
    """For `pkill` and its kin, and for a `grep` of the list of processes."""
    args = [arg for arg in command.args if not re.fullmatch(r"-(?:\d+|[A-Z]{3,}\d?)", arg)]  # without the signal
    valued = "-u -U -P -F -g -s -t --signal --euid --uid --parent --pidfile"
    options = ProgramOptions(args, valued if command.program.startswith("p") else "-s -u --signal --user")
    if options.has("-h -V --help --version") or (command.program in ("pkill", "pgrep") and options.has(_NARROWING)):
        return False
    return any(map(_is_shared, options.operands)) if options.operands else options.has("-u -U --euid --uid --user")


def _is_shared(pattern: str) -> bool:
    for choice in re.sub(r"[\[\]()^$]|\.\*|\*|\\b?", "", pattern[:200].lower()).split("|"):
        name = re.sub(r"\.exe$|(?<=python3)[.\d]*$", "", choice.strip().rpartition("/")[2])
        if name in _SHARED_NAMES or (name in ("", ".") and not pattern.endswith("/")):
            return True
    return False


def listed_processes(command: Command) -> str | None:
    """EVERY_PROCESS for a command that prints such a list, or passes one on without narrowing it."""
    program, args = command.program, command.args
    if program in ("pgrep", "pidof", "get-process", "gps"):
        return EVERY_PROCESS if picks_many(command) or not args else None
    if program == "ps":
        return None if ProgramOptions(args, "-o").has("-p -C --pid --ppid") else EVERY_PROCESS
    if EVERY_PROCESS not in (command.stdin or ""):
        return None
    if program in ("grep", "egrep", "rg"):
        return EVERY_PROCESS if "-v" in args or picks_many(command) else None
    if program == "awk":
        return EVERY_PROCESS if all(map(_is_shared, re.findall(r"/([^/]+)/", "".join(args)[:500]))) else None
    return EVERY_PROCESS if program in ("cut", "tr", "sort", "uniq") else None
