"""Spans as OTLP, without the SDK's span objects and its encoder, which take ten times as long for each."""

import os
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from types import FunctionType, SimpleNamespace
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.resources import Resource

from bus_middleware.telemetry.export import exporter_names, exporters
from bus_middleware.telemetry.spans import Attributes, Look, spans_of
from bus_middleware.telemetry.timeline import Timeline

_VALUES = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def encode(timelines: Iterable[Timeline], resource: Resource) -> bytes:
    """A request. Several of them end to end are one too."""
    request = ExportTraceServiceRequest()

    @cache
    def spans_in(service: str) -> Any:
        attributes = dict(resource.attributes)
        if service and service != attributes.get("service.name"):
            attributes = {k: v for k, v in attributes.items() if not k.startswith("service.")} | {
                "service.name": service
            }
        resource_spans = request.resource_spans.add()
        _add(resource_spans.resource.attributes, [*attributes.items()])
        return resource_spans.scope_spans.add(scope={"name": "bus_middleware"}).spans

    for timeline in timelines:
        for data in spans_of(timeline):
            span = spans_in(data.service).add()
            span.MergeFromString(_encoded(data.look))
            span.trace_id, span.span_id = timeline.trace_id, data.id.to_bytes(8)
            span.start_time_unix_nano, span.end_time_unix_nano = data.start, data.end
            if data.parent_id:
                span.parent_span_id = data.parent_id.to_bytes(8)
            if timeline.state:
                span.trace_state = timeline.state
            if data.attributes:
                _add(span.attributes, data.attributes)
            if data.failure:
                _add(span.attributes, [("error.type", data.failure)])
                span.status.code = Status.STATUS_CODE_ERROR
            for name, at, details in data.events:
                _add(span.events.add(name=name, time_unix_nano=at).attributes, details)
    return bytes(request.SerializeToString())


@lru_cache(8192)
def _encoded(look: Look) -> bytes:
    span = Span(name=look.name, kind=Span.SpanKind.Value(f"SPAN_KIND_{look.kind}"))
    _add(span.attributes, look.attributes)
    return bytes(span.SerializeToString())


def _add(field: Any, attributes: Attributes) -> None:
    for key, value in attributes:
        _set(field.add(key=key).value, value)


def _set(field: Any, value: Any) -> None:
    if name := _VALUES.get(type(value)):
        setattr(field, name, value)
    else:
        for item in value:
            _set(field.array_value.values.add(), item)


def sender() -> Callable[[bytes], object] | None:
    """Posts a request, and blocks until that is over. None if the variables ask for what only the SDK does."""
    export = OTLPSpanExporter.export
    has_limits = any(name.startswith("OTEL_") and name.endswith("_LIMIT") for name in os.environ)
    if has_limits or exporter_names("traces") != ["otlp_proto_http"] or "encode_spans" not in export.__code__.co_names:
        return None
    [exporter] = exporters("traces")
    # The exporter's own method, with its settings and its retries, reading our request in place of its encoder's.
    send = FunctionType(export.__code__, export.__globals__ | {"encode_spans": lambda requests: requests[0]})
    return lambda request: send(exporter, [SimpleNamespace(SerializePartialToString=lambda: request)])
