"""An observer: keeps every finished tool call in SQLite, to see which tools are slow or failing.

    USAGE_DB=usage.db busmw worker usage.py
    sqlite3 usage.db 'SELECT tool, count(*), avg(ms), sum(failed) FROM calls GROUP BY tool'

No host waits for an observer. It gets each event at least once, so the event's id is the table's key.
"""

import os
import sqlite3
from contextlib import closing

from bus_middleware import Plugin

DATABASE = os.environ.get("USAGE_DB", "usage.db")

plugin = Plugin("usage")


def execute(statement, *values):
    with closing(sqlite3.connect(DATABASE, timeout=20)) as database, database:
        database.execute(statement, values)


execute("CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY, at TEXT, agent TEXT, tool TEXT, ms REAL, failed INT)")


@plugin.on("after_tool_call")
def record(event, ctx):
    row = ctx.event_id, ctx.now.isoformat(), ctx.agent_id, event.tool_name, event.duration_ms, bool(event.error)
    execute("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?, ?)", *row)
