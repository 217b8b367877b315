"""Splits SQL into statements, and rewrites each so that sqlglot cannot read it otherwise than the database does.

The two may disagree on where a string, a quoted name or a comment ends, and a statement can hide in the difference. So
only forms with one reading are accepted. Comments are then dropped, and quoted text loses its quotes and backslashes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from bus_middleware.tools.fields import FieldError

MAX_TOKENS = 20_000  # in all the queries of a call
MAX_DEPTH = 24  # of brackets

DialectName = Literal[
    "postgres", "mysql", "sqlite", "duckdb", "bigquery", "oracle", "redshift", "snowflake", "trino", "tsql"
]


@dataclass
class Budget:
    """What is left for the rest of a call."""

    tokens: int = MAX_TOKENS


def _plain(quote: str) -> str:
    return rf"{quote}(?>(?:[^{quote}]++|{quote}{quote})*){quote}"


def _escaped(quote: str) -> str:
    return rf"{quote}(?>(?:[^{quote}\\]++|\\.|{quote}{quote})*){quote}"


def _either(quote: str) -> str:
    """Ends at the same place whether or not a backslash escapes."""
    return rf"{quote}(?>(?:[^{quote}\\]++|\\[^{quote}]|{quote}{quote})*){quote}"


def _never_tripled(quote: str) -> str:
    """Three quotes open a string of another kind in BigQuery."""
    return rf"(?!{quote * 3}){quote}(?>(?:[^{quote}\\]++|\\[^{quote}]|{quote}{quote}(?!{quote}))*){quote}(?!{quote})"


_LINE = r"[^\r\n\v\f\x85\u2028\u2029]*+(?<!\\)(?=\r?\n|\Z)"  # databases differ on what else ends or continues one
_DOLLARS = r"(?P<tag>\$(?:[^\W\d]\w*+)?\$).*?(?P=tag)"
# A later string would continue this one, escapes and all.
_E_STRING = rf"""[eE]{_escaped("'")}(?!(?>(?:\s|--[^\r\n]*+)*)')"""
# In SQLite, a variable's name takes in all that follows a bracket, up to a space or a closing one.
_TCL_VARIABLE = r"""[$@:][\w$]*+\((?![^\s)'"`\[/-]{0,64}+[\s)])"""


@dataclass(frozen=True)
class _Syntax:
    """Patterns. The defaults are what all the dialects read alike."""

    string: str = _either("'")
    other_string: str | None = None
    """As a setting of the server may have it."""
    name: str = _either('"')
    line_comment: str = "--"
    runs_comments: str = "!|M!|T!"
    signs: str = r"\[\]"
    parameter: str = "[0-9]++"
    unclear: str = "//"


_POSTGRES_STRINGS = f"{_E_STRING}|{_DOLLARS}|"
_SPACED_DASHES = r"--(?=[ \t\r\n]|\Z)"
_SYNTAX: dict[DialectName | None, _Syntax] = {
    None: _Syntax(
        string=_never_tripled("'"),
        name=rf"""{_never_tripled('"')}|`[\w .-]++`(?!`)""",
        line_comment=_SPACED_DASHES,
        runs_comments=r"!|M!|T!|\+",
        unclear=rf"//|\[(?![\w ,:]*+\])|{_TCL_VARIABLE}",
    ),
    "postgres": _Syntax(
        string=_POSTGRES_STRINGS + _plain("'"),
        other_string=_POSTGRES_STRINGS + _escaped("'"),  # standard_conforming_strings = off
        name=_plain('"'),
        signs=r"\[\]#",
    ),
    "mysql": _Syntax(
        string=_escaped("'"),
        other_string=_plain("'"),  # NO_BACKSLASH_ESCAPES
        name=f"""{_either('"')}|{_plain("`")}""",
        line_comment=f"{_SPACED_DASHES}|#",
        runs_comments=r"!|M!|T!|\+",
        signs="",
    ),
    "sqlite": _Syntax(
        string=_plain("'"),
        name=rf"""{_plain('"')}|{_plain("`")}|\[[^]]*+\]""",
        signs="",
        parameter=r"\w++",
        unclear=_TCL_VARIABLE,
    ),
    "duckdb": _Syntax(
        string=_POSTGRES_STRINGS + _plain("'"),
        name=_plain('"'),
        signs=r"\[\]{}",
        parameter=r"\w++",
        unclear="{[{%+-]",
    ),
    "bigquery": _Syntax(
        string=_never_tripled("'"),
        name=rf"""{_never_tripled('"')}|`[^`\\]++`""",
        line_comment="--|#",
    ),
    "snowflake": _Syntax(unclear="//|@"),  # a stage is a folder of files
    "tsql": _Syntax(name=rf"""{_either('"')}|\[[^]]*+\](?!\])""", signs="#"),
}
_UNSAFE_IN_QUOTES = re.compile(r"""['"`\\]""")
_UNCLEAR = (
    (r"/\*(?:!|M!|T!|\+)", "a comment that a database may run. Leave it out"),
    (r"/\*", "a comment that is not closed, or has /* inside. Leave it out"),
    ("--|#|//", "a comment that databases read differently. Start it with `-- ` and end it with a newline"),
    (r"""[eE]?'|["`]""", "a quote that is not closed, or that databases end differently. Write a quote as '', not \\'"),
    (r"\.?[0-9]", "a number that runs into a word. Put a space between them, or quote the name"),
    ("", "a sign that databases read differently. Use plain 'strings' and \"names\""),
)


class UnclearError(FieldError):
    def __init__(self, sql: str, position: int) -> None:
        what = next(what for start, what in _UNCLEAR if re.compile(start).match(sql, position))
        super().__init__(f"has, at character {position + 1}, {what}.")
        self.position = position


@cache
def _tokens(syntax: _Syntax, string: str) -> re.Pattern[str]:
    kinds = {
        "string": string,
        "word": r"""(?![eE]'|[nN]?[qQ]'|[uU]&['"])[^\W\d][\w$]*+""",
        "number": r"(?>0x[0-9a-fA-F]++|(?:[0-9][0-9_]*+\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?)(?![\w$])",
        "name": syntax.name,
        "comment": rf"(?:{syntax.line_comment}){_LINE}|/\*(?!{syntax.runs_comments})(?>(?:(?!/\*|\*/).)*)\*/",
        "sign": rf"(?!--|/\*|\.[0-9]|{syntax.unclear})[-+*/%<>=!~^&|?:@.,(){syntax.signs}]",
        "parameter": rf"\$(?:{syntax.parameter})(?![\w$])",
        "end": r";|\Z",
        "unclear": "",
    }
    return re.compile(rf"([ \t\r\n]*+)(?:{'|'.join(f'(?P<{kind}>{each})' for kind, each in kinds.items())})", re.DOTALL)


def statements(sql: str, dialect: DialectName | None, budget: Budget) -> list[str]:
    """The statements that the database may see in `sql`, under any of its settings. Raises FieldError."""
    syntax = _SYNTAX.get(dialect, _Syntax())
    if "\0" in sql:
        raise UnclearError(sql, sql.index("\0"))
    found = list(_read(sql, _tokens(syntax, syntax.string), dialect, budget))
    if syntax.other_string and "\\'" in sql:
        try:
            found += _read(sql, _tokens(syntax, syntax.other_string), dialect, budget)
        except UnclearError as error:
            # With a string left open nothing runs, unless another statement comes before it.
            if sql[error.position] != "'" or ";" in sql[: error.position]:
                raise
    return found


def _read(sql: str, tokens: re.Pattern[str], dialect: DialectName | None, budget: Budget) -> Iterator[str]:
    parts: list[str] = []
    depth = 0
    for token in tokens.finditer(sql):
        kind = token.lastgroup or ""
        text = token[kind]
        budget.tokens -= 1
        if budget.tokens < 0:
            raise FieldError(f"is past the limit of {MAX_TOKENS:,} words and signs a call; send less.")
        if kind == "word":
            text = text.replace("$", "_")
        elif kind == "sign":
            depth += (text in "([{") - (text in ")]}")
            if depth > MAX_DEPTH:
                raise FieldError(f"is past the limit of {MAX_DEPTH} brackets inside each other; use WITH.")
        elif kind == "string":
            edge = len(token["tag"]) if text[0] == "$" else 1
            text = f"'{_UNSAFE_IN_QUOTES.sub('_', text.lstrip('eE')[edge:-edge])}'"
        elif kind == "name":
            quote = "`" if text[0] == "`" and dialect else '"'
            text = f"{quote}{_UNSAFE_IN_QUOTES.sub('_', text[1:-1])}{quote}"
        elif kind == "parameter":
            text = " 0 "
        elif kind == "comment":
            text = " "
        elif kind == "unclear":
            raise UnclearError(sql, token.end())
        elif kind == "end":
            if statement := "".join(parts).strip():
                yield statement
            parts, depth = [], 0
            continue
        parts.append(f" {text}" if token[1] else text)
