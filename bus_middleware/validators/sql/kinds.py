"""The kinds of statement, and how each shows in a statement's first word and in sqlglot's tree."""

from collections.abc import Iterator
from typing import Literal

from sqlglot import exp

Kind = Literal[
    "select",
    "insert",
    "update",
    "delete",
    "merge",
    "create",
    "alter",
    "drop",
    "truncate",
    "grant",
    "copy",
    "pragma",
    "set",
    "transaction",
    "lock",
]

_STATEMENTS: dict[Kind, tuple[str, tuple[type[exp.Expr], ...]]] = {
    "select": (
        "select with values table from show describe desc summarize pivot unpivot (",
        (exp.Select, exp.SetOperation, exp.Subquery, exp.Values, exp.Show, exp.Describe, exp.Summarize, exp.Pivot),
    ),
    "insert": ("insert", (exp.Insert, exp.MultitableInserts)),
    "update": ("update", (exp.Update,)),
    "delete": ("delete", (exp.Delete,)),
    "merge": ("merge", (exp.Merge,)),
    "create": ("create", (exp.Create,)),
    "alter": ("alter", (exp.Alter,)),
    "drop": ("drop", (exp.Drop,)),
    "truncate": ("truncate", (exp.TruncateTable,)),
    "grant": ("grant revoke", (exp.Grant, exp.Revoke)),
    "copy": ("copy", (exp.Copy,)),
    "pragma": ("pragma", (exp.Pragma,)),
    "set": ("set use", (exp.Set, exp.Use)),
    "transaction": ("begin start commit rollback", (exp.Transaction, exp.Commit, exp.Rollback)),
}
BY_FIRST_WORD = {word: kind for kind, (words, _) in _STATEMENTS.items() for word in words.split()}
STATEMENT_TYPES = tuple(each for _, types in _STATEMENTS.values() for each in types)

_CREATED = {"TABLE", "VIEW", "INDEX", "SCHEMA", "SEQUENCE"}  # the others hold code, or reach outside the database
_LOCKING_HINTS = {"UPDLOCK", "XLOCK", "TABLOCK", "TABLOCKX", "HOLDLOCK", "SERIALIZABLE", "REPEATABLEREAD"}
CLAUSE_TYPES = (exp.Into, exp.Lock, exp.WithTableHint, exp.OnConflict, exp.PropertyEQ, exp.NextValueFor, exp.Command)


def effects(node: exp.Expr) -> Iterator[tuple[Kind | None, str]]:
    """Each kind that a statement or clause needs, with the words for it. None is what no kind allows."""
    if not isinstance(node.parent, exp.When):  # MERGE covers its own branches
        yield from ((kind, kind.upper()) for kind, (_, types) in _STATEMENTS.items() if isinstance(node, types))
    match node:
        case exp.Command():
            yield None, node.name.upper()
        case exp.Create() if node.kind not in _CREATED:
            yield None, f"CREATE {node.kind}"
        case exp.Create() if node.args.get("replace") and node.kind != "VIEW":
            yield "drop", "CREATE OR REPLACE"
        case exp.Insert() if node.args.get("overwrite"):
            yield "delete", "INSERT OVERWRITE"
        case exp.Insert() if str(node.args.get("alternative")).upper() == "REPLACE":
            yield "delete", "INSERT OR REPLACE"
        case exp.OnConflict() if node.expressions:
            yield "update", "an INSERT that updates rows"
        case exp.Into():
            yield "set" if node.find(exp.Parameter) else "create", "SELECT INTO"
        case exp.Lock():
            yield "lock", "FOR UPDATE or FOR SHARE"
        case exp.WithTableHint() if any(hint.name.upper() in _LOCKING_HINTS for hint in node.expressions):
            yield "lock", "a locking hint"
        case exp.PropertyEQ() if isinstance(node.this, exp.Parameter | exp.SessionParameter):
            yield "set", "an assignment to a variable"
        case exp.NextValueFor():
            yield "update", "NEXT VALUE FOR"
