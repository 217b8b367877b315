"""What tracing costs. Three buses run side by side, and one host takes turns on them."""

import asyncio
import logging
from collections import Counter

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from benchmarks.stage import stage
from benchmarks.timing import compare, emitter, show, target, workload
from bus_middleware.coordinator import traces
from bus_middleware.telemetry.provider import Tracer
from tests.telemetry.collector import collector

SPANS = 8
"""Of a decision: hook, tier, call and five handlers."""
SELDOM = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.01"}


async def tracing():
    """Five checks. The service and the worker have a collector, and the host has a tracer only where it says so."""
    logging.getLogger("opentelemetry").setLevel(logging.ERROR)  # alone, the host's queue overflows, and it says so
    decided, usual_tracer = Counter(), traces.tracer
    with collector(keep=False) as otlp, collector(keep=False) as other:
        provider = TracerProvider()
        exporter = OTLPSpanExporter(other.env["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces")
        provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=100))
        own = Tracer(provider)

        def through(bus, tracer=None):
            decide = emitter(bus)

            def traced(event):
                traces.tracer = lambda: tracer
                decided[bus, tracer] += 1
                return decide(event)

            return traced, workload("five")

        async with (
            stage("five") as (_, plain),
            stage("five", env=other.env | SELDOM) as (_, seldom),
            stage("five", env=otlp.env) as (_, always),
        ):
            contenders = {
                "off": through(plain),
                "1%, and each refusal": through(seldom),
                "every event": through(always),
                "every event, the host has a tracer too": through(always, own),
                "every event, only the host has a tracer": through(plain, own),
            }
            timings = await compare(contenders, rounds=7, seconds=0.3, rest_s=0.5)
            await asyncio.sleep(1)
        traces.tracer = usual_tracer
        provider.shutdown()
    show(timings)
    off, _, every, both, _ = timings.values()
    target("throughput with every event traced, over that with none", every.rate / off.rate, at_least=0.5)
    target("the same, if the host has a tracer too", both.rate / off.rate, at_least=0.5)
    expected = decided[always, None] * SPANS + decided[always, own] * (SPANS - 1)
    target("of the service's spans, the collector got", sum(otlp.counts) / expected * 100, at_least=99, unit="%")
