"""Searching a large log. It is filled by writing batches as the service would, with no coordinator."""

import asyncio
import time
from statistics import median

from benchmarks.stage import cpu_seconds, resident_mb, stage
from benchmarks.timing import target
from bus_middleware.cli.log_pages import Pages
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.operations import HASH_LOG
from bus_middleware.service.log import chain, index
from bus_middleware.service.log.verify import verify
from bus_middleware.storage.streams import MESSAGE_ID, Stream
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link

RECORDS, BATCH, APART_MS = 1_000_000, 100, 1000
START_MS = int(time.time() * 1000) - RECORDS * APART_MS
FILTERS = {
    "the newest": {},
    "an id": {"id": f"0123456789ab{5000:x}"},
    "a session": {"session": "session-77"},
    "an unknown tool": {"agent": "main", "tool": "unheard-of"},
    "a time range": {"since": START_MS + 5000 * APART_MS, "until": START_MS + 9000 * APART_MS},
    "refused": {"refused": True},
    "shadow": {"shadow": True},
    "the counts by rule of all shadow answers": {"shadow": True, "count": True},
}
TEXTS = {"a text in one old record": {"text": "ORDER-5000.csv"}, "a text in none": {"text": "nowhere"}}


def record(n):
    status = "block" if n % 1000 == 1 else "log" if n % 1000 == 2 else "pass"
    return {
        "format": 1,
        "id": f"0123456789ab{n:x}",
        "at": START_MS + n * APART_MS,
        "hook": "before_tool_call",
        "outcome": "block" if status == "block" else "allow",
        "reason": None,
        "result": {},
        "warnings": [],
        "steps": [{"plugin": "policy", "handler": "files", "tier": 0, "status": status, "ms": 0.1, "endMs": 0.4}],
        "ms": 0.5,
        "event": {"toolName": "exec", "params": {"command": f"wc -l /srv/exports/order-{n}.csv"}},
        "ctx": {"agentId": "main", "sessionKey": f"session-{n // 5000 * 50 + n % 50}"},
        "revisions": {"policy": "6d4f73b1b4cc"},
    }


async def fill(link):
    stream, head = Stream(link, "log", link.subjects.event("*")), chain.Head()
    limits, hashing_s = (await stream.state()).limits, 0.0
    for first in range(0, RECORDS, BATCH):
        records = [record(n) for n in range(first, first + BATCH)]
        data, headers = pack({"v": 1, "records": records}), {MESSAGE_ID: f"fill-{first}"} | index.headers(records)
        before = time.process_time()
        headers |= head.headers(int(time.time() * 1000), limits)
        headers[chain.HASH] = chain.hash_of(data, headers)
        hashing_s += time.process_time() - before
        head.note((await stream.publish(link.subjects.event("before_tool_call"), data, headers)).sequence, headers)
    size = (await stream.state()).bytes
    print(f"  {size / 1e6:,.0f} MB; chaining took {hashing_s / RECORDS * 1e6:.2f} µs of CPU a record")


async def search():
    """The newest 50 matches among 1,000,000 records, in batches of 100."""
    async with stage() as (machine, _), open_link(locate("service")) as link:
        await fill(link)
        service = machine.processes[0].popen.pid
        await Pages(link).read({"id": "so that the index is built"})
        for queries, most_s in ((FILTERS, 0.5), (TEXTS, 3)):
            for name, query in queries.items():
                times, cpu_s = [], cpu_seconds(service)
                for _ in range(3):
                    before = time.perf_counter()
                    found = [each async for each in (await Pages(link).newest(query, 50)).records]
                    times.append(time.perf_counter() - before)
                cpu_s = (cpu_seconds(service) - cpu_s) / 3
                target(f"{name}: {len(found)} found, {cpu_s:.2f} s of CPU", median(times), at_most=most_s, unit=" s")
        before = time.perf_counter()
        checked = await verify(lambda query: link.call(HASH_LOG, query, 60), [])
        print(f"  verified {checked['records']:,} in {time.perf_counter() - before:.1f} s; damage: {checked['damage']}")
        print(f"  the service holds {await asyncio.to_thread(resident_mb, service):.0f} MB")
