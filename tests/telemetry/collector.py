"""An OTLP/HTTP receiver of traces, on loopback."""

import gzip
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def _plain(attributes):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in attributes}


def _spans_in(resource):
    service = _plain(resource.resource.attributes)["service.name"]
    for scope in resource.scope_spans:
        for span in scope.spans:
            yield SimpleNamespace(
                name=span.name,
                service=service,
                trace=span.trace_id.hex(),
                id=span.span_id.hex(),
                parent=span.parent_span_id.hex(),
                attributes=_plain(span.attributes),
                events=[event.name for event in span.events],
                failed=span.status.code == span.status.STATUS_CODE_ERROR,
                start=span.start_time_unix_nano,
                end=span.end_time_unix_nano,
                kind=span.kind,
                text=str(span),
            )


@contextmanager
def collector(keep=True):
    """Yields an object with the `env` for a process, the `spans` received, their `counts` and the `requests`."""
    spans, counts, requests = [], [], []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
            resources = ExportTraceServiceRequest.FromString(body if "traces" in self.path else b"").resource_spans
            counts.extend(len(scope.spans) for resource in resources for scope in resource.scope_spans)
            requests.append((self.path, self.headers))
            # A list, so that a test sees all the spans of a request or none.
            spans.extend([span for resource in resources if keep for span in _spans_in(resource)])
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "OTEL_BSP_SCHEDULE_DELAY": "50"}
        yield SimpleNamespace(env=env, spans=spans, counts=counts, requests=requests)
        server.shutdown()
