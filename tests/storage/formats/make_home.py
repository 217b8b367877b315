"""How home-e71174c.tar.xz was made: `PYTHONPATH=RELEASE:. python tests/storage/formats/make_home.py FILE`.

RELEASE is a checkout of that commit. Its own `busmw up` writes the home. The one change after that is to lift the
buckets' age limits, so that the fixture does not expire. Its tokens and passwords have never guarded anything.
"""

import asyncio
import json
import os
import shutil
import sys
import tarfile
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import nats

from bus_middleware import connect
from tests.support import Machine, eventually, tool_call

POLICY = """
log: {maxAge: 36500d}
plugins: {entries: {notes: {hooks: {allowConversationAccess: true}}}}
validators:
  rate: {use: limit, tools: [search], with: {calls: 1, per: 1h}}
"""
CTX = {"agentId": "main", "sessionKey": "one"}
THEN = datetime(2027, 1, 2, 9, tzinfo=UTC)
PLUGINS = Path(__file__).parents[2] / "stateful/plugins.py"


async def fill(machine):
    async with connect() as bus:
        for _ in range(2):
            await bus.emit("before_tool_call", tool_call("search", query="tide tables"), CTX, now=THEN)
        await bus.emit("before_tool_call", tool_call("notes_set", value=41), CTX)
        paying = asyncio.create_task(bus.emit("before_tool_call", tool_call("pay", to="shop"), CTX))
        [approval] = await eventually(lambda: machine.json("approvals", "list"))
        machine.json("approvals", "resolve", approval["id"], "allow-always", "--by", "ada")
        assert (await paying).allowed
    machine.run("plugins", "disable", "muted")
    await eventually(lambda: len(machine.json("log")) == 4)

    login = json.loads((machine.home / "roles/service.json").read_text())
    url = json.loads((machine.home / "bus.json").read_text())["url"]
    client = await nats.connect(url, user=login["user"], password=login["password"], inbox_prefix=login["inbox"])
    for stream in await client.jetstream().streams_info():
        if stream.config.name.startswith("KV_"):
            await client.jetstream().update_stream(stream.config, max_age=0)
    await client.close()
    return {
        "records": machine.json("log"),
        "grants": machine.json("approvals", "grants"),
        "tokens": {role: machine.run("token", role).stdout for role in ("host", "operator", "metrics")},
    }


def without_owner(member):
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Machine(Path(folder)) as machine:
        os.environ["BUSMW_HOME"] = str(machine.home)
        up, worker = machine.up(POLICY), machine.worker(shutil.copy(PLUGINS, folder))
        shown = machine.write("shown.json", json.dumps(asyncio.run(fill(machine))))
        worker.stop()
        up.stop()
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            for path in (machine.home, shown):
                archive.add(path, path.name, filter=without_owner)
