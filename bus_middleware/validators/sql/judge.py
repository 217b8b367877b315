"""Judges the statements of one query."""

import re

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from bus_middleware.tools.fields import FieldError
from bus_middleware.validators.base import Site
from bus_middleware.validators.refusals import RuleError, lift_by_adding, shown
from bus_middleware.validators.sql.functions import CALL_HAS_EFFECTS, COMPUTES, HAS_EFFECTS, any_of
from bus_middleware.validators.sql.kinds import BY_FIRST_WORD, CLAUSE_TYPES, STATEMENT_TYPES, Kind, effects
from bus_middleware.validators.sql.lexer import Budget, DialectName, statements

_NODES_PER_TOKEN = 6  # sqlglot backtracks, and some nestings would take it exponential time

# sqlglot does not look inside EXPLAIN, which may run its statement.
_EXPLAIN = re.compile(
    r"(?i)explain\b(?: *\((?! *(?:select|with|values|table|from)\b)[\w ,']*\)"
    r"| +(?:analy[sz]e|verbose|extended|query +plan|format *= *\w+)\b)* *"
)
_FIRST_WORD = re.compile(r"\w+|.")
# T-SQL needs no semicolon between statements, and sqlglot takes the first word of the next one for an alias.
_STARTS_A_STATEMENT = any_of(
    """
    alter backup begin bulk checkpoint commit create dbcc deallocate declare delete deny drop exec execute go goto grant
    insert kill merge raiserror reconfigure restore revert revoke rollback save set setuser shutdown truncate update
    updatetext use waitfor while writetext call undrop
    """
)
_NEEDS_SEMICOLONS = ("postgres", "mysql", "sqlite", "duckdb")
_FILE_NAME = re.compile(r"(?i)[/*?:]|\.(?:csv|tsv|parquet|(?:nd)?jsonl?|xlsx|gz|zst|d?db|duckdb|sqlite|avro)$")
_JUDGED = (*STATEMENT_TYPES, *CLAUSE_TYPES)


class QueryJudge:
    def __init__(self, dialect: DialectName | None, allow: list[Kind], functions: list[str], site: Site) -> None:
        self._name, self._dialect = dialect, Dialect.get_or_raise(dialect)
        self._allow = {"select", *allow}
        self._functions = any_of(" ".join(functions).replace("$", "_"))
        self._site = site
        more = "".join(f", {kind.upper()}" for kind in dict.fromkeys(allow) if kind != "select")
        self._advice = f"Only reads{more} may run here. Send a SELECT, or ask the user."

    def check(self, sql: str, budget: Budget) -> None:
        """Raises FieldError, whose message follows the field's name."""
        found = statements(sql, self._name, budget)
        if not found:
            raise FieldError("holds no statement; send a SELECT.")
        for statement in dict.fromkeys(found):
            self._check_statement(statement[explain.end() :] if (explain := _EXPLAIN.match(statement)) else statement)

    def _check_statement(self, sql: str) -> None:
        first = word[0].lower() if (word := _FIRST_WORD.match(sql)) else "explain"
        self._require(BY_FIRST_WORD.get(first), shown(first, 40).upper())
        tokens, tree = self._parse(sql)
        self._check_names(tokens)
        self._require_statement(tree)
        for node in tree.walk():
            if isinstance(node, exp.Identifier):
                self._check_identifier(node)
            elif isinstance(node, exp.Func):
                self._check_function(node)
            elif isinstance(node, exp.Summarize | exp.Describe) and node.this.is_string:
                self._require("copy", "a file in place of a table")
            elif isinstance(node, exp.CTE):
                self._require_statement(node.this)
            if isinstance(node, _JUDGED):
                for kind, words in effects(node):
                    self._require(kind, words)

    def _parse(self, sql: str) -> tuple[list[Token], exp.Expr]:
        try:
            tokens = self._dialect.tokenize(sql)
            # With any context, sqlglot's warnings would print the query cut short and so unmasked.
            parser = self._dialect.parser(max_nodes=100 + _NODES_PER_TOKEN * len(tokens), error_message_context=0)
            (tree,) = parser.parse(tokens, sql)
            if isinstance(tree, exp.Expr):
                return tokens, tree
            near = ""
        except RecursionError:
            raise FieldError("is nested too deeply to be checked; use WITH.") from None
        except (SqlglotError, ValueError, LookupError, AttributeError, TypeError) as error:
            fault = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
            if str(fault.get("description")).startswith("Maximum number"):
                raise FieldError("is nested too deeply to be checked; use WITH.") from None
            word = fault.get("highlight") or ""
            near = f" near {shown(word, 40)}" if word.isidentifier() else ""
        reason = f"does not parse{near}, so it cannot be checked. Correct it, or write it in plainer SQL."
        raise RuleError(reason, None if self._name else f"No dialect is named. Set {self._site.option('dialect')}.")

    def _require(self, kind: Kind | None, words: str) -> None:
        if kind is None:
            raise FieldError(f"has {words}, which cannot be checked. {self._advice}")
        if kind not in self._allow:
            raise RuleError(f"has {words}. {self._advice}", lift_by_adding("allow", kind, self._site.option("allow")))

    def _require_statement(self, node: exp.Expr) -> None:
        if not isinstance(node, (*STATEMENT_TYPES, exp.Command)):
            self._require(None, "a statement of an unknown kind")

    def _check_names(self, tokens: list[Token]) -> None:
        """By tokens, since the tree does not keep the name of a function that sqlglot knows."""
        for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
            is_called = after is not None and after.token_type is TokenType.L_PAREN
            is_field = before is not None and before.token_type is TokenType.DOT
            is_last_field = is_field and (after is None or after.token_type is not TokenType.DOT)
            is_listed = (is_called or is_last_field) and HAS_EFFECTS.fullmatch(token.text)
            if is_listed or (is_called and CALL_HAS_EFFECTS.fullmatch(token.text)):
                self._require_function(token.text, "which does more than read tables")

    def _check_identifier(self, node: exp.Identifier) -> None:
        name, parent = node.name, node.parent
        if self._name not in _NEEDS_SEMICOLONS and not node.quoted and _STARTS_A_STATEMENT.fullmatch(name):
            raise FieldError(f"has {name.upper()} where it may start a statement. If it is a name, quote it.")
        if isinstance(parent, exp.Table) and parent.this is node:
            if HAS_EFFECTS.fullmatch(name):
                self._require_function(name, "which does more than read tables")
            if self._name in ("duckdb", None) and _FILE_NAME.search(".".join(part.name for part in parent.parts)):
                self._require("copy", "a file in place of a table")

    def _check_function(self, node: exp.Func) -> None:
        parent, schema = node.parent, ""
        if isinstance(parent, exp.Dot) and parent.expression is node:
            schema = parent.this.name or "?"
        elif isinstance(parent, exp.Table) and parent.this is node:
            schema = parent.db
        is_known = not isinstance(node, exp.Anonymous | exp.AnonymousAggFunc)
        name = node.sql_name().lower() if is_known else node.name
        if schema and schema.lower() != "pg_catalog":
            self._require_function(f"{schema}.{name}", "which is not known to only read")
        elif not (is_known or COMPUTES.fullmatch(name) or name.upper() in self._dialect.parser_class.FUNCTIONS):
            self._require_function(name, "which is not known to only read")

    def _require_function(self, name: str, why: str) -> None:
        if not self._functions.fullmatch(name):
            note = lift_by_adding("functions", shown(name), self._site.option("functions"))
            raise RuleError(f"calls {shown(name, 80)}, {why}. Leave it out, or ask the user to allow it.", note)
