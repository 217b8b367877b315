"""One workload and one way to time it, for us and for the peers."""

import asyncio
import json
import random
import time
from dataclasses import dataclass, field
from itertools import cycle, repeat
from statistics import median, quantiles

from benchmarks.bare_http import poster

CTX = {"agentId": "main", "sessionKey": "agent:main:bench", "runId": "run-1"}
YEAR_MS = 365 * 86_400_000
WORDS = "ledger entry quarter stock refund invoice total march supplier order paid late draft".split()  # noqa: SIM905


def workload(tool="record", count=2000):
    """Tool calls of about 500 bytes that all differ, each with whether it is good. One in twenty is not."""
    rng, now = random.Random(1), int(time.time() * 1000)
    events = []
    for index in range(count):
        good = index % 20 != 19
        date = now - rng.randrange(YEAR_MS // 12) - (0 if good else 3 * YEAR_MS)
        fields = {"date": date, "note": " ".join(rng.choices(WORDS, k=44))}
        params = {"action": "create", "app_token": f"app{rng.getrandbits(40):x}", "table_id": "tbl1", "fields": fields}
        events.append(({"toolName": tool, "params": params}, good))
    return events


def is_stale(date_ms):
    return abs(date_ms - time.time() * 1000) > YEAR_MS


@dataclass
class Timing:
    latencies: list = field(default_factory=list)
    rates: list = field(default_factory=list)

    @property
    def p50(self):
        return median(self.latencies) * 1000

    @property
    def p99(self):
        return quantiles(self.latencies, n=100)[98] * 1000

    @property
    def rate(self):
        return median(self.rates)


async def drive(decide, events, seconds, at_once=1):
    """Callers in a closed loop. Returns each latency, and the rate. Every verdict is checked."""
    latencies, source, clock = [], cycle(events), time.perf_counter
    start = clock()

    async def caller():
        while (before := clock()) < start + seconds:
            event, good = next(source)
            if await decide(event) is not good:
                raise SystemExit(f"a wrong verdict on {str(event)[:200]}")
            latencies.append(clock() - before)

    await asyncio.gather(*(caller() for _ in range(at_once)))
    return latencies, len(latencies) / (clock() - start)


async def compare(contenders, rounds=5, seconds=0.6, at_once=64, rest_s=0.2):
    """Times each (decide, events) in turn, round after round, so that a noisy moment falls on all alike."""
    timings = {name: Timing() for name in contenders}
    for number in range(rounds):
        for name, (decide, events) in contenders.items():
            if number == 0:
                await drive(decide, events, 0.1, at_once or 1)
            timings[name].latencies += (await drive(decide, events, seconds))[0]
            if at_once:
                timings[name].rates.append((await drive(decide, events, 2 * seconds, at_once))[1])
            await asyncio.sleep(rest_s)  # work left over, such as the log's, must not fall on the next contender
    return timings


def emitter(bus, contexts=None):
    contexts = contexts or repeat(CTX)

    async def decide(event):
        verdict = await bus.emit("before_tool_call", event, next(contexts))
        if not verdict.steps or "outage" in (verdict.reason or ""):
            raise SystemExit(f"no validator decided: {verdict.reason}")
        return verdict.allowed

    return decide


def http_emitter(machine):
    import orjson

    host = json.loads((machine.home / "host.json").read_text())
    port = int(host["url"].rpartition(":")[2])
    post = poster(port, "/v1/hooks/before_tool_call", f"Authorization: Bearer {host['token']}")

    async def decide(event):
        verdict = orjson.loads(await post(orjson.dumps({"event": event, "ctx": CTX})))
        if not verdict["steps"] or "outage" in (verdict["reason"] or ""):
            raise SystemExit(f"no validator decided: {verdict['reason']}")
        return verdict["outcome"] == "allow"

    return decide


def show(timings):
    print(f"  {'':<44}{'median ms':>10}{'p99 ms':>9}{'per second':>12}")
    for name, timing in timings.items():
        rate = f"{timing.rate:,.0f}" if timing.rates else ""
        print(f"  {name:<44}{timing.p50:>10.3f}{timing.p99:>9.3f}{rate:>12}")


def target(what, value, *, at_most=None, at_least=None, unit="x"):
    met = value <= at_most if at_least is None else value >= at_least
    goal = f"at most {at_most}" if at_least is None else f"at least {at_least}"
    print(f"  {'met   ' if met else 'MISSED'} {what}: {value:,.2f}{unit} ({goal}{unit})", flush=True)
