"""What tracing costs. A process can set its provider only once, so each setting has a host process of its own."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from statistics import median

import uvloop

from benchmarks.stage import stage
from benchmarks.timing import drive, emitter, target, workload
from bus_middleware import connect
from bus_middleware.coordinator import coordinator
from bus_middleware.telemetry.export import exporting_traces
from tests.telemetry.collector import collector

SETTINGS = ("absent", "off", "0.01", "1.0")


async def tracing():
    """Five checks, against a coordinator with its tracing taken out. "Off" is OpenTelemetry with no provider."""
    with collector(keep=False) as otlp:
        async with stage("five") as (machine, _), AsyncExitStack() as stack:
            hosts, results = {}, {setting: [] for setting in SETTINGS}
            for setting in SETTINGS:
                sampling = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": setting}
                endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": otlp.env["OTEL_EXPORTER_OTLP_ENDPOINT"]}
                env = machine.env | (endpoint | sampling if setting[0].isdigit() else {})
                pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
                hosts[setting] = await asyncio.create_subprocess_exec(
                    sys.executable, "-m", __name__, setting, env=env, **pipes
                )
                stack.push_async_callback(hosts[setting].communicate, b"")
            for _ in range(9):
                for setting, host in hosts.items():
                    host.stdin.write(b"\n")
                    results[setting].append(json.loads(await host.stdout.readline()))
    (base_ms, base_rate), *traced = (
        [median(column) for column in zip(*rows, strict=True)] for rows in results.values()
    )
    for name, limit, (ms, rate) in zip(("off", "at 1%", "at 100%"), (3, 10, None), traced, strict=True):
        if limit:
            target(f"{name}, added to the median", (ms / base_ms - 1) * 100, at_most=limit, unit="%")
            target(f"{name}, lost from throughput", (1 - rate / base_rate) * 100, at_most=limit, unit="%")
        else:
            print(f"  {name}: median {ms:.3f} ms against {base_ms:.3f}; {rate:,.0f} a second against {base_rate:,.0f}")


async def _host():
    async with connect() as bus:
        decide, events = emitter(bus), workload("five")
        while await asyncio.to_thread(sys.stdin.readline):
            latencies, _ = await drive(decide, events, 0.4)
            _, rate = await drive(decide, events, 0.8, at_once=64)
            await asyncio.sleep(0.3)
            print(json.dumps([median(latencies) * 1000, rate]), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "absent":
        coordinator.tracer = type(None)
    else:
        import opentelemetry.trace  # noqa: F401
    with exporting_traces("bench"):
        uvloop.run(_host())
