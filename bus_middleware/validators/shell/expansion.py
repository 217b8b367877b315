"""Turns words into the arguments that a program would get, as far as the command line itself tells."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bus_middleware.validators.shell.command import SOME, UNKNOWN
from bus_middleware.validators.shell.limits import Allowance
from bus_middleware.validators.shell.syntax import Brace, Function, Substitution, Variable, Word

_NUMBERS = frozenset(["$", "?", "#", "RANDOM", "BASHPID", "SECONDS"])
_SOME_NUMBER = "12345"
_MOST_CHOICES = 8


class Either(list[str]):
    """The value of a variable that branches left different. It reads as unknown, and keeps what it could be."""

    def __init__(self, *values: list[str]) -> None:
        super().__init__([UNKNOWN])
        choices = [choice for value in values for choice in (value.choices if isinstance(value, Either) else [value])]
        self.choices: list[list[str]] = choices if len(choices) <= _MOST_CHOICES else [[UNKNOWN]]


@dataclass(slots=True)
class Scope:
    """What one shell process knows. A variable's value is a list, since it may be an array; `@` holds `$1`..."""

    cwd: str
    variables: dict[str, list[str]]
    functions: dict[str, Function] = field(default_factory=dict)
    stdin: str | None = None
    remote: bool = False
    guessed: bool = False
    concurrent: bool = False
    """In a pipeline or the background, since the current function began."""
    absent: str | None = None
    """A file that a test has just found not to be there."""

    def fork(self, allowance: Allowance) -> "Scope":
        allowance.spend(4 * (len(self.variables) + len(self.functions)))
        return replace(self, variables=self.variables.copy(), functions=self.functions.copy())

    def merge(self, branch: "Scope", workspace: str) -> None:
        """After a branch that may not have run, what it changed could be either."""
        if branch.cwd != self.cwd:
            inside = all(cwd.startswith(f"{workspace}/") for cwd in (self.cwd, branch.cwd))
            self.cwd = f"{workspace}/{SOME}" if inside else UNKNOWN
        for name, value in branch.variables.items():
            before = self.variables.setdefault(name, value)
            if before is not value and (before != value or UNKNOWN in value):
                self.variables[name] = Either(before, value)

    def lookup(self, name: str) -> list[str] | None:
        if name == "PWD":
            return [self.cwd]
        if name in _NUMBERS:
            return [_SOME_NUMBER]
        if name in ("@", "*") or name.endswith("[@]"):
            return self.variables.get(name.removesuffix("[@]").replace("*", "@"))
        if name.isdecimal() and name != "0" and len(name) < 4 and "@" in self.variables:
            return self.variables["@"][int(name) - 1 : int(name)] or [""]
        return None if name not in self.variables else self.variables[name][:1] or [""]


class Expander:
    def __init__(self, allowance: Allowance, substitute: Callable[[Substitution, Scope], str]) -> None:
        self._allowance = allowance
        self._substitute = substitute

    def fields(self, words: list[Word], scope: Scope) -> list[str]:
        """Globs are left as they are, and count as globs even if quoted."""
        fields = []
        for word in words:
            if len(word) == 1 and isinstance(word[0], str):
                self._allowance.spend(len(word[0]))
                fields.append(word[0])
            else:
                for each in self._without_braces(word):
                    fields += self._split(each, scope)
        return fields

    def text(self, word: Word, scope: Scope) -> str:
        """As on the right of an assignment: one string, never split."""
        return "".join(" ".join(self._values(part, scope)) for part in word)

    def _split(self, word: Word, scope: Scope) -> list[str]:
        fields: list[list[str]] = [[]]
        for part in word:
            values = self._values(part, scope)
            if isinstance(part, Variable | Substitution) and not part.quoted:
                text = " ".join(values)
                self._allowance.spend(16 * len(text))
                fields += [[]] * text[:1].isspace()
                values = text.split()
                breaks_after = text[-1:].isspace()
            else:
                breaks_after = False
            fields[-1] += values[:1]
            fields += ([value] for value in values[1:])
            fields += [[]] * breaks_after
        return ["".join(pieces) for pieces in fields if pieces]

    def _values(self, part: str | Brace | Variable | Substitution, scope: Scope) -> list[str]:
        if isinstance(part, Variable):
            values = self._variable(part, scope)
        elif isinstance(part, Substitution):
            values = [self._substitute(part, scope)]
        else:
            values = [part if isinstance(part, str) else part.value]
        for value in values:
            self._allowance.spend(len(value))
        return values

    def _variable(self, variable: Variable, scope: Scope) -> list[str]:
        argument = self.text(variable.argument, scope)
        values = scope.lookup(variable.name)
        operator = variable.operator.removeprefix(":")
        if variable.name in _NUMBERS:
            return [_SOME_NUMBER]
        if operator in ("-", "=") and not any(values or ()):
            if operator == "=":
                scope.variables[variable.name] = [argument]
            return [argument or UNKNOWN] if values is None else [argument]
        if operator == "+":
            return [argument] if values is None or any(values) else [""]
        if values is None:
            return [UNKNOWN]
        return [_trimmed(value, operator, argument) for value in values] if operator[:1] in ("%", "#") else values

    def _without_braces(self, word: Word) -> list[Word]:
        done, pending = [], [word]
        while pending:
            word = pending.pop()
            self._allowance.spend(32 * len(word))
            if cuts := _innermost_braces(word):
                self._allowance.spend(32 * len(word) * len(cuts))
                before, after = word[: cuts[0]], word[cuts[-1] + 1 :]
                pending += (before + word[cuts[n - 1] + 1 : cuts[n]] + after for n in range(len(cuts) - 1, 0, -1))
            else:
                done.append(word)
        return done


def _innermost_braces(word: Word) -> list[int] | None:
    """Where the brace, the commas and the closing brace of the first `{a,b}` to close are."""
    open_groups: list[list[int]] = []
    for at, part in enumerate(word):
        if part is Brace.OPEN:
            open_groups.append([at])
        elif open_groups and part is Brace.COMMA:
            open_groups[-1].append(at)
        elif open_groups and part is Brace.CLOSE and len(cuts := open_groups.pop()) > 1:
            return [*cuts, at]
    return None


def _trimmed(value: str, operator: str, pattern: str) -> str:
    """`${value%pattern}` and its kin, for a plain pattern or one like `.*` and `*/`."""
    from_end, longest = operator[0] == "%", len(operator) == 2
    plain = pattern.removesuffix("*") if from_end else pattern.removeprefix("*")
    if not plain or any(char in plain for char in f"*?[{UNKNOWN}"):
        return UNKNOWN
    if plain == pattern:
        return value.removesuffix(plain) if from_end else value.removeprefix(plain)
    pieces = value.split(plain, 1) if from_end == longest else value.rsplit(plain, 1)
    return pieces[0] if from_end else pieces[-1]
