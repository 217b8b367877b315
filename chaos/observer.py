"""The policy's after-script. It marks each event on disk, and hangs while a file named `hang` lies beside the mark."""

import asyncio
from pathlib import Path


async def validate(tool_name, params, context):
    mark = Path(params["mark"])
    mark.with_suffix(".begun").touch()
    while mark.with_name("hang").exists():
        await asyncio.sleep(0.5)
    mark.with_suffix(".done").touch()
    return {"valid": True}
