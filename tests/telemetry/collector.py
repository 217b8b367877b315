"""An OTLP/HTTP receiver of traces, on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def _plain(attributes):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in attributes}


@contextmanager
def collector(keep=True):
    """Yields an object with the `env` that points a process here, and the `spans` received."""
    spans = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            wanted = keep and "traces" in self.path
            for resource in ExportTraceServiceRequest.FromString(body if wanted else b"").resource_spans:
                service = _plain(resource.resource.attributes)["service.name"]
                spans.extend(
                    SimpleNamespace(
                        name=span.name,
                        service=service,
                        trace=span.trace_id.hex(),
                        id=span.span_id.hex(),
                        parent=span.parent_span_id.hex(),
                        attributes=_plain(span.attributes),
                        events=[event.name for event in span.events],
                        failed=span.status.code == span.status.STATUS_CODE_ERROR,
                        text=str(span),
                    )
                    for scope in resource.scope_spans
                    for span in scope.spans
                )
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "OTEL_BSP_SCHEDULE_DELAY": "50"}
        yield SimpleNamespace(env=env, spans=spans)
        server.shutdown()
