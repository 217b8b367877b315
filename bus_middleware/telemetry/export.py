"""OTLP export for our own commands, set up from the standard OTEL_* variables. A library never calls this."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal
from uuid import uuid4

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource

Signal = Literal["traces", "metrics"]

EXIT_S = 0.5
"""The longest that a last export may hold up an exit."""


def exporter(signal: Signal) -> Any:
    """The exporter that the variables ask for; None if they name neither one nor an endpoint."""

    def setting(name: str) -> str | None:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}") or os.environ.get(
            f"OTEL_EXPORTER_OTLP_{name}"
        )

    name = os.environ.get(f"OTEL_{signal.upper()}_EXPORTER") or ("otlp" if setting("ENDPOINT") else "none")
    if name == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    from importlib.metadata import entry_points

    if name == "otlp":
        name = "otlp_proto_grpc" if setting("PROTOCOL") == "grpc" else "otlp_proto_http"
    for entry in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return entry.load()()
    package = f"opentelemetry-exporter-{name.replace('_', '-')}"
    logging.getLogger(__name__).warning("%s are not exported: install %s", signal, package)
    return None


def resource(service_name: str) -> "Resource":
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    return Resource.create({"service.name": service_name, "service.instance.id": str(uuid4())}).merge(
        OTELResourceDetector().detect()
    )


def briefly(shutdown: Callable[[], object]) -> None:
    """Gives a provider a moment to flush. With a dead collector it would retry for many seconds."""
    thread = threading.Thread(target=shutdown, daemon=True)
    thread.start()
    thread.join(EXIT_S)


@contextmanager
def exporting_traces(service_name: str) -> Iterator[None]:
    if (chosen := exporter("traces")) is None:
        yield
        return
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=resource(service_name), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(chosen))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        briefly(provider.shutdown)
