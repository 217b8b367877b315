import json
import sys

import pytest

from bus_middleware import connect
from bus_middleware.transport.server import free_port
from tests.support import Machine, tool_call, until
from tests.telemetry.collector import collector

WORKER = """
    import asyncio, os
    from opentelemetry import trace
    from bus_middleware import Plugin
    name = os.environ["OTEL_SERVICE_NAME"]
    plugin = Plugin(name)

    @plugin.on("before_tool_call", priority=int(os.environ["TIER"]), timeout_ms=2000, name=f"{name}_check")
    async def check(event, ctx):
        with trace.get_tracer("mine").start_as_current_span(f"{name} lookup"):
            await asyncio.sleep(60 if event.params.get(name) == "hang" else 0)
        return event.params.get(name)
"""
HOST = """
    import asyncio, os, nats
    from opentelemetry import propagate, trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider, export
    from bus_middleware import connect
    from bus_middleware.protocol.codec import pack
    provider = TracerProvider()
    provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)

    async def main():
        event = {"toolName": "write", "params": {"text": "private words"}}
        with trace.get_tracer("host").start_as_current_span("turn"):
            async with connect() as bus:
                await bus.emit("before_tool_call", event)
            ctx = {}
            propagate.inject(ctx)
            client = await nats.connect(os.environ["BUSMW_URL"])
            await client.request("busmw.hook.before_tool_call", pack({"event": event, "ctx": ctx}), 10)
        assert trace.get_tracer_provider() is provider

    asyncio.run(main())
"""
UNUSUAL = """
    import asyncio
    from bus_middleware import Plugin
    plugin = Plugin("unusual")

    @plugin.on("before_tool_call")
    async def check(event, ctx):
        assert "fail" not in event.params
        await asyncio.sleep(event.params.get("sleep", 0))
        return {"block": True} if "block" in event.params else None
"""
IN_MEMORY = """
    import asyncio, json
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider, export
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from bus_middleware import Plugin
    from bus_middleware.testing import local_bus
    provider, exporter, plugin = TracerProvider(), InMemorySpanExporter(), Plugin("mine")
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)

    @plugin.on("before_tool_call")
    def check(event, ctx):
        trace.get_tracer("mine").start_span("own").end()

    async def main():
        async with local_bus(plugin) as bus:
            await bus.emit("before_tool_call", {"toolName": "write"})
            spans = {span.context.span_id: span for span in exporter.get_finished_spans()}
        print(json.dumps({span.name: span.parent and spans[span.parent.span_id].name for span in spans.values()}))

    asyncio.run(main())
"""
FAULTY = """
    import asyncio, json, sys
    from opentelemetry import trace
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, sampling
    from bus_middleware import Plugin
    from bus_middleware.testing import local_bus
    fault, ended, plugin = sys.argv[1], [], Plugin("mine")

    class Sampler(sampling.StaticSampler):
        def should_sample(self, *arguments, **options):
            assert fault != "sampler"
            return super().should_sample(*arguments, **options)

    class Processor(SpanProcessor):
        def on_start(self, span, parent_context=None):
            assert fault != "start"

        def on_end(self, span):
            assert fault != "end"
            ended.append(span.name)

    decision = sampling.Decision.RECORD_ONLY if fault == "unsampled" else sampling.Decision.RECORD_AND_SAMPLE
    provider = TracerProvider(Sampler(decision))
    provider.add_span_processor(Processor())
    trace.set_tracer_provider(provider)

    @plugin.on("before_tool_call")
    async def check(event, ctx):
        return {"block": True} if event.tool_name == "rm" else None

    async def main():
        async with local_bus(plugin) as bus:
            verdicts = [await bus.emit("before_tool_call", {"toolName": tool}) for tool in ("ls", "rm")]
        print("\\n" + json.dumps([[verdict.outcome for verdict in verdicts], ended]))

    asyncio.run(main())
"""
AWS_KEY = "AKIA" + "Q7RZ2WXJ4KLM6NPV"


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    with collector() as otlp, Machine(tmp_path_factory.mktemp("traces")) as machine:
        machine.env |= otlp.env
        machine.nats()
        machine.serve(env={"OTEL_SERVICE_NAME": "service"})
        worker = machine.write("worker.py", WORKER)
        machine.worker(worker, {"OTEL_SERVICE_NAME": "one", "TIER": "9"})
        machine.worker(worker, {"OTEL_SERVICE_NAME": "two", "TIER": "0"})
        yield machine, otlp.spans


