"""Whether anything is traced. OpenTelemetry is not even imported until the application has done so."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bus_middleware.telemetry.spans import Tracer

_tracer: "Tracer | None" = None


def tracer() -> "Tracer | None":
    """Ours, on the application's provider; None while the application has set none."""
    global _tracer
    if _tracer is None and (api := sys.modules.get("opentelemetry.trace")) and hasattr(api, "get_tracer_provider"):
        provider = api.get_tracer_provider()
        if not isinstance(provider, api.ProxyTracerProvider | api.NoOpTracerProvider):
            from bus_middleware.telemetry.spans import Tracer

            _tracer = Tracer(provider)
    return _tracer
