import queue
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import PATIENCE_S, until
from tests.web.clients import PLUGIN, Site

JUDGE = {"hook": "before_tool_call", "plugin": "desk", "handler": "judge"}


def metric(site, name, **labels):
    families = text_string_to_metric_families(site.operator.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_two_services_count_each_decision_once_and_top_shows_the_sum(machine):
    machine.nats()
    machine.write("desk.py", PLUGIN)
    sites = [Site(machine, machine.serve()) for _ in range(2)]
    machine.worker("desk.py")
    for site in sites:
        for tool in ("write", "private_tool_name", "rm", "crash"):
            site.call(tool)

    def total(name, **labels):
        return sum(metric(site, name, **labels) for site in sites)

    until(lambda: total("busmw_hook_duration_seconds_count", hook="before_tool_call") == 8)
    assert total("busmw_handler_duration_seconds_bucket", **JUDGE, le="+Inf") == 8
    assert total("busmw_decisions_total", outcome="block") == 4
    assert total("busmw_handler_failures_total", **JUDGE, kind="error") == 2
    assert total("busmw_handler_answers_total", **JUDGE, status="block") == 2
    for site in sites:
        assert "private_tool_name" not in site.operator.get("/metrics").text
        until(lambda site=site: site.operator.get("/v1/stats").json()["total"]["count"] == 8)

    [row] = machine.json("top")
    assert row.items() >= (JUDGE | {"count": 8, "refusals": 4, "failures": 2}).items()
    words = machine.run("top").stdout.splitlines()[-1].split()
    assert [*words[:2], *words[-2:]] == ["desk/judge", "8", "4", "2"]


def test_gauges_follow_the_bus(site):
    assert metric(site, "busmw_plugin_live_replicas", plugin="desk") == 1
    site.call("deploy")
    assert metric(site, "busmw_pending_approvals") == 1
    with ThreadPoolExecutor() as pool:
        pool.submit(site.call, "hold", name="slow")
        until(lambda: metric(site, "busmw_in_flight") == 1)
        (site.machine.folder / "slow.released").touch()


def test_the_metrics_token_reads_metrics_and_nothing_else(site):
    with site.client(site.token("metrics")) as client:
        assert "busmw_dropped_records_total 0" in client.get("/metrics").text
        assert [client.get(path).status_code for path in ("/v1/log", "/v1/hooks", "/v1/stats")] == [403] * 3


def otlp(port):
    return {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"http://127.0.0.1:{port}", "OTEL_METRIC_EXPORT_INTERVAL": "100"}


def test_the_same_counts_go_out_over_otlp(machine):
    exports = queue.Queue()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            exports.put(ExportMetricsServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    def with_a_decision():
        [resource] = exports.get(timeout=PATIENCE_S).resource_metrics
        metrics = {metric.name: metric for scope in resource.scope_metrics for metric in scope.metrics}
        return "busmw.hook.duration" in metrics and (resource.resource, metrics)

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site = Site(machine, machine.up(env=otlp(server.server_port) | {"OTEL_SERVICE_NAME": "edge"}))
        site.call()
        resource, metrics = until(with_a_decision)
        server.shutdown()
    described = {attribute.key: attribute.value.string_value for attribute in resource.attributes}
    assert described["service.name"] == "edge"
    assert described["service.instance.id"]
    [point] = metrics["busmw.hook.duration"].histogram.data_points
    assert (point.count, sum(point.bucket_counts), metrics["busmw.hook.duration"].unit) == (1, 1, "s")
    assert point.sum == metric(site, "busmw_hook_duration_seconds_sum")
    assert {0.0001, 0.0002} <= set(point.explicit_bounds)
    assert metrics["busmw.decisions"].sum.is_monotonic
    assert metrics["busmw.connected"].gauge.data_points[0].as_int == 1


def test_a_collector_that_never_answers_holds_up_no_decision_and_no_exit(machine):
    with socket.create_server(("127.0.0.1", 0)) as collector:
        collector.settimeout(PATIENCE_S)
        patient = {"OTEL_EXPORTER_OTLP_TIMEOUT": "100000"}
        site = Site(machine, machine.up(env=otlp(collector.getsockname()[1]) | patient))
        with collector.accept()[0]:
            assert site.call()["outcome"] == "allow"
            assert site.process.stop() == 0
