"""OTLP export for our own commands, set up from the standard OTEL_* variables. A library never calls this."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal
from uuid import uuid4

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource

log = logging.getLogger(__name__)

Signal = Literal["traces", "metrics"]

EXIT_S = 0.5
"""The longest that a last export may hold up an exit."""


def exporters(signal: Signal) -> list[Any]:
    return [exporter for name in exporter_names(signal) if (exporter := _load(signal, name)) is not None]


def exporter_names(signal: Signal) -> list[str]:
    """Those that the variables list, with commas; or OTLP's, if they name only an endpoint."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    listed = os.environ.get(f"OTEL_{signal.upper()}_EXPORTER", "").lower().replace(",", " ").split()
    if not listed and _otlp_setting(signal, "ENDPOINT"):
        listed = ["otlp"]
    otlp = "otlp_proto_grpc" if _otlp_setting(signal, "PROTOCOL").lower() == "grpc" else "otlp_proto_http"
    return list(dict.fromkeys(otlp if name == "otlp" else name for name in listed if name != "none"))


def _otlp_setting(signal: Signal, name: str) -> str:
    own, shared = (os.environ.get(f"OTEL_EXPORTER_OTLP_{part}{name}", "") for part in (f"{signal.upper()}_", ""))
    return own.strip() or shared.strip()


def _load(signal: Signal, name: str) -> Any:
    from importlib.metadata import entry_points

    if (signal, name) == ("metrics", "prometheus"):  # it is pulled, and the service's /metrics is always there for that
        return None
    for entry in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        try:
            # Standard output carries verdicts, and MCP's messages.
            return entry.load()(out=sys.stderr) if name == "console" else entry.load()()
        except (ValueError, OSError) as error:
            log.warning("%s are not exported to %s: check the OTEL_EXPORTER_* variables (%s)", signal, name, error)
            return None
    package = f"opentelemetry-exporter-{name.replace('_', '-')}"
    log.warning("%s are not exported to %s: install %s", signal, name, package)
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


async def in_daemon_thread(work: Callable[[], object]) -> None:
    """An executor's thread would hold up an exit for as long as a silent collector holds that."""
    import asyncio
    from concurrent.futures import Future

    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    await asyncio.wrap_future(done)


@contextmanager
def exporting_traces(service_name: str) -> Iterator[None]:
    if not (chosen := exporters("traces")):
        yield
        return
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=resource(service_name), shutdown_on_exit=False)
    for exporter in chosen:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        briefly(provider.shutdown)
