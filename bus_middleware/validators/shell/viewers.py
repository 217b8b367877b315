"""Programs that print or send what a file holds, and which files a command gives them."""

import re
from itertools import pairwise

from bus_middleware.validators.shell.command import Command, ProgramOptions, git_options, names
from bus_middleware.validators.shell.wrappers import INTERPRETER, inline_code

SEARCHERS = names("grep egrep fgrep zgrep rg ag ack select-string sls findstr")
_PRINTERS = names(
    "cat tac nl head tail less more most bat batcat zcat od xxd hexdump hd strings base64 base32 sort uniq cut tr rev"
    " fold fmt pr column paste join comm expand diff sdiff colordiff delta iconv envsubst json.tool get-content gc type"
    " dos2unix unix2dos"
)
_EDITORS = names("vi vim nvim view nano emacs ed")
# The options that give the program's script, which is otherwise its first operand; then the others that take a value.
_SCRIPTED = {
    **dict.fromkeys(SEARCHERS, ("-e -f --regexp --file", "-g -A -B -C -m -t -T --glob --iglob --include --exclude")),
    **dict.fromkeys(names("sed gsed"), ("-e -f --expression --file", "")),
    **dict.fromkeys(names("awk gawk mawk"), ("-f", "-F -v")),
    **dict.fromkeys(names("jq yq"), ("-f --from-file", "-o -p")),
}
_SENDERS = names(
    "curl wget http https xh nc ncat netcat socat telnet ssh mail mailx sendmail mutt pbcopy xclip xsel wl-copy clip"
    " pastebinit croc wormhole ffsend invoke-webrequest invoke-restmethod iwr irm"
)
_UPLOADS = re.compile(
    r"(?:aws .*s3 |gsutil |gcloud .*storage |rclone |azcopy )(?:.* )?(?:cp|mv|sync|rsync|copy|copyto) "
    r"|gcloud .*scp "
)
_LOGIN_OPTIONS = (
    "-H -u -E -K -b --header --user --oauth2-bearer --password --cert --key --cacert --config --netrc-file --cookie"
    " --certificate --private-key -a --auth"
)
_GH_TEXTS = "-b -F --body --body-file"
_STRING_IN_CODE = re.compile(r"""(?<=['"])[^'"\s]{1,255}+(?=['"])""")
_OPENS = re.compile(
    r"""(?i)(?:\b(?:open|Path|file|file_get_contents|dotenv_values)|(?:read|writeFile|unlink)\w*)"""
    r"""\s?[( ][^'"\n]{0,60}['"]$"""
)
_UNCOMMENTED_NAMES = re.compile(r"\^?[\w\[\]^#:*+\\-]+=?")
_BLANKS_VALUES = re.compile(
    r"s([/|#,])(?:=\.[*+]\$?\1[^&\\]*|\^?\\?\([^.]*?(?:=\\?\)|\\?\)=)\.[*+]\$?\1\\1[^&\\]*)\1[gp]?"
)


def is_viewer(command: Command) -> bool:
    """Whether it changes no file, other than those that `effects` finds."""
    return command.program in _PRINTERS or command.program in _SCRIPTED


def viewed(command: Command) -> list[str]:
    """The words that name files whose text it reads to print. `-` is its standard input.

    That is always among them, since what looks like a file may be the value of an option, or one of `tr`'s sets.
    """
    program, args = command.program, command.args
    if program in _PRINTERS or program in _EDITORS:
        return [*ProgramOptions(args, "-d -f" if program == "cut" else "").operands, "-"]
    if program in ("select-string", "sls"):
        return [*(arg for before, arg in pairwise(["", *args]) if before.lower() != "-pattern"), "-"]
    if program in _SCRIPTED:
        script, valued = _SCRIPTED[program]
        options = ProgramOptions(args, f"{script} {valued}")
        return [*options.operands[not options.has(script) :], "-"]
    if program == "dd":
        return [arg[3:] for arg in args if arg.startswith("if=")] or ["-"]
    if program == "openssl" and args[:1] in (["base64"], ["enc"], ["rsa"], ["pkey"], ["ec"]):
        return [] if "-pubout" in args or ("-noout" in args and "-text" not in args) else [*args[1:], "-"]
    if program == "git":
        return _viewed_by_git(git_options(command).operands)
    if INTERPRETER.fullmatch(program):
        if program in ("perl", "ruby") and (options := ProgramOptions(args, "-e -E")).has("-n -p"):
            return [*options.operands, "-"]
        return [*strings_in_code(command, opened=True), *(["-"] if inline_code(command) else [])]
    return []


def _viewed_by_git(words: list[str]) -> list[str]:
    verb, options = "".join(words[:1]), ProgramOptions(words[1:], "-e" if words[:1] == ["grep"] else "")
    if verb == "grep":
        return options.operands[not options.has("-e") :]
    shows = verb in ("show", "cat-file", "blame", "diff") or (verb == "log" and options.has("-p -u --patch"))
    paths = [word for word in options.operands if not word.startswith((":!", ":^", ":("))]  # those are left out
    return [path.rpartition(":")[2] for path in paths] if shows else []