def trace_of(traced, number, **params):
    """Decides a call under OpenClaw's form of trace context, and returns the coordinator's spans."""
    machine, spans = traced
    trace_id = f"{number:032x}"
    ctx = {"trace": {"traceId": trace_id, "spanId": "00f067aa0ba902b7", "traceFlags": "01"}}
    machine.run("check", input=json.dumps({"hook": "before_tool_call", "event": tool_call(**params), "ctx": ctx}))
    root = until(lambda: [span for span in spans if span.trace == trace_id and span.name.startswith("hook")])[0]
    assert root.parent == "00f067aa0ba902b7"
    until(lambda: any(span.parent == root.id for span in spans), "the spans that the service exports")
    return root, [span for span in spans if span.trace == trace_id]


def test_a_host_a_service_and_two_workers_make_one_connected_trace(traced):
    machine, spans = traced
    host = machine.spawn(sys.executable, machine.write("host.py", HOST), env={"OTEL_SERVICE_NAME": "host"})
    assert host.popen.wait() == 0, host.output
    turn = until(lambda: [span for span in spans if span.name == "turn"])[0]
    until(lambda: sum(span.trace == turn.trace for span in spans) >= 19, "both decisions' spans")
    by_id = {span.id: span for span in spans if span.trace == turn.trace}

    def lineage(span):
        return [*(lineage(by_id[span.parent]) if span.parent else []), f"{span.service}: {span.name}"]

    lineages = [lineage(span) for span in by_id.values()]
    for coordinator in ("host", "service"):
        for worker, tier in (("one", 9), ("two", 0)):
            assert [
                "host: turn",
                f"{coordinator}: hook before_tool_call",
                f"{coordinator}: tier {tier}",
                f"{coordinator}: send busmw.call.before_tool_call.{tier}.{worker}",
                f"{worker}: process {worker}_check",
                f"{worker}: {worker} lookup",
            ] in lineages
    assert not any("private words" in span.text for span in spans)


def test_a_refusal_is_an_outcome_and_a_timeout_is_an_error(traced):
    refused, _ = trace_of(traced, 1, one={"block": True, "blockReason": "private words"})
    assert (refused.attributes["busmw.outcome"], refused.failed) == ("block", False)
    assert refused.attributes["gen_ai.tool.name"] == "write" and "private words" not in refused.text
    late, spans = trace_of(traced, 2, one="hang")
    assert late.failed and late.attributes["error.type"] == "timeout"
    assert any("timeout" in span.events for span in spans)


def test_a_recheck_is_marked(traced):
    _, spans = trace_of(traced, 3, two={"params": {"added": 1}})
    assert [span.attributes["busmw.recheck"] for span in spans if span.name.startswith("tier")] == [False, False, True]


def test_a_dead_collector_costs_no_verdict(traced):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}", "OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
    done = traced[0].run("check", input=json.dumps({"hook": "before_tool_call", "event": tool_call()}), env=env)
    assert done.returncode == 0 and "Traceback" not in done.stderr


async def decided(machine, monkeypatch, ctx=None, **params):
    """Through `connect()` in this process, which has no tracer. Returns the event's record."""
    machine.use(monkeypatch)
    async with connect() as bus:
        verdict = await bus.emit("before_tool_call", tool_call(**params), ctx)
    return machine.json("log", verdict.id)[0]


def named(spans, record, *names):
    def found():
        by_name = {span.name: span for span in spans if span.trace == record["traceId"]}
        return by_name.keys() >= {*names} and [by_name[name] for name in names]

    return until(found, names)


async def test_a_host_with_no_tracer_is_traced_and_a_handlers_span_lies_around_its_own(traced, monkeypatch):
    machine, spans = traced
    record = await decided(machine, monkeypatch, {"agentId": "ann", "sessionId": f"s {AWS_KEY}"})
    hook, handler, own = named(spans, record, "hook before_tool_call", "process one_check", "one lookup")
    assert (hook.parent, hook.attributes["gen_ai.agent.id"]) == ("", "ann")
    assert hook.attributes["gen_ai.conversation.id"] == "s [REDACTED]"
    assert own.parent == handler.id
    assert hook.start < handler.start < own.start < own.end < hook.end


