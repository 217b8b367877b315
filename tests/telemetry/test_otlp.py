import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from bus_middleware.telemetry import otlp
from bus_middleware.telemetry.parents import Parent, parent_in
from bus_middleware.telemetry.provider import Tracer
from bus_middleware.telemetry.timeline import TimedAnswer, TimedCall, Timeline

TRACE, SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def spans_in(request):
    spans = [span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans]
    for span in spans:
        span.flags = 0
        span.status.SetInParent()
        span.attributes.sort(key=lambda attribute: attribute.key)
    return spans


def test_it_encodes_what_the_sdk_and_its_exporter_would():
    calls = [
        TimedCall(2**64 - 1, "busmw.call.h.5.a.r1", "a", "c-1", [5, 0], False, 110, 300, "r", 0.5),
        TimedCall(7, "busmw.call.h.5.b.r2", "b", "c-2", [], False, 110, 400, resends=[(200, "any")]),
        TimedCall(9, "busmw.call.h.5.a.r1", "a", "c-3", [5], True, 410, 500, stopped=["x"]),
    ]
    calls[0].answers = [TimedAnswer(300, {"x": 0.0001, "y": 0.0}, {"y": 150})]
    calls[1].failures = {"z": "timeout"}
    timeline = Timeline("hook h", bytes.fromhex(TRACE), 3, 4, "k=v", 100, 600, {"é": "ü"}, "timeout", calls=calls)
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    Tracer(provider).draw(timeline)
    ours = spans_in(ExportTraceServiceRequest.FromString(otlp.encode([timeline], provider.resource)))
    assert len(ours) == 10
    assert ours == spans_in(encode_spans(exporter.get_finished_spans()))


@pytest.mark.parametrize(
    ("ctx", "parent"),
    [
        ({"traceparent": f"00-{TRACE}-{SPAN}-01", "tracestate": "a=b"}, (True, "a=b")),
        ({"traceparent": f" 01-{TRACE}-{SPAN}-02-later"}, (False, "")),
        ({"traceparent": f"00-{TRACE}-{SPAN}-01", "tracestate": "a=b c, ,x@y=z"}, (True, "a=b c, ,x@y=z")),
        ({"traceparent": f"00-{TRACE}-{SPAN}-01", "tracestate": "a=b,private words"}, (True, "")),
        ({"traceparent": f"00-{TRACE}-{SPAN}-01", "tracestate": "a=b\nc"}, (True, "")),
        ({"traceparent": f"00-{TRACE}-{SPAN}-01", "tracestate": "a=" + "b" * 511}, (True, "")),
        ({"trace": {"traceId": TRACE, "spanId": SPAN}}, (True, "")),
        ({"traceparent": f"00-{'0' * 32}-{SPAN}-01"}, None),
        ({"traceparent": f"ff-{TRACE}-{SPAN}-01"}, None),
        ({"traceparent": 5, "trace": "text"}, None),
    ],
)
def test_a_hosts_context_is_read_or_passed_over(ctx, parent):
    assert parent_in(ctx) == (parent and Parent(int(TRACE, 16), int(SPAN, 16), *parent))
