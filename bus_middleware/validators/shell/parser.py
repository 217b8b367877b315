"""Reads bash's statements, by recursive descent. It never guesses: what it does not know is a ShellSyntaxError."""

import re
from collections.abc import Iterator

from bus_middleware.validators.shell.lexer import Lexer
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
    Variable,
    Word,
)

_BOUNDARY = r"(?=[ \t\n;&|()<>]|\\\n|\Z)"
_WORD_END = re.compile(r"[ \t\n;&|)<>]|\Z")
_CLOSING_WORD = re.compile(rf"(?:then|elif|else|fi|do|done|esac|in|\}}|\]\]){_BOUNDARY}")
_CLOSER = re.compile(rf"\Z|\)|;;|;&|{_CLOSING_WORD.pattern}")
_OPENER = re.compile(rf"\(|(?:if|while|until|for|select|case|function|\{{|\[\[){_BOUNDARY}")
_PREFIX = re.compile(rf"(?:!|coproc|time(?: +-p)?(?! +-)){_BOUNDARY}[ \t]*+")
_FUNCTION = re.compile(r"""([^ \t\n;&|()<>'"\\$`=]++)[ \t]*+\([ \t]*+\)""")
_FUNCTION_NAME = re.compile(r"([\w:.@+-]++)(?:[ \t]*+\([ \t]*+\))?")
_NAME = re.compile(r"\w++")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*+)(\[[\w$@\"'{} +.-]*+\])?(\+?)=")
_REDIRECT = re.compile(r"(?:[0-9]++|\{\w++\})?(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|(&>>?)")
_PLAIN_WORDS = re.compile(r"""(?>(?:[^ \t\n;&|()<>'"\\$`{~#]++(?:[ \t]++|(?=[\n;&|)]|\Z))){1,200})""")
_PIPE = re.compile(r"\|&|\|(?!\|)")
_AND_OR = re.compile(r"&&|\|\|")
_SEPARATOR = re.compile(r";(?![;&])|&")
_CASE_END = re.compile(r";;&?|;&")
_TEST_OPERATOR = re.compile(r"(?>(?:[ \t\n()&|]|\\\n|[<>](?!\(|\\\n))+)")
_TESTS = ([["test"]], [["["]], [[":"]])  # `[[ ]]` is read as the arguments of `:`
_DECLARERS = (["export"], ["declare"], ["typeset"], ["local"], ["readonly"])


class Parser(Lexer):
    def script(self) -> Iterator[Node]:
        """One statement at a time, as bash runs those that come before a syntax error."""
        yield from self._statements()
        if self.at < len(self.text):
            raise self.unexpected()

    def block(self) -> Node:
        with self.allowance:
            return Block(list(self._statements()))

    def _statements(self) -> Iterator[Node]:
        self.skip_lines()
        held: list[Node] = []
        while not _CLOSER.match(self.text, self.at):
            statement = self._and_or()
            separator = self.take(_SEPARATOR)
            held.append(Pipeline([statement]) if separator and separator[0] == "&" else statement)
            if not (separator or self.text.startswith("\n", self.at) or _CLOSER.match(self.text, self.at)):
                raise self.unexpected()
            self.skip_lines()
            if not self._awaited:  # or else a statement still lacks its here-document
                yield from held
                held.clear()
        yield from held

    def _and_or(self) -> Node:
        steps = [self._pipeline()]
        while operator := self.take(_AND_OR):
            self.skip_lines()
            absent = _absent_file(steps[0], holds=operator[0] == "&&") if len(steps) == 1 else None
            steps.append(Branch(self._pipeline(), absent) if absent or operator[0] == "||" else self._pipeline())
        return steps[0] if len(steps) == 1 else Block(steps)

    def _pipeline(self) -> Node:
        negated = False
        while prefix := self.take(_PREFIX):
            self.allowance.spend()
            negated ^= prefix[0].startswith("!")
        stages = [self._command()]
        if negated and isinstance(test := stages[0], Simple) and test.words[:1] in _TESTS:
            test.words.insert(1, ["!"])
        while self.take(_PIPE):
            self.skip_lines()
            stages.append(self._command())
        return stages[0] if len(stages) == 1 else Pipeline(stages)

    def _command(self) -> Node:
        if (expression := self.arithmetic("((")) is not None:
            body: Node = _evaluated([expression])
        elif opener := self.take(_OPENER):
            self.skip_blanks()
            body = self._compound(opener[0])
        elif function := self.take(_FUNCTION):
            return self._function(function[1])
        else:
            return self._simple()
        redirects = []
        self.skip_blanks()
        while redirect := self._redirect():
            redirects.append(redirect)
            self.skip_blanks()
        return Redirected(body, redirects) if redirects else body

    def _simple(self) -> Simple:
        command = Simple([])
        words = command.words
        while True:
            declares = not words or words[0] in _DECLARERS
            if not declares and (plain := self.take(_PLAIN_WORDS)):  # most words, many at a time
                for text in filter(None, plain[0].replace("\t", " ").split(" ")):
                    self.allowance.spend()
                    words.append([text])
            elif redirect := self._redirect():
                command.redirects.append(redirect)
            elif declares and (assignment := self.take(_ASSIGNMENT)):
                command.assignments.append(self._assignment(assignment))
            elif word := self.word():
                words.append(word)
            elif words or command.assignments or command.redirects:
                return command
            else:
                raise self.unexpected()
            self.skip_blanks()

    def _assignment(self, head: re.Match[str]) -> Assignment:
        name, index, plus = head.groups()
        if not self.accept("("):
            return Assignment(name, [self.word()], is_array=bool(index), appends=bool(plus or index))
        values = []
        self.skip_lines()
        while not self.accept(")"):
            values.append(self._required_word())
            self.skip_lines()
        if not _WORD_END.match(self.text, self.at):
            raise self.unexpected()
        return Assignment(name, values, is_array=True, appends=bool(plus))

    def _redirect(self) -> Redirect | None:
        found = self.take(_REDIRECT)
        if not found:
            return None
        operator = found[1] or found[2]
        self.skip_blanks()
        if operator in ("<<", "<<-"):
            return self.await_document(operator)
        return Redirect(operator, self._required_word(), found[0].removesuffix(operator))

    def _required_word(self) -> Word:
        if word := self.word():
            return word
        raise self.unexpected()

    def _keyword(self, keyword: str) -> bool:
        found = _CLOSING_WORD.match(self.text, self.at)
        return found is not None and found[0] == keyword and self.accept(keyword)

    def _until(self, closer: str) -> Node:
        body = self.block()
        self.expect(closer)
        return body

    def _compound(self, opener: str) -> Node:
        match opener:
            case "(":
                return Subshell(self._until(")"))
            case "{":
                return self._until("}")
            case "if":
                return self._if()
            case "while" | "until":
                return Block([self._until("do"), Branch(self._until("done"))])
            case "for" | "select":
                return self._for()
            case "case":
                return self._case()
            case "[[":
                return self._test()
        if name := self.take(_FUNCTION_NAME):
            return self._function(name[1])
        raise self.unexpected()

    def _function(self, name: str) -> Function:
        self.skip_lines()
        with self.allowance:
            return Function(name, self._command())

    def _if(self) -> Node:
        condition = self._until("then")
        steps = [condition, Branch(self.block(), _absent_file(condition, holds=True))]
        while self._keyword("elif"):
            steps += [Branch(self._until("then")), Branch(self.block())]
        if self._keyword("else"):
            steps.append(Branch(self.block(), _absent_file(condition, holds=False)))
        self.expect("fi")
        return Block(steps)

    def _for(self) -> Node:
        if (expression := self.arithmetic("((")) is not None:
            return Block([_evaluated([expression]), Branch(self._loop_body())])
        name = self.take(_NAME)
        if not name:
            raise self.unexpected()
        self.skip_lines()
        values: list[Word] = [[Variable("@", quoted=True)]]
        if self._keyword("in"):
            values = []
            self.skip_blanks()
            while word := self.word():
                values.append(word)
                self.skip_blanks()
        return ShellLoop(name[0], values, self._loop_body())

    def _loop_body(self) -> Node:
        self.skip_blanks()
        self.accept(";")
        self.skip_lines()
        if self.accept("{"):
            return self._until("}")
        self.expect("do")
        return self._until("done")

    def _case(self) -> Node:
        words, branches = [self._required_word()], list[Node]()
        self.skip_lines()
        self.expect("in")
        self.skip_lines()
        while not self._keyword("esac"):
            self.accept("(")
            while True:
                self.skip_blanks()
                words.append(self._required_word())
                self.skip_blanks()
                if not self.accept("|"):
                    break
            self.expect(")")
            branches.append(Branch(self.block()))
            self.take(_CASE_END)
            self.skip_lines()
        return Block([_evaluated(words), *branches])

    def _test(self) -> Node:
        words = []
        self.take(_TEST_OPERATOR)
        while not self._keyword("]]"):
            if self.at == len(self.text):
                raise ShellSyntaxError("]] is missing")
            words.append(self._required_word())
            self.take(_TEST_OPERATOR)
        return _evaluated(words)


def _absent_file(condition: Node, *, holds: bool) -> Word | None:
    """The file that is not there once a test for it is known to hold, or to have failed."""
    if isinstance(condition, Block) and len(condition.steps) == 1:
        condition = condition.steps[0]
    if isinstance(condition, Simple) and condition.words[:1] == [["ls"]] and len(condition.words) == 2:
        return None if holds else condition.words[1]
    if not isinstance(condition, Simple) or condition.words[:1] not in _TESTS:
        return None
    words = [word for word in condition.words[1:] if word not in (["!"], ["]"])]
    negated = condition.words.count(["!"]) % 2 == 1
    return words[1] if len(words) == 2 and words[0] in (["-e"], ["-f"], ["-s"]) and negated == holds else None


def _evaluated(words: list[Word]) -> Simple:
    """Words that are expanded and go to no program: only their substitutions matter."""
    return Simple([[":"], *words])
