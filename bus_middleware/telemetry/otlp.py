"""Spans straight to an OTLP/HTTP collector. The SDK's spans and its exporter take ten times as long for each."""

import gzip
import os
import ssl
import zlib
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.resources import Resource
from opentelemetry.util.re import parse_env_headers

from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.telemetry.export import otlp_setting
from bus_middleware.telemetry.spans import Attributes, Look, spans_of
from bus_middleware.telemetry.timeline import Timeline

_VALUES = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_COMPRESSORS = {"gzip": lambda data: gzip.compress(data, 1), "deflate": lambda data: zlib.compress(data, 1)}
_WORTH_RETRYING = (429, 502, 503, 504)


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


class Collector:
    """As the OTEL_EXPORTER_OTLP_* variables describe it."""

    def __init__(self) -> None:
        self._url = otlp_setting("traces", "ENDPOINT") or "http://localhost:4318"
        if not os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip():
            self._url = f"{self._url.removesuffix('/')}/v1/traces"
        compression = otlp_setting("traces", "COMPRESSION").lower()
        self._compress = _COMPRESSORS.get(compression)
        headers = {**parse_env_headers(otlp_setting("traces", "HEADERS"), liberal=True)}
        headers |= {"content-type": "application/x-protobuf"} | (
            {"content-encoding": compression} if self._compress else {}
        )
        authority = otlp_setting("traces", "CERTIFICATE")
        tls = ssl.create_default_context(cafile=authority) if authority else httpx.create_ssl_context()
        if own := otlp_setting("traces", "CLIENT_CERTIFICATE"):
            tls.load_cert_chain(own, otlp_setting("traces", "CLIENT_KEY") or None)
        timeout = float(otlp_setting("traces", "TIMEOUT") or 10)
        self._client = httpx.Client(headers=headers, verify=tls, timeout=timeout, follow_redirects=True)

    def post(self, request: bytes) -> None:
        """It blocks. Raises UnavailableError if it is worth trying again, and otherwise BusError."""
        try:
            status = self._client.post(self._url, content=(self._compress or bytes)(request)).status_code
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UnavailableError(f"cannot reach the collector ({type(error).__name__})") from None
        if status >= 300:
            raise (UnavailableError if status in _WORTH_RETRYING else BusError)(f"the collector answered {status}")
