"""Metrics over OTLP. The SDK's own thread does the sending, so a dead collector holds up no decision."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics import export as otel
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from bus_middleware.telemetry.export import briefly, resource
from bus_middleware.telemetry.metrics import BOUNDS_S, Family

Reader = Callable[[], Coroutine[Any, Any, list[Family]]]

_CUMULATIVE = otel.AggregationTemporality.CUMULATIVE


class _Producer(otel.MetricProducer):
    def __init__(self, read: Reader) -> None:
        self._read = read
        self._loop = asyncio.get_running_loop()
        self._started = time.time_ns()

    def produce(self, timeout_millis: float = 10_000) -> list[otel.ScopeMetrics]:
        families = asyncio.run_coroutine_threadsafe(self._read(), self._loop).result(timeout_millis / 1000)
        metrics = [self._convert(family) for family in families if family.points]
        return [otel.ScopeMetrics(InstrumentationScope("bus_middleware"), metrics, "")]

    def _convert(self, family: Family) -> otel.Metric:
        times = self._started, time.time_ns()
        points = [(dict(zip(family.labels, values, strict=True)), point) for values, point in family.points.items()]
        if family.kind == "histogram":
            spreads = [
                otel.HistogramDataPoint(labels, *times, t.count, t.sum_ms / 1000, t.buckets, BOUNDS_S, None, None)
                for labels, t in points
            ]
            return otel.Metric(family.name, family.description, "s", otel.Histogram(spreads, _CUMULATIVE))
        numbers = [otel.NumberDataPoint(labels, *times, number) for labels, number in points]
        data = otel.Sum(numbers, _CUMULATIVE, True) if family.kind == "counter" else otel.Gauge(numbers)
        return otel.Metric(family.name, family.description, "", data)


@asynccontextmanager
async def exporting(read: Reader, exporters: list[otel.MetricExporter]) -> AsyncIterator[None]:
    readers = [otel.PeriodicExportingMetricReader(each, metric_producers=[_Producer(read)]) for each in exporters]
    provider = MeterProvider(readers, resource("busmw-service"), shutdown_on_exit=False)
    try:
        yield
    finally:
        await asyncio.to_thread(briefly, provider.shutdown)  # the last export needs this loop to be running
