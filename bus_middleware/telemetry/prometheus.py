"""Metrics in Prometheus's text format, under the names that a collector would give them."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from bus_middleware.telemetry.metrics import BOUNDS_S, Family

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_EDGES = [*(f"{bound:g}" for bound in BOUNDS_S), "+Inf"]


class _Snapshot(Collector):
    def __init__(self, families: Iterable[Family]) -> None:
        self._families = families

    def collect(self) -> Iterator[Metric]:
        for name, kind, description, labels, points in self._families:
            name = name.replace(".", "_")
            if kind == "histogram":
                histogram = HistogramMetricFamily(name, description, labels=labels, unit="seconds")
                for values, tally in points.items():
                    buckets = list(zip(_EDGES, accumulate(tally.buckets), strict=True))
                    histogram.add_metric(values, buckets, tally.sum_ms / 1000)
                yield histogram
            else:
                metric = (CounterMetricFamily if kind == "counter" else GaugeMetricFamily)(
                    name, description, None, labels
                )
                for values, number in points.items():
                    metric.add_metric(values, number)
                yield metric


def render(families: Iterable[Family]) -> bytes:
    return generate_latest(_Snapshot(families))
