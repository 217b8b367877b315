import random
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import get_args

import pytest

from bus_middleware.errors import PolicyError
from bus_middleware.tools.fields import FieldError
from bus_middleware.validators.base import Protect, Site
from bus_middleware.validators.sql.judge import QueryJudge
from bus_middleware.validators.sql.lexer import Budget, DialectName
from bus_middleware.validators.tools import ToolTable
from tests.policy.support import GITHUB_TOKEN, judge
from tests.validators.calls import decide, labelled

SITE = Site("v", "before_tool_call", Path(), ToolTable(), Protect())


def refusal(sql, dialect="postgres", allow=(), functions=()):
    try:
        QueryJudge(dialect, list(allow), list(functions), SITE).check(sql, Budget())
    except FieldError as error:
        return str(error)
    return None


@pytest.mark.parametrize("dialect", [None, *get_args(DialectName)])
def test_reads_pass_and_all_else_is_refused(dialect):
    cases = [(*line.split(": ", 1), outcome) for line, outcome in labelled("sql.txt")]
    cases = [(sql, outcome) for where, sql, outcome in cases if {"all", dialect or "none"} & set(where.split())]
    verdicts = [(sql, outcome, refusal(sql, dialect)) for sql, outcome in cases]
    assert len(verdicts) > 50
    assert [(sql, reason) for sql, outcome, reason in verdicts if bool(reason) != (outcome == "block")] == []


@pytest.mark.parametrize("sql", ["SELECT 1 --\r, wipe()", "SELECT 1 -- \r'\n, wipe() -- '", "SELECT '\0'"])
def test_control_characters_that_databases_read_differently_are_refused(sql):
    assert refusal(sql) and refusal(sql, "mysql")


def test_nothing_that_passes_makes_sqlite_call_a_function_or_write():
    pieces = ["'", "''", '"', "`", "[", "]", "\\", "--", "/*", "*/", "\n", "\r", " ", "$a(", ")", "a", ",", "1", " AS "]
    chance, passed, harmful = random.Random(1), 0, 0
    with closing(sqlite3.connect(":memory:")) as database:
        calls = []
        database.create_function("wipe", 0, lambda: calls.append(1))
        database.execute("CREATE TABLE t (a)")
        for _ in range(1500):
            before, after = ("".join(chance.choices(pieces, k=chance.randint(0, 3))) for _ in range(2))
            sql = f"SELECT 1 {before}{chance.choice([', wipe() ', '; INSERT INTO t VALUES (wipe()); '])}{after}"
            calls.clear()
            with suppress(sqlite3.Error):
                database.executescript(sql)
            allowed = refusal(sql, "sqlite") is None
            assert not (allowed and calls), sql
            passed, harmful = passed + allowed, harmful + bool(calls)
    assert passed > 20 and harmful > 20


@pytest.mark.parametrize(
    ("dialect", "sql", "needs"),
    [
        ("postgres", "INSERT INTO s.t (a) VALUES (1) ON CONFLICT DO NOTHING", ["insert"]),
        ("postgres", "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2", ["insert", "update"]),
        ("mysql", "INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE a = 2", ["insert", "update"]),
        ("sqlite", "INSERT OR REPLACE INTO t VALUES (1)", ["insert", "delete"]),
        ("postgres", "WITH x AS (DELETE FROM t RETURNING *) INSERT INTO u SELECT * FROM x", ["insert", "delete"]),
        ("postgres", "BEGIN; UPDATE t SET a = 1; COMMIT", ["transaction", "update"]),
        ("postgres", "MERGE INTO t USING u ON t.a = u.a WHEN MATCHED THEN UPDATE SET a = 1", ["merge"]),
        ("postgres", "SELECT * INTO u FROM t FOR UPDATE", ["create", "lock"]),
        ("postgres", "ALTER TABLE t DROP COLUMN a", ["alter", "drop"]),
        ("duckdb", "CREATE OR REPLACE TABLE t (a int)", ["create", "drop"]),
        ("postgres", "TRUNCATE t; SET a = 1; COPY t TO STDOUT", ["truncate", "set", "copy"]),
        ("postgres", "GRANT SELECT ON t TO u", ["grant"]),
        ("sqlite", "PRAGMA table_info(t)", ["pragma"]),
    ],
)
def test_a_statement_needs_each_kind_that_it_holds(dialect, sql, needs):
    assert refusal(sql, dialect, needs) is None
    assert all(refusal(sql, dialect, set(needs) - {kind}) for kind in needs)


