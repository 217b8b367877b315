"""Starts a private bus and two workers, and sends five events through them."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from bus_middleware import connect
from bus_middleware.runtime.children import Child

HERE = Path(__file__).parent


def record(days_ago):
    date = int((datetime.now(UTC) - timedelta(days=days_ago)).timestamp() * 1000)
    return {"toolName": "feishu_bitable_app_table_record", "params": {"fields": {"date": date}}}


SCENES = [
    ("A record dated today", "before_tool_call", record(0)),
    ("The same record with last year's date", "before_tool_call", record(365)),
    ("A search for 500 results", "before_tool_call", {"toolName": "web_search", "params": {"q": "nats", "count": 500}}),
    ("A message to everyone", "message_sending", {"to": "everyone", "content": "Hello!"}),
    ("A payment, while its validator hangs", "before_tool_call", {"toolName": "pay", "params": {"euros": 90}}),
]


async def main():
    console = Console()
    async with AsyncExitStack() as stack:
        for arguments in (["up", HERE / "busmw.yaml", "--port", "0"], ["worker", HERE / "office.py"]):
            command = [sys.executable, "-m", "bus_middleware", *map(str, arguments)]
            child = await stack.enter_async_context(
                Child(arguments[0], command, lambda line: "ready" in line).running()
            )
            await child.ready()
        bus = await stack.enter_async_context(connect())
        console.print("NATS, the service and two workers are running, each in its own process.\n", style="dim")
        for title, hook, event in SCENES:
            verdict = await bus.emit(hook, event, {"agentId": "demo"})
            console.print(Text.assemble((f"{verdict.outcome:<8}", "green" if verdict.allowed else "red"), title))
            if detail := verdict.reason or (verdict.result and f"rewritten to {verdict.result['params']}"):
                console.print(Padding(Text(detail, "dim"), (0, 0, 0, 8), expand=False))


with TemporaryDirectory() as home:
    os.environ["BUSMW_HOME"] = home
    os.environ.pop("BUSMW_URL", None)
    asyncio.run(main())