def searched_patterns(command: Command) -> list[str]:
    """The globs by which a search picks its files."""
    args = command.args
    after = [value for flag, value in pairwise(args) if flag in ("-g", "--glob", "--iglob", "--include")]
    joined = [arg.partition("=")[2] for arg in args if arg.startswith(("--include=", "--glob=", "--iglob="))]
    return [glob for glob in after + joined if not glob.startswith("!")]


def hides_text(command: Command) -> bool:
    """Whether it prints at most a count, a file's name or the keys of JSON."""
    program, args = command.program, command.args
    if program in SEARCHERS and program not in ("select-string", "sls"):
        options = ProgramOptions(args, " ".join(_SCRIPTED[program]))
        return options.has("-q -c -l --quiet --count --files-with-matches --files-without-match --files")
    if program in ("sed", "gsed"):
        return ProgramOptions(args, "-e --expression").has("-i --in-place")
    if program in ("git", "diff"):
        return ProgramOptions(args).has("-q --quiet --brief --stat --name-only --name-status")
    return program == "jq" and "".join(ProgramOptions(args).operands[:1]) in ("keys", "empty", "length")


def hides_values(command: Command) -> bool:
    """Whether it prints only what stands before each `=`. That is all of a line that has none."""
    program, args = command.program, command.args
    if program in SEARCHERS:
        options = ProgramOptions(args, " ".join(_SCRIPTED[program]))
        pattern = options.value("-e --regexp") or "".join(options.operands[:1])
        is_name = bool(_UNCOMMENTED_NAMES.fullmatch(pattern)) and pattern.startswith("^") and _stops_at_equals(pattern)
        return is_name and options.has("-o --only-matching")
    if program == "cut":
        options = ProgramOptions(args, "-d -f --delimiter --fields")
        return (options.value("-d --delimiter"), options.value("-f --fields")) == ("=", "1")
    if program in ("awk", "gawk", "mawk"):
        options = ProgramOptions(args, "-F -v")
        script = "".join(options.operands[:1]).replace("length($2)", "")
        return options.value("-F") == "=" and set(re.findall(r"\$\w+|print\s*[;}]", script)) == {"$1"}
    if program in ("sed", "gsed"):
        options = ProgramOptions(args, "-e --expression")
        return bool(_BLANKS_VALUES.fullmatch((options.value("-e --expression") or "".join(options.operands[:1]))[:200]))
    return False


def _stops_at_equals(pattern: str) -> bool:
    return "\\S" not in pattern and ("[^" not in pattern or "=" in pattern)


def sent(command: Command) -> list[str]:
    """The words whose text, or whose file, it sends elsewhere. `-` is its standard input. A login is not counted."""
    program, args = command.program, command.args
    if program == "ssh":
        return ["-"]
    if program in _SENDERS:
        options = ProgramOptions(args, f"{_LOGIN_OPTIONS} -o -O --output")
        logins = {value for flag, value in options.flags.items() if flag in names(f"{_LOGIN_OPTIONS} -o -O --output")}
        pairs = zip(["", *args], args, strict=False)
        words = [arg for before, arg in pairs if before not in names(_LOGIN_OPTIONS) and arg not in logins]
        words = [word for word in words if word.partition("=")[0] not in names(_LOGIN_OPTIONS)]
        return [
            "-",
            *words,
            *(re.split("[@<=]", word)[-1].partition(";type")[0] for word in words),
            *_form_files(words),
        ]
    if program == "gh" and args[:2] in (["gist", "create"], ["release", "upload"]):
        return ["-", *args[2:]]
    if program == "gh" and args[:1] in (["issue"], ["pr"]):
        return ["-", *(ProgramOptions(args, _GH_TEXTS).flags.get(option, "") for option in names(_GH_TEXTS))]
    if program == "az" and "upload" in args:
        return [ProgramOptions(args, "-f --file").value("-f --file") or ""]
    if program == "git" and (words := git_options(command).operands)[:1] == ["add"]:
        options = ProgramOptions(words[1:])
        return options.operands if options.has("-f --force") else []
    if program in ("aws", "gsutil", "gcloud", "rclone", "azcopy") and _UPLOADS.match(" ".join([program, *args[:20]])):
        return [arg for arg in args if not arg.startswith("-")][:-1]
    return []


def _form_files(words: list[str]) -> list[str]:
    return [word.partition("@")[2].partition(";")[0] for word in words if "@" in word]


def strings_in_code(command: Command, *, opened: bool = False) -> list[str]:
    """The quoted words in an interpreter's program; with `opened`, only those that it opens as files."""
    code, found = inline_code(command), []
    for _, string in zip(range(500), _STRING_IN_CODE.finditer(code), strict=False):
        if not opened or _OPENS.search(code[max(0, string.start() - 100) : string.start()]):
            found.append(string[0])
    return found
