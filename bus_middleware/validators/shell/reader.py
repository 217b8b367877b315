"""Follows a script as the shell would, without running anything, and lists the commands that could run."""

from bus_middleware.validators.shell.command import FETCHED, SECRET, UNKNOWN, Command, ProgramOptions, located, names
from bus_middleware.validators.shell.expansion import Either, Expander, Scope
from bus_middleware.validators.shell.limits import CHARACTERS_A_STEP, Allowance
from bus_middleware.validators.shell.outputs import downloads, output
from bus_middleware.validators.shell.parser import Parser
from bus_middleware.validators.shell.secret_files import SecretFiles
from bus_middleware.validators.shell.syntax import (
    Assignment,
    Block,
    Branch,
    Function,
    Node,
    Pipeline,
    Redirect,
    Redirected,
    ShellLoop,
    ShellSyntaxError,
    Simple,
    Subshell,
    Substitution,
    Variable,
)
from bus_middleware.validators.shell.wrappers import InlineScript, inner

_DECLARERS = names("export declare typeset local readonly")
_BUILTINS = names("cd pushd popd read mapfile readarray unset set shift printf")
_MOST_ROUNDS = 50


class Reader:
    """Each method that follows a piece of script returns what that piece prints."""

    def __init__(self, workspace: str, allowance: Allowance, secrets: SecretFiles) -> None:
        self.commands: list[Command] = []
        self.syntax_errors: list[str] = []
        self.fork_bomb: str | None = None
        self.prints_a_secret = False
        self.allowance = allowance
        self._secrets = secrets
        self._workspace = workspace
        self._expand = Expander(self.allowance, self._substitute)
        self._files: dict[str, str] = {}
        self._calling: list[str] = []
        self._uncalled: dict[int, tuple[Function, Scope]] = {}
        self._traps: list[tuple[InlineScript, Scope]] = []

    def read(self, source: str | list[str], scope: Scope) -> None:
        """`source` is shell text, or a program with its arguments. Raises LimitError."""
        printed = (
            self._script(source, scope) if isinstance(source, str) else self._run(Command(source, scope.cwd), scope)
        )
        while self._traps or self._uncalled:
            if self._traps:  # they see the variables as the script left them
                trap, set_in = self._traps.pop()
                printed += self._script(trap.text, set_in.fork(self.allowance))
                continue
            function, defined_in = self._uncalled.popitem()[1]  # the shell may live on, and a later call may use it
            printed += self._call(function, [UNKNOWN], defined_in.fork(self.allowance))
        self.prints_a_secret |= SECRET in printed

    def _script(self, text: str, scope: Scope) -> str:
        printed = []
        try:
            for statement in Parser(text, self.allowance).script():
                printed.append(self._node(statement, scope))
        except ShellSyntaxError as error:
            self.syntax_errors += [] if scope.guessed else [str(error)]
        return "".join(printed)

    def _node(self, node: Node, scope: Scope) -> str:
        if isinstance(node, Simple):
            return self._each_program(node, scope)
        if isinstance(node, Block):
            with self.allowance:
                return "".join([self._node(step, scope) for step in node.steps])
        if isinstance(node, Function):
            scope.functions[node.name] = node
            self._uncalled[id(node)] = node, scope
            return ""
        if isinstance(node, ShellLoop):
            return self._loop(node, scope)
        if isinstance(node, Pipeline):
            return self._pipeline(node, scope)
        if isinstance(node, Redirected):
            command = self._redirected([], node.redirects, scope)
            self.commands.append(command)
            outer, scope.stdin = scope.stdin, command.stdin
            printed = self._node(node.body, scope)
            scope.stdin = outer
            return self._store(command, printed)
        return self._forked(node, scope)

    def _forked(self, node: Subshell | Branch, scope: Scope) -> str:
        fork = scope.fork(self.allowance)
        if isinstance(node, Branch) and node.absent:
            fork.absent = located(self._expand.text(node.absent, scope), scope.cwd)
        printed = self._node(node.body, fork)
        if isinstance(node, Branch):
            scope.merge(fork, self._workspace)
        return printed

    def _pipeline(self, pipeline: Pipeline, scope: Scope) -> str:
        passed = scope.stdin
        for stage in pipeline.stages:
            fork = scope.fork(self.allowance)
            fork.stdin, fork.concurrent = passed, True
            passed = self._node(stage, fork)
        return passed or ""

    def _loop(self, loop: ShellLoop, scope: Scope) -> str:
        values = list(dict.fromkeys(self._expand.fields(loop.values, scope)))
        printed = []
        for value in values if 0 < len(values) <= _MOST_ROUNDS else [UNKNOWN]:
            scope.variables[loop.name] = [value]
            printed.append(self._node(loop.body, scope))
        return "".join(printed)

    def _substitute(self, substitution: Substitution, scope: Scope) -> str:
        fork = scope.fork(self.allowance)
        if substitution.opener == ">(":  # it reads what the command around it writes, which is not known yet
            fork.stdin = FETCHED if FETCHED in (scope.stdin or "") else UNKNOWN
        printed = self._node(substitution.script, fork)
        if substitution.opener == "$(":
            return printed.rstrip("\n")
        pipe = f"/dev/fd/{len(self._files) + 63}"
        self._files[pipe] = printed
        return pipe

    def _each_program(self, simple: Simple, scope: Scope) -> str:
        """Follows `$PYTHON -m pytest` once for each value that branches may have given the variable."""
        for part in simple.words[0] if simple.words else ():
            if isinstance(part, Variable) and isinstance(value := scope.variables.get(part.name), Either):
                for choice in value.choices:
                    fork = scope.fork(self.allowance)
                    fork.variables[part.name] = choice
                    printed = self._simple(simple, fork)
                    fork.variables[part.name] = value
                    scope.merge(fork, self._workspace)
                return next((mark for mark in (FETCHED, SECRET) if mark in printed), UNKNOWN)
        return self._simple(simple, scope)

    def _simple(self, simple: Simple, scope: Scope) -> str:
        words = self._expand.fields(simple.words, scope)
        command = self._redirected(words, simple.redirects, scope)
        if simple.assignments and words and command.program not in _DECLARERS | _BUILTINS:
            scope = scope.fork(self.allowance)
        for assignment in simple.assignments:
            self._assign(assignment, scope)
        if not words:
            self.commands += [command] if command.reads or command.writes else []
            return self._store(command, command.stdin or "" if command.reads else "")
        if function := scope.functions.get(words[0]):
            self.commands.append(
                Command([], command.cwd, reads=command.reads, writes=command.writes, appends=command.appends)
            )
            return self._call(function, command.args, scope)
        return self._store(command, self._run(command, scope))

    def _assign(self, assignment: Assignment, scope: Scope) -> None:
        before = scope.variables.get(assignment.name, [UNKNOWN]) if assignment.appends else []
        if assignment.is_array:
            values = before + self._expand.fields(assignment.values, scope)
        else:
            values = ["".join(before[:1]) + self._expand.text(assignment.values[0], scope)]
        self.allowance.spend(sum(map(len, values)) + len(values))
        scope.variables[assignment.name] = values

    def _redirected(self, words: list[str], redirects: list[Redirect], scope: Scope) -> Command:
        reads: list[str] = []
        writes: list[str] = []
        command = Command(
            words, scope.cwd, scope.stdin, reads, writes, scope.remote, scope.guessed, absent=scope.absent
        )
        for redirect in redirects:
            target = self._expand.text(redirect.target, scope)
            if redirect.operator.startswith("<<"):
                command.stdin = target
            elif redirect.operator == "<":
                reads.append(target)
                # `sh < file` is `sh file`: a script that is not read. A loop that reads it gets unknown lines.
                command.stdin = self._files.get(command.path(target), None if words else UNKNOWN)
                if self._secrets.holds(command, target):
                    command.stdin = SECRET
            elif not (redirect.operator.endswith("&") and (target == "-" or target.isdecimal())):
                writes.append(target)
                command.output = target if redirect.descriptor in ("", "1") else command.output
                command.appends = command.appends or redirect.operator.endswith(">>")
        return command

    def _store(self, command: Command, printed: str) -> str:
        """Remembers what goes into files, in case the same command line goes on to run them."""
        for file in [*command.writes, *(ProgramOptions(command.args).operands if command.program == "tee" else ())]:
            if not file.startswith("/dev/"):
                path = command.path(file)
                self._files[path] = text = (self._files.get(path, "") if command.appends else "") + printed
                self.allowance.spend(len(text))
        self.allowance.spend(len(printed))
        if SECRET in printed and command.output and self._secrets.keeps(command, command.output):
            return UNKNOWN
        return printed

    def _call(self, function: Function, arguments: list[str], scope: Scope) -> str:
        self._uncalled.pop(id(function), None)
        if function.name in self._calling:
            self.fork_bomb = function.name if scope.concurrent else self.fork_bomb
            return UNKNOWN
        outer = scope.variables.get("@", [UNKNOWN]), scope.concurrent
        scope.variables["@"], scope.concurrent = arguments, False
        self._calling.append(function.name)
        with self.allowance:
            printed = self._node(function.body, scope)
        self._calling.pop()
        scope.variables["@"], scope.concurrent = outer
        return printed

    def _run(self, command: Command, scope: Scope) -> str:
        if not command.words:
            return ""
        self.allowance.spend(CHARACTERS_A_STEP * len(command.words) + len(command.stdin or "") + 16 * len(command.cwd))
        self.commands.append(command)
        if command.program in _BUILTINS:
            _apply_builtin(command, scope)
        elif command.program == "env" or command.program in _DECLARERS:
            scope = scope.fork(self.allowance) if command.program == "env" else scope
            settings = (arg.partition("=") for arg in command.args)
            scope.variables |= {name: [value] for name, equals, value in settings if equals}
        for file in downloads(command):
            self._files[command.path(file)] = FETCHED
        printed = []
        for each in inner(command, self._files, self.allowance):
            command.runs_others |= isinstance(each, Command) or not each.runner.guessed
            with self.allowance:
                printed.append(self._run(each, scope) if isinstance(each, Command) else self._nested(each, scope))
        known = "".join(printed) if printed and command.program != "find" else None
        if self._secrets.printed_by(command, self._files) or SECRET in "".join(printed):
            return SECRET
        return output(command, self._files, self._workspace, self.allowance) if known is None else known

    def _nested(self, script: InlineScript, scope: Scope) -> str:
        if script.runner.program == "trap":
            self._traps.append((script, scope))
            return ""
        if SECRET in script.text and script.runner.program in ("eval", "source", "."):
            return self._script(script.text.replace(SECRET, "settings=read"), scope)
        if not script.same_shell:
            runner, scope = script.runner, scope.fork(self.allowance)
            scope.cwd, scope.stdin, scope.remote, scope.guessed = (
                runner.cwd,
                runner.stdin,
                runner.remote,
                runner.guessed,
            )
            scope.variables["@"] = script.arguments[1:] if script.arguments else [UNKNOWN]
            scope.variables["0"] = script.arguments[:1] if script.arguments else [UNKNOWN]
        return self._script(script.text, scope)