@pytest.mark.parametrize(
    "sql", ["CREATE FUNCTION f() RETURNS int AS 'DELETE FROM t' LANGUAGE sql", "CREATE EXTENSION x", "SHOW ALL"]
)
def test_no_kind_allows_what_cannot_be_read(sql):
    assert "cannot be checked" in refusal(sql, allow=["create"])


def test_only_the_listed_functions_are_added():
    assert refusal("SELECT Mine(1), nextval('s'), geo.near(1)", functions=["mine", "nextval", "geo.*"]) is None
    assert refusal("SELECT other.mine(1)", functions=["mine"])
    assert refusal("SELECT mine(setval('s', 1))", functions=["mine"])


async def test_a_refusal_tells_the_model_what_to_send_and_the_operator_how_to_lift_it(tmp_path):
    verdict = await judge(tmp_path, "sql", {"fields": "query"}, {"query": "SELECT 1; DELETE FROM t"})
    assert verdict.reason == "v: query has DELETE. Only reads may run here. Send a SELECT, or ask the user."
    assert 'add "delete" to validators.v.with.allow' in str(verdict.to_json())


def test_sqlglot_logs_no_part_of_a_query(caplog):
    assert refusal("SHOW private_words")
    assert "private" not in caplog.text


async def test_a_refusal_repeats_no_string(tmp_path):
    verdict = await judge(tmp_path, "sql", {"fields": "query"}, {"query": f"SELECT 1 1 '{GITHUB_TOKEN}'"})
    assert "does not parse" in verdict.reason and GITHUB_TOKEN[8:16] not in verdict.reason


@pytest.mark.parametrize(
    ("fields", "params", "reason"),
    [
        (["query"], {"query": "SELECT 1"}, None),
        (["query"], {"sql": "DROP TABLE t"}, "query is missing"),
        (["query"], {"query": None}, "query is null"),
        (["query"], {"query": ["DROP TABLE t"]}, "query is a list"),
        (["query", "setup"], {"query": "SELECT 1"}, "setup is missing"),
        (["query?", "sql?"], {"sql": "SELECT 1"}, None),
        (["query?", "sql?"], {"text": "DROP TABLE t"}, "query or sql is missing"),
        (["batch.*.sql"], {"batch": [{"sql": "SELECT 1"}, {"SQL": "DROP TABLE t"}]}, "batch[1].sql is missing"),
        (["batch.*"], {"batch": ["SELECT 1", "DROP TABLE t"]}, "batch[1] has DROP"),
        (["batch.*"], {"batch": "DROP TABLE t"}, "batch is text"),
        (["query"], {"query": "SELECT 1" + " " * 200_000}, "query is past the limit of 200,000 characters"),
        (["query"], {"query": "SELECT 1" + ",1" * 10_000}, "query is past the limit of 20,000 words"),
        (["query"], {"query": f"SELECT {'(' * 25}1{')' * 25}"}, "query is past the limit of 24 brackets"),
        (["query"], {"query": f"SELECT {'(' * 24}1{')' * 24}"}, None),
        (["query"], {"query": f"SELECT {'- ' * 2000}1"}, "query "),
        (
            ["query"],
            {"query": f"SELECT 1 FROM t{' JOIN t' * 40}"},
            "query is nested too deeply",
        ),
    ],
    ids=lambda value: f"{value!s:.40}",
)
async def test_no_named_field_passes_unchecked(tmp_path, fields, params, reason):
    verdict = await decide(tmp_path, "sql", {"fields": fields, "dialect": "postgres"}, "run_sql", params)
    assert verdict.reason.startswith(f"v: {reason}") if reason else verdict.outcome == "allow"


@pytest.mark.parametrize(
    "options", [{}, {"fields": "a..b"}, {"fields": "q", "dialect": "pg"}, {"fields": "q", "allow": ["everything"]}]
)
async def test_bad_options_fail_at_load(tmp_path, options):
    with pytest.raises(PolicyError, match=r"validators\.v\.with"):
        await judge(tmp_path, "sql", options, {})
