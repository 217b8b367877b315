"""Metrics over OTLP. A thread does the sending, so a dead collector holds up no decision.

It stands in for the SDK's periodic reader, which takes ready-made points only from release 1.46 on.
"""

import asyncio
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from opentelemetry.sdk.metrics import export as otel
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from bus_middleware.telemetry.export import briefly, resource
from bus_middleware.telemetry.metrics import BOUNDS_S, Family

log = logging.getLogger(__name__)

Reader = Callable[[], Coroutine[Any, Any, list[Family]]]

_READ_S = 10
_CUMULATIVE = otel.AggregationTemporality.CUMULATIVE


class _Sender(threading.Thread):
    def __init__(self, read: Reader, exporters: list[otel.MetricExporter]) -> None:
        super().__init__(name="busmw-metrics", daemon=True)
        self.stopping = threading.Event()
        self._read, self._exporters = read, exporters
        self._loop = asyncio.get_running_loop()
        self._started_ns = time.time_ns()
        self._interval_s = float(os.environ.get("OTEL_METRIC_EXPORT_INTERVAL") or 60_000) / 1000

    def run(self) -> None:
        while not self.stopping.wait(self._interval_s):
            self._send()
        self._send()

    def _send(self) -> None:
        try:
            families = asyncio.run_coroutine_threadsafe(self._read(), self._loop).result(_READ_S)
            metrics = [self._convert(family) for family in families if family.points]
            scope = otel.ScopeMetrics(InstrumentationScope("bus_middleware"), metrics, "")
            for exporter in self._exporters:
                exporter.export(otel.MetricsData([otel.ResourceMetrics(resource("busmw-service"), [scope], "")]))
        except Exception as error:
            log.warning("metrics were not exported: %r", error)

    def _convert(self, family: Family) -> otel.Metric:
        times = self._started_ns, time.time_ns()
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
    sender = _Sender(read, exporters)
    sender.start()
    try:
        yield
    finally:
        sender.stopping.set()
        await asyncio.to_thread(briefly, sender.join)  # the last export needs this loop to be running