async def test_the_spans_of_a_handler_that_timed_out_keep_their_parent(traced, monkeypatch):
    machine, spans = traced
    handler, own = named(spans, await decided(machine, monkeypatch, one="hang"), "process one_check", "one lookup")
    assert (own.parent, handler.attributes["error.type"]) == (handler.id, "timeout")


async def test_a_slow_refused_or_failed_event_is_traced_whatever_the_rate(machine, monkeypatch):
    with collector() as otlp:
        machine.env |= otlp.env | {
            "OTEL_TRACES_SAMPLER": "traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": "0",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_EXPORTER_OTLP_HEADERS": "x-team=risk%20desk",
            "BUSMW_TRACE_SLOW_MS": "3000",
        }
        machine.up()
        machine.worker(machine.write("worker.py", UNUSUAL))
        assert "traceId" not in await decided(machine, monkeypatch)
        for params, outcome in (({"block": True}, "block"), ({"fail": True}, "block"), ({"sleep": 3}, "allow")):
            record = await decided(machine, monkeypatch, **params)
            hook, _ = named(otlp.spans, record, "hook before_tool_call", "process check")
            assert (hook.attributes["busmw.outcome"], hook.failed) == (outcome, "fail" in params)
        assert len({span.trace for span in otlp.spans}) == 3
        assert {headers["x-team"] for path, headers in otlp.requests if path == "/v1/traces"} == {"risk desk"}


def test_with_no_service_that_exports_the_hosts_tracer_has_every_span_when_emit_returns(machine):
    host = machine.spawn(sys.executable, machine.write("host.py", IN_MEMORY))
    assert host.popen.wait() == 0, host.output
    parents = json.loads(host.output)
    send = "send busmw.call.before_tool_call.0.mine"
    assert parents == {
        "own": "process check",
        "process check": send,
        send: "tier 0",
        "tier 0": "hook before_tool_call",
        "hook before_tool_call": None,
    }


@pytest.mark.parametrize("fault", ["sampler", "start", "end", "unsampled"])
def test_a_provider_that_throws_or_only_records_changes_no_verdict_and_leaves_no_stray_span(machine, fault):
    host = machine.spawn(sys.executable, machine.write("host.py", FAULTY), fault)
    assert host.popen.wait() == 0, host.output
    outcomes, ended = json.loads(host.output.splitlines()[-1])
    assert outcomes == ["allow", "block"]
    assert fault == "start" or not ended  # some releases of the SDK go on after a processor has thrown


async def test_a_secret_that_only_the_service_knows_is_in_no_span(machine, monkeypatch):
    secret = "known-to-the-service-alone"
    with collector() as otlp:
        machine.up("validators: {keys: {use: secrets, with: {env: [PASSWORD]}}}", otlp.env | {"PASSWORD": secret})
        parent = {"traceparent": f"00-{1:032x}-{1:016x}-01", "tracestate": f"a={secret}"}
        record = await decided(machine, monkeypatch, parent | {"sessionId": secret, "agentId": "x" * 240 + secret})
        [hook] = named(otlp.spans, record, "hook before_tool_call")
    assert hook.attributes["gen_ai.conversation.id"] == "[REDACTED]"
    assert not any(secret[:12] in span.text for span in otlp.spans)


@pytest.mark.parametrize(
    "setting",
    [
        {"NO_PROXY": "127.0.0.1,fd00::/8", "OTEL_EXPORTER_OTLP_HEADERS": "x-place=caf%C3%A9"},
        {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "1%"},
        {"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "4"},
    ],
)
async def test_the_variables_mean_what_they_do_to_the_sdk(machine, monkeypatch, setting):
    with collector() as otlp:
        machine.up("validators: {keys: {use: secrets}}", otlp.env | setting)
        [hook] = named(otlp.spans, await decided(machine, monkeypatch), "hook before_tool_call")
    assert hook.attributes["busmw.outcome"] == "allow"[: int(setting.get("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", 99))]


async def test_an_exporter_that_cannot_work_costs_no_verdict(machine, monkeypatch):
    broken = {"OTEL_EXPORTER_OTLP_TIMEOUT": "10s", "OTEL_EXPORTER_OTLP_CERTIFICATE": str(machine.folder / "none.pem")}
    with collector() as otlp:
        machine.up("validators: {keys: {use: secrets}}", otlp.env | broken)
        assert (await decided(machine, monkeypatch))["outcome"] == "allow"
