"""Whether anything is traced. OpenTelemetry is not even imported until the application has done so."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bus_middleware.telemetry.provider import Tracer

_tracer: "Tracer | None" = None


def tracer() -> "Tracer | None":
    """Ours, on the application's provider; None while the application has set none."""
    global _tracer
    # Not `get_tracer_provider`, which reads the environment each time that it finds none.
    if _tracer is None and (provider := getattr(sys.modules.get("opentelemetry.trace"), "_TRACER_PROVIDER", None)):
        from bus_middleware.telemetry.provider import Tracer

        _tracer = Tracer(provider)
    return _tracer
