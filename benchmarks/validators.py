"""CPU time of each built-in validator's handler: on a typical call, and on calls from 1 KB to 10 MB."""

import asyncio
import random
import time
from datetime import UTC, datetime
from pathlib import Path

from bus_middleware.errors import BusError
from bus_middleware.hooks.events import ToolCall
from bus_middleware.protocol.codec import pack
from bus_middleware.validators import built_in
from bus_middleware.validators.base import Protect, Site
from bus_middleware.validators.tools import ToolTable
from bus_middleware.worker.context import Context

SIZES = {"1 KB": 10**3, "10 KB": 10**4, "100 KB": 10**5, "1 MB": 10**6, "10 MB": 10**7}
NOW_MS = int(datetime(2027, 1, 2, tzinfo=UTC).timestamp() * 1000)
CALL = {"id": "1", "eventId": "1", "now": NOW_MS, "ctx": pack({"agentId": "main", "cwd": "/srv/ws"})}
ROW = {"type": "object", "properties": {"date": {"type": "integer"}}, "required": ["date"]}
OPTIONS = {
    "timestamp": {"fields": ["rows.*.date"]},
    "schema": {"schema": {"type": "object", "properties": {"rows": {"type": "array", "items": ROW}}}},
    "rule": {"deny": "event.params.content.matches('(a+)+b')"},
    "secrets": {},
    "pii": {"patterns": {"badge": r"EMP-\d{6}"}, "except": ["to"]},
    "approval": {},
    "paths": {"write": ["$CWD"], "deny": ["**/.env", "**/*a*a*a*b"]},
    "urls": {"allow": ["*.example.com"]},
    "sql": {"fields": ["query"], "dialect": "postgres"},
    "shell": {"deny": ["npm publish"], "protect": ["~/.ssh/id_*", "./busmw.yaml"]},
}

QUERY = (
    "SELECT c.name, sum(o.total) AS spent FROM orders o JOIN customers c ON c.id = o.customer_id"
    " WHERE o.created_at >= '2026-01-01' GROUP BY 1 ORDER BY spent DESC LIMIT 10"
)


def filled(unit, size):
    return unit * max(1, size // len(unit))


def rows(size):
    return {"rows": [{"date": NOW_MS, "title": "x" * 70} for _ in range(size // 100)]}


def content(size):
    return {"path": "src/app.py", "content": filled("total = price * count  # aaaa\n", size)}


def email(size):
    body = filled("Your order 10482 of 2027-01-02 has been refunded: $49.90. ", size)
    return {"to": "ann@example.com", "subject": "Your refund", "body": body}


def near_misses(size):
    return {"content": filled("4111 ", size)}


def numbers(size):
    """They all differ, since text that repeats itself keeps RE2 in a few states."""
    chance = random.Random(1)
    return {"content": ",".join(str(chance.uniform(-500, 500)) for _ in range(size // 19))}


def columns(size):
    return {"query": f"SELECT {filled('sum(o.total_price) AS total_spent, ', size)}1"}


def patch(size):
    return {"input": "*** Begin Patch\n*** Add File: a\n" + filled("+total = price * count\n", size) + "*** End Patch"}


# The validator, what grows, the tool, its params by size, and a typical call's params.
CASES = [
    ("timestamp", "rows", "add", rows, rows(100)),
    ("schema", "rows", "add", rows, rows(100)),
    ("rule", "text, by a regex", "write", content, content(200)),
    ("secrets", "text", "write", content, content(200)),
    ("pii", "text", "write", content, content(200)),
    ("pii", "an e-mail", "send_email", email, email(200)),
    ("pii", "a table of numbers", "write", numbers, numbers(200)),
    ("pii", "near misses", "write", near_misses, near_misses(20)),
    ("approval", "text", "write", content, content(200)),
    ("paths", "a path", "read", lambda size: {"path": filled("a", size)}, {"path": "src/app.py"}),
    ("paths", "a patch", "apply_patch", patch, patch(200)),
    (
        "sql",
        "columns",
        "run_sql",
        columns,
        {"query": QUERY},
    ),
    (
        "urls",
        "a URL",
        "web_fetch",
        lambda size: {"url": "https://a.example.com/" + filled("a", size)},
        {"url": "https://docs.example.com/a?b=c"},
    ),
    (
        "shell",
        "words",
        "exec",
        lambda size: {"command": "ls " + filled("src/a.py ", size)},
        {"command": "git status --short"},
    ),
    (
        "shell",
        "commands",
        "exec",
        lambda size: {"command": filled("ls src && ", size) + "ls"},
        {"command": "cd web && npm test 2>&1 | tail -20"},
    ),
    (
        "shell",
        "a here-document",
        "exec",
        lambda size: {"command": f"cat > a <<EOF\n{filled('a', size)}\nEOF"},
        {"command": "cat > a <<EOF\na\nEOF"},
    ),
    (
        "shell",
        "deletions",
        "exec",
        lambda size: {"command": "rm -rf " + filled("build/* ", size)},
        {"command": "rm -rf build"},
    ),
]


def handler(use, options, hook):
    return built_in(use).model_validate(options).handler(Site("v", hook, Path(), ToolTable(), Protect()))


async def measure(handle):
    """The best of three short rounds of `handle()`, starred if the event was refused."""
    rounds = []
    for _ in range(3):
        calls, start = 0, time.process_time()
        while (spent := time.process_time() - start) < 0.015:
            try:
                refused = (await handle() or {}).get("block")
            except BusError:
                refused = True
            calls += 1
        rounds.append(spent / calls)
    return f"{min(rounds) * 1e6:,.0f}{'*' if refused else ''}"


def show_heading():
    print("Microseconds of CPU an event. * marks a refusal at a stated limit.\n")
    print("| Validator | What grows | Typical |", " | ".join(SIZES), "|")
    print("|---|---|" + "--:|" * (1 + len(SIZES)))


def show_row(use, grows, cells):
    print(f"| `{use}` | {grows} |", " | ".join(cells), "|", flush=True)


def calling(check, tool, params):
    event = ToolCall(toolName=tool, params=params)
    call = CALL | {"event": pack(event.wire())}
    return lambda: check(event, Context(call, handler="v", hook="before_tool_call", ask=None))


async def main():
    show_heading()
    for use, grows, tool, sized, typical in CASES:
        check, calls = handler(use, OPTIONS[use], "before_tool_call"), (typical, *map(sized, SIZES.values()))
        show_row(use, grows, [await measure(calling(check, tool, params)) for params in calls])


if __name__ == "__main__":
    asyncio.run(main())
