import json
import os

import pytest

from bus_middleware.telemetry.export import exporters
from tests.support import tool_call, until
from tests.telemetry.collector import collector

OTLP, CONSOLE = "OTLPSpanExporter", "ConsoleSpanExporter"


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("otlp,console", [OTLP, CONSOLE]),
        (" Console , OTLP,", [CONSOLE, OTLP]),
        ("otlp,otlp_proto_http", [OTLP]),
        ("unheard-of,otlp", [OTLP]),
        ("", [OTLP]),
        (" None ", []),
    ],
)
def test_each_listed_exporter_is_used_once(monkeypatch, caplog, listed, expected):
    env = {"OTEL_TRACES_EXPORTER": listed, "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}
    monkeypatch.setattr(os, "environ", env)
    assert [type(exporter).__name__ for exporter in exporters("traces")] == expected
    assert ("install opentelemetry-exporter-unheard-of" in caplog.text) == ("unheard-of" in listed)


def test_two_exporters_both_export_and_leave_standard_output_alone(machine):
    with collector() as otlp:
        env = otlp.env | {f"OTEL_{signal}_EXPORTER": "otlp,console" for signal in ("TRACES", "METRICS")}
        up = machine.up(env=env | {"OTEL_METRIC_EXPORT_INTERVAL": "200"})
        call = json.dumps({"hook": "before_tool_call", "event": tool_call("exec", command="ls")})
        done = machine.run("check", "--json", input=call, env=env)
        assert json.loads(done.stdout)["outcome"] == "allow"
        until(lambda: "hook before_tool_call" in {span.name for span in otlp.spans}, "the span over OTLP")
        until(lambda: "hook before_tool_call" in done.stderr + up.output, "the span on the console")
        up.ready("resource_metrics")
