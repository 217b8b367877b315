"""Reads words: quotes, escapes, variables, substitutions and here-documents."""

import re
from abc import ABC, abstractmethod
from typing import Self

from bus_middleware.validators.shell.limits import Allowance
from bus_middleware.validators.shell.syntax import Brace, Node, Redirect, ShellSyntaxError, Substitution, Variable, Word

# A group is never repeated possessively, as in `(?:...)*+`: Python before 3.11.5 matches that wrongly.
_BLANK = re.compile(r"(?>(?:[ \t]++|\\\n)*)(?:#[^\n]*+)?")
_PLAIN_WORD = re.compile(r"""([^ \t\n;&|()<>'"\\$`{~]++)(?=[ \t\n;&|)]|\Z)""")
_TILDE = re.compile(r"(\w++=)?~([\w.+-]*+)(?=[/ \t\n;&|()<>]|\Z)")
_NAME = re.compile(r"\$([A-Za-z_][A-Za-z0-9_]*+|[0-9@*#?$!-])")
_BRACED_NAME = re.compile(r"\$\{([#!](?=[\w@*]))?(\w++|[@*#?$!-])(\[[@*0]\])?(:?[-=?+]|%%?|##?)?")
_SINGLE_QUOTED = re.compile(r"'([^']*+)'")
_ANSI_QUOTED = re.compile(r"\$'((?>(?:[^'\\]++|\\.)*))'", re.DOTALL)
_BACKQUOTED = re.compile(r"`((?>(?:[^`\\]++|\\.)*))`", re.DOTALL)
_EXTENDED_GLOB = re.compile(r"""(?<=[?*+@!])\([^()$`'"\\]*+\)""")
_OLD_ARITHMETIC = re.compile(r"\$\[[\w $+*/%-]*+\]")
_SPLIT_TOKEN = re.compile(r"(?<=\w)\\\n\w*+[=+\[<>]")  # bash joins the halves of `name=` or `2>` before it reads them
_PARENTHESIS = re.compile(r"""[()]|\\.|'[^']*+'|"[^"]*+\"""")
_DELIMITER = re.compile(r"""(?>(?:[^ \t\n;&|()<>'"\\$`]++|'[^'\n]*+'|"[^"\n\\]*+"|\\\w)+)(?![$`\\])""")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|U0000([0-9a-fA-F]{4})|([0-7]{1,3})|(.))")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}

# For each place that text can stand: the characters that mean themselves, and those that a backslash escapes.
_BARE = re.compile(r"""[^ \t\n;&|()<>'"\\$`{},]++"""), None
_IN_BRACES = re.compile(r"""(?>(?:[^}'"\\$`<>]++|[<>](?!\())+)"""), None
_IN_QUOTED_BRACES = re.compile(r"""[^}"\\$`]++"""), "$`\"\\}'"
_IN_QUOTES = re.compile(r"""[^"\\$`]++"""), '$`"\\'
_IN_DOCUMENT = re.compile(r"[^\\$`]++"), "$`\\"


def unescape(text: str, allowance: Allowance) -> str:
    """Backslash escapes, as in `$'...'` and printf."""

    def character(escape: re.Match[str]) -> str:
        allowance.spend()
        if escape[5]:
            return _ESCAPED.get(escape[5], escape[0])
        code = int(escape[4], 8) % 256 if escape[4] else int(escape[1] or escape[2] or escape[3], 16)
        return "?" if 0xD800 <= code < 0xE000 else chr(code)

    return _ESCAPE.sub(character, text)


