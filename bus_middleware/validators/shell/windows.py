"""PowerShell and cmd, as the bash commands that do the same. Only what deletes, moves or writes files is kept whole."""

import re
from itertools import pairwise

from bus_middleware.validators.shell.command import SOME, UNKNOWN, Command, names

_TOKEN = re.compile(
    r"""(?P<gap>[ \t,]++|`\r?\n|\#[^\n]*+|\d?>&\d)|(?P<operator>\|\||&&|[|]|\d?>>?)|(?P<end>[;&{}\r\n])"""
    r"""|(?P<open>[$@]?\()|(?P<close>\))|(?P<assigned>\$\w++\s*+=(?!=)\s*+)"""
    r"""|(?P<word>(?>(?:"[^"]*+"?|'[^']*+'?|\$\{[\w:]++\}|[^\s,;&|(){}"'>])+))|."""
)
_QUOTED = re.compile(r""""([^"]*+)"?|'([^']*+)'?""")
_VARIABLE = re.compile(r"(?i)\$\{?(?:env:)?(\w+)\}?|%(\w+)%|^~(?=/|$)")
_KNOWN_VARIABLES = {"home": "HOME", "userprofile": "HOME", "temp": "TMPDIR", "tmp": "TMPDIR", "pwd": "PWD", "cd": "PWD"}
_DRIVE = re.compile(r"^([A-Za-z]):/?")
_SWITCHES = re.compile(r"(?i)(?://?[a-z](?::\S*)?)+")

_DELETERS = names("remove-item ri del erase rd rmdir")
_LISTERS = names("get-childitem gci dir get-item gi")
_SAME_AS = {
    **dict.fromkeys(names("set-location sl chdir push-location"), "cd"),
    **dict.fromkeys(names("move-item mi move"), "mv"),
    **dict.fromkeys(names("copy-item cpi copy"), "cp"),
    **dict.fromkeys(names("set-content out-file clear-content"), "tee"),
    **dict.fromkeys(names("stop-computer restart-computer"), "shutdown"),
    **dict.fromkeys(names("invoke-expression iex"), "sh"),
}
_PATH_OPTIONS = ("-path", "-literalpath", "-filepath", "-destination")
_OTHER_OPTIONS = ("-erroraction", "-ea", "-exclude", "-encoding", "-value", "-depth", "-filter", "-include")


def as_bash(text: str) -> str:
    """Every word is quoted, so that none is a keyword, and each block's statements are taken to run."""
    parts, depth = [], 0
    for token in _TOKEN.finditer(text):
        match token.lastgroup:
            case "word":
                parts.append(_word(token[0]))
            case "operator":
                parts.append(f" {token[0]} ")
            case "end":
                parts.append("\n")
            case "assigned":
                parts.append(f"\n{token[0][1:].partition('=')[0].strip().lower()}=")
            case "open":
                parts.append('"$( ')
                depth += 1
            case "close" if depth:
                parts.append(' )"')
                depth -= 1
            case _:
                parts.append(" ")
    return "".join(parts) + ' )"' * depth


def _word(text: str) -> str:
    plain = _posix(_QUOTED.sub(r"\1\2", text))
    pieces, end = [], 0
    for variable in _VARIABLE.finditer(plain):
        name = (variable[1] or variable[2] or "home").lower()
        pieces += [_escaped(plain[end : variable.start()]), f"${{{_KNOWN_VARIABLES.get(name, name)}}}"]
        end = variable.end()
    return f'"{"".join(pieces)}{_escaped(plain[end:])}"'


def _escaped(text: str) -> str:
    return re.sub(r'["$`]', r"\\\g<0>", text)


def script_of(command: Command) -> str | None:
    """What `powershell` or `cmd` is given to run, as bash."""
    args = command.args
    if command.program == "cmd":
        start = next((at for at, arg in enumerate(args) if arg.lower().lstrip("/") in ("c", "k")), None)
    else:
        start = next((at for at, arg in enumerate(args) if len(arg) > 1 and "-command".startswith(arg.lower())), None)
        start = -1 if start is None and args and not args[0].startswith("-") else start
    if start is None:
        return command.stdin and as_bash(command.stdin)
    words = args[start + 1 :]
    return as_bash(" ".join(f'"{word}"' if " " in word and len(words) > 1 else word for word in words))


def same_command(command: Command) -> list[str] | None:
    """The words of a POSIX command with the same effect, if this is a cmdlet or one of cmd's that has one."""
    program, args = command.program, command.args
    if program in _SAME_AS:
        return [_SAME_AS[program], *_paths(args)[: 1 if _SAME_AS[program] == "tee" else None]]
    if program not in _DELETERS:
        return None
    switches = "".join(arg.lower() for arg in args if _SWITCHES.fullmatch(arg))
    flags = [arg.lower().partition(":")[0] for arg in args if arg.startswith("-")]
    recursive = "/s" in switches or any(len(flag) > 1 and "-recurse".startswith(flag) for flag in flags)
    if (program == "rmdir" and not recursive) or "-whatif" in flags:
        return None
    paths = _paths([arg for arg in args if not _SWITCHES.fullmatch(arg)])
    if pick := _pick(args):
        paths = [f"{path}/**/{pick}" for path in paths or ["."]]
    piped = (command.stdin or UNKNOWN).splitlines()
    return ["rm", *(["-r"] if recursive or not paths else []), "--", *(paths or piped)]


def listed(command: Command) -> str | None:
    """What `Get-ChildItem` and its kin pass on, as globs. None for any other program."""
    if command.program in ("where-object", "where", "select-object"):
        return re.sub(r"(?m)\*$", SOME, command.stdin or UNKNOWN)
    if command.program not in _LISTERS:
        return None
    pick = _pick(command.args)
    inside = "" if command.program in ("get-item", "gi") else f"/**/{pick}" if pick else "/*"
    return "\n".join(path + inside for path in _paths(command.args) or ["."])


def _pick(args: list[str]) -> str | None:
    pairs = pairwise(args)
    return next((value for flag, value in pairs if flag.lower() in ("-filter", "-include") and value != "*"), None)


def _paths(args: list[str]) -> list[str]:
    found = []
    for before, arg in zip(["", *args], args, strict=False):
        option, _, value = arg.partition(":")
        if option.lower() in _PATH_OPTIONS and value:
            found.append(value)
        elif not arg.startswith("-") and before.lower() not in _OTHER_OPTIONS:
            found.append(arg)
    return list(map(_posix, found))


def _posix(path: str) -> str:
    """A drive is where WSL mounts it."""
    return _DRIVE.sub(lambda drive: f"/mnt/{drive[1].lower()}/", path.replace("\\", "/"))