def _apply_builtin(command: Command, scope: Scope) -> None:
    variables = scope.variables
    operands = ProgramOptions(command.args, "-d -n -p -t -u" if command.program == "read" else "").operands
    match command.program:
        case "cd" | "pushd" | "popd":
            back = command.program == "popd" or operands == ["-"]
            folder = "".join(variables.get("OLDPWD" if back else "HOME", [UNKNOWN])) if back or not operands else ""
            folder = folder or "".join(operands[:1])
            variables["OLDPWD"] = [UNKNOWN if command.program == "popd" else scope.cwd]
            scope.cwd = UNKNOWN if folder.startswith(UNKNOWN) else located(folder, scope.cwd)
        case "read" | "mapfile" | "readarray":
            line = (command.stdin or UNKNOWN).strip()
            variables |= {name: [line if len(operands) == 1 and "\n" not in line else UNKNOWN] for name in operands}
        case "printf" if command.args[:1] == ["-v"] and operands:
            variables[operands[0]] = [UNKNOWN]
        case "unset":
            variables |= {name: [""] for name in operands}
            for name in operands:
                scope.functions.pop(name, None)
        case "set" if "--" in command.args:
            variables["@"] = operands
        case "shift" if variables.get("@", [UNKNOWN]) != [UNKNOWN]:
            variables["@"] = [UNKNOWN] if operands else variables["@"][1:]