class Lexer(ABC):
    def __init__(self, text: str, allowance: Allowance) -> None:
        allowance.spend(len(text))
        self.text = text
        self.at = 0
        self.allowance = allowance
        self._awaited: list[tuple[Redirect, str]] = []
        """Here-documents that start after this line, with their delimiters as written."""
        self._in_substitution = False

    @abstractmethod
    def block(self) -> Node:
        """Commands, up to whatever closes them."""

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def accept(self, token: str) -> bool:
        found = self.text.startswith(token, self.at)
        self.at += len(token) * found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise ShellSyntaxError(f"{token} is missing")

    def unexpected(self) -> ShellSyntaxError:
        near = self.text[self.at : self.at + 20]
        return ShellSyntaxError(f"unexpected {near}" if near else "it ends too soon")

    def skip_blanks(self) -> None:
        self.take(_BLANK)

    def skip_lines(self) -> None:
        self.take(_BLANK)
        while self.accept("\n"):
            self.allowance.spend()
            for redirect, delimiter in self._awaited:
                redirect.target = self._document(delimiter, indented=redirect.operator == "<<-")
            self._awaited.clear()
            self.take(_BLANK)

    def word(self) -> Word:
        """Empty if no word starts here."""
        self.allowance.spend()
        if plain := self.take(_PLAIN_WORD):
            return [plain[1]]
        parts: Word = []
        if tilde := self.take(_TILDE):
            user = tilde[2]
            variable = {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(user)
            home = "/root" if user == "root" else f"/home/{user}"
            parts += [tilde[1] or "", Variable(variable, quoted=True) if variable else home]
        while True:
            parts += self._parts(_BARE, quoted=False)
            char = self.text[self.at : self.at + 1]
            if char in ("{", ",", "}"):
                parts.append(Brace(char))
                self.at += 1
            elif parts and self.take(_EXTENDED_GLOB):
                parts[-1] = f"{parts[-1][:-1]}*" if isinstance(parts[-1], str) else "*"
            else:
                return parts

    def await_document(self, operator: str) -> Redirect:
        self.allowance.spend()
        delimiter = self.take(_DELIMITER)
        if not delimiter or len(delimiter[0]) > 200:
            raise self.unexpected()
        redirect = Redirect(operator, [""])
        self._awaited.append((redirect, delimiter[0]))
        return redirect

    def arithmetic(self, opener: str) -> Word | None:
        """What is inside `((...))`. None if that is not here, or is one subshell inside another."""
        if not self.text.startswith(opener, self.at):
            return None
        start, depth = self.at + len(opener), 0
        for token in _PARENTHESIS.finditer(self.text, start):
            self.allowance.spend(token.end() - start)
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if depth < 0:
                if not self.text.startswith("))", token.start()):
                    return None
                self.at = token.end() + 1
                return self._nested(self.text[start : token.start()])._parts(_IN_DOCUMENT, quoted=True)
        raise ShellSyntaxError(")) is missing")

    def _nested(self, text: str) -> Self:
        return type(self)(text, self.allowance)

    def _parts(self, place: tuple[re.Pattern[str], str | None], *, quoted: bool) -> Word:
        literal, escapable = place
        parts: Word = []
        while True:
            self.allowance.spend()
            if run := self.take(literal):
                parts.append(run[0])
            char = self.text[self.at : self.at + 1]
            if char == "\\":
                if place is _BARE and _SPLIT_TOKEN.match(self.text, self.at):
                    raise self.unexpected()
                escaped = self.text[self.at + 1 : self.at + 2]
                self.at += 1 + len(escaped)
                if escaped != "\n":
                    parts.append(escaped if escapable is None or escaped in escapable else char + escaped)
            elif char == "$":
                with self.allowance:
                    parts += self._dollar(quoted)
            elif char == "`":
                with self.allowance:
                    parts.append(self._backquoted(quoted))
            elif char == "'":
                parts.append(self._closed(_SINGLE_QUOTED))
            elif char == '"' and place is not _IN_QUOTES:
                self.at += 1
                parts += self._parts(_IN_QUOTES, quoted=True) or [""]
                self.expect('"')
            elif self.text.startswith(("<(", ">("), self.at):
                with self.allowance:
                    parts.append(self._substitution(f"{char}(", quoted=True))
            else:
                return parts

    def _closed(self, quotes: re.Pattern[str]) -> str:
        if found := self.take(quotes):
            return found[1]
        raise ShellSyntaxError("a quote is not closed")

    def _dollar(self, quoted: bool) -> Word:
        if name := self.take(_NAME):
            return [Variable(name[1], quoted)]
        if (expression := [] if self.take(_OLD_ARITHMETIC) else self.arithmetic("$((")) is not None:
            return [Variable("$", quoted, "+", expression)]  # like a process id: some number
        here = self.text[self.at : self.at + 2]
        if here == "$(":
            return [self._substitution(here, quoted)]
        if here == "${":
            return [self._braced(quoted)]
        if here == "$'" and not quoted:
            return [unescape(self._closed(_ANSI_QUOTED), self.allowance).partition("\0")[0]]
        if here == "$[" or self.text.startswith("$\\\n", self.at):
            raise self.unexpected()
        self.at += 1
        return [] if here == '$"' and not quoted else ["$"]

    def _braced(self, quoted: bool) -> Variable:
        head = self.take(_BRACED_NAME)
        if not head:
            raise self.unexpected()
        prefix, name, index, operator = head.groups("")
        argument: Word = [Variable("HOME", quoted=True)] if not quoted and self.accept("~") else []
        argument += self._parts(_IN_QUOTED_BRACES if quoted else _IN_BRACES, quoted=quoted)
        self.expect("}")
        if prefix or (argument and not operator):
            return Variable("", quoted, "", argument)
        return Variable(f"{name}[@]" if index in ("[@]", "[*]") else name, quoted, operator, argument)

    def _substitution(self, opener: str, quoted: bool) -> Substitution:
        self.at += len(opener)
        outer = self._awaited, self._in_substitution
        self._awaited, self._in_substitution = [], True
        script = self.block()
        if self._awaited:
            raise ShellSyntaxError("a here-document starts inside a substitution and ends outside it")
        self.expect(")")
        self._awaited, self._in_substitution = outer
        return Substitution(script, quoted, opener)

    def _backquoted(self, quoted: bool) -> Substitution:
        escape = r'\\([$`\\"])' if quoted else r"\\([$`\\])"
        inner = self._nested(re.sub(escape, r"\1", self._closed(_BACKQUOTED)))
        script = inner.block()
        if inner.at < len(inner.text):
            raise inner.unexpected()
        return Substitution(script, quoted)

    def _document(self, written: str, *, indented: bool) -> Word:
        delimiter = re.sub(r"""'([^']*)'|"([^"]*)"|\\(.)""", lambda piece: piece[piece.lastindex or 0], written)
        indent, ending = "\t*+" * indented, r"(?:\n|\Z|(?=\)))" if self._in_substitution else r"(?:\n|\Z)"
        last_line = re.compile(f"\n{indent}{re.escape(delimiter)}{ending}")
        end = last_line.search(self.text, self.at - 1)
        body = self.text[self.at : end.start() + 1 if end else None]
        self.at = end.end() if end else len(self.text)
        if delimiter != written:
            return [body]
        # bash joins continued lines before it looks for the delimiter.
        if body.endswith("\\\n") or ("\\\n" in body and last_line.search("\n" + body.replace("\\\n", ""))):
            raise ShellSyntaxError("a continued line hides where a here-document ends")
        return self._nested(body)._parts(_IN_DOCUMENT, quoted=True) or [""]
