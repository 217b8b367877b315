"""What a `find` command picks, and what it does to that."""

from itertools import takewhile

from bus_middleware.validators.shell.command import SOME, Command, names

_NAME_TESTS = names("-name -iname")
_OTHER_TESTS = names(
    "-path -ipath -wholename -regex -iregex -lname -empty -size -newer -newermt -mtime -mmin -atime -amin -ctime"
    " -cmin -user -group -perm -inum -samefile -xtype"
)
_RUNNERS = names("-exec -execdir -ok -okdir")


class Find:
    def __init__(self, command: Command) -> None:
        args = command.args
        while args[:1] in (["-H"], ["-L"], ["-P"], ["-E"], ["-x"]):
            args = args[1:]
        roots = list(takewhile(lambda arg: not arg.startswith("-") and arg not in ("(", "!"), args))
        self.roots = roots or ["."]
        self.deletes = False
        self.runs: list[list[str]] = []
        """Each -exec's words, with `{}` in them."""
        self._picks: list[str] = []
        self._read(args[len(roots) :])

    def _read(self, expression: list[str]) -> None:
        pick, negated, pruned = "*", False, False
        rest = iter(expression)
        for arg in rest:
            if arg in _RUNNERS:
                self.runs.append(list(takewhile(lambda word: word not in (";", "+"), rest)))
            elif arg == "-delete":
                self.deletes = True
            elif arg in _NAME_TESTS or arg in _OTHER_TESTS or arg == "-type":
                value = "" if arg == "-empty" else next(rest, "")
                narrows = not negated and value != "*" and (arg != "-type" or value == "l")
                if narrows and (arg in _NAME_TESTS or pick == "*"):
                    pick = f"**/{value}" if arg in _NAME_TESTS else SOME
            elif arg in ("-o", "-or"):
                # `-name x -prune -o ...` leaves x out, and `\( -name x -o -name y \)` picks both.
                self._picks += [] if pruned and not (self.runs or self.deletes) else [pick]
                pick = "*"
            pruned = arg == "-prune"
            negated = arg in ("!", "-not") or (negated and arg == "(")
        self._picks.append(pick)

    def found(self) -> list[str]:
        """Globs that stand for what it finds: `root/*` if nothing narrows the search."""
        picks = set(self._picks)
        if len(picks) * len(self.roots) > 200:
            picks = {"*"}
        return [f"{root.rstrip('/')}/{pick}" for root in self.roots for pick in sorted(picks)]
