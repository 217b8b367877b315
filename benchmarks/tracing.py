"""What tracing costs. The settings take turns in one host, since two processes differ by more than tracing does."""

import logging

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from benchmarks.stage import stage
from benchmarks.timing import compare, emitter, show, target, workload
from bus_middleware.coordinator import coordinator
from bus_middleware.telemetry.spans import Tracer
from bus_middleware.telemetry.tracing import tracer
from tests.telemetry.collector import collector


async def tracing():
    """Five checks, against a coordinator with its tracing taken out. "Off" is OpenTelemetry with no provider."""
    logging.getLogger("opentelemetry").setLevel(logging.ERROR)  # at 100% its queue overflows, and it says so
    with collector(keep=False) as otlp:
        providers = {rate: TracerProvider(ParentBasedTraceIdRatio(rate)) for rate in (0.01, 1)}
        for provider in providers.values():
            exporter = OTLPSpanExporter(otlp.env["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces")
            provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=100))
        settings = {"taken out": lambda: None, "off": tracer}
        settings |= {f"at {rate:.0%}": lambda ours=Tracer(p): ours for rate, p in providers.items()}  # noqa: B008
        async with stage("five") as (_, bus):

            def under(setting, decide=emitter(bus)):  # noqa: B008
                def traced(event):
                    coordinator.tracer = setting
                    return decide(event)

                return traced, workload("five")

            timings = await compare(
                {name: under(setting) for name, setting in settings.items()}, rounds=11, seconds=0.3
            )
        coordinator.tracer = tracer
        for provider in providers.values():
            provider.shutdown()
    show(timings)
    base = timings["taken out"]
    for name, limit in (("off", 3), ("at 1%", 10)):
        target(f"{name}, added to the median", (timings[name].p50 / base.p50 - 1) * 100, at_most=limit, unit="%")
        target(f"{name}, lost from throughput", (1 - timings[name].rate / base.rate) * 100, at_most=limit, unit="%")
