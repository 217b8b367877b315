import asyncio
import json
import signal

import pytest

from bus_middleware import connect
from bus_middleware.conformance.required import VALUES
from tests.runtime.home_cases import home_cases
from tests.support import eventually, tool_call, until
from tests.telemetry.collector import collector
from tests.transport.test_address import certify

pytestmark = pytest.mark.slow

LANGUAGES = ["python", "node", "go"]
HOOK = "before_tool_call"


def relay(probe):
    for worker in [probe(language, language, language, -tier) for tier, language in enumerate(LANGUAGES)]:
        worker.ready()


def check(machine, ctx=None, **params):
    return machine.json("check", input=json.dumps({"hook": HOOK, "event": tool_call(**params), "ctx": ctx or {}}))[0]


def test_one_event_passes_through_three_languages_in_one_trace(machine, probe):
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    with collector() as otlp:
        machine.env |= otlp.env
        machine.up()
        relay(probe)
        verdict = check(machine, {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}, trail=[])
        assert verdict["result"]["params"] == {"trail": LANGUAGES} | dict.fromkeys(LANGUAGES, trace_id)

        wanted = {f"hook {HOOK}", *(f"process {language}" for language in LANGUAGES)}
        until(lambda: wanted <= {span.name for span in otlp.spans if span.trace == trace_id}, "every handler's span")


async def test_a_rewrite_of_one_field_leaves_every_other_value_as_it_was(machine, probe):
    machine.up()
    relay(probe)
    params = VALUES | {"__proto__": {"refuse": "node"}, "null": None}
    async with connect() as bus:
        verdict = await bus.emit(HOOK, tool_call(trail=[], surrogate="a\ud83d", **params))
        too_deep = await bus.emit(HOOK, tool_call(**{key: [value] for key, value in VALUES.items()}))
    final = verdict.result["params"]
    assert final["trail"] == LANGUAGES
    assert {key: final[key] for key in params} == params
    assert final["surrogate"] == "a\ufffd"
    assert "refuse" not in final
    assert too_deep.outcome == "block"
    assert "64 levels" in too_deep.reason


@pytest.mark.parametrize("language", LANGUAGES)
async def test_half_a_character_state_and_injections_work_alike(machine, probe, language):
    machine.up()
    for worker in [probe(language), probe(language)]:
        worker.ready()
    ctx = {"sessionKey": "one"}
    async with connect() as bus:
        assert (await bus.emit(HOOK, tool_call(cut=True))).result == {"params": {"cut": "a\ufffd"}}

        counted = await asyncio.gather(*(bus.emit(HOOK, tool_call(count=True), ctx) for _ in range(40)))
        assert sorted(int(verdict.reason) for verdict in counted) == list(range(1, 41))
        assert "the host must send ctx.sessionKey" in (await bus.emit(HOOK, tool_call(count=True))).reason

        assert await bus.emit(HOOK, tool_call(inject="mind the date"), ctx)
        assert "mind the date" in str((await bus.emit("agent_turn_prepare", {"prompt": "hi"}, ctx)).result)


@pytest.mark.parametrize(("old", "new"), [("python", "node"), ("node", "go"), ("go", "python")])
async def test_a_rolling_upgrade_refuses_no_good_call_and_skips_no_handler(machine, probe, old, new):
    machine.up()
    olds = [probe(old, handlers="old kept").ready() for _ in range(2)]
    asked = []

    async def traffic(bus):
        while True:
            good = await bus.emit(HOOK, tool_call())
            assert good.allowed, good.reason
            asked.append(" ".join(step.handler for step in good.steps))
            assert (await bus.emit(HOOK, tool_call(refuse="kept"))).reason == "refused by kept"
            await asyncio.sleep(0.001)

    async def step(action, handlers):
        """Acts under traffic; all events that start afterwards go to `handlers`."""
        worker = await asyncio.to_thread(action)
        since = len(asked) + 8
        await eventually(lambda: len(asked) > since + 100)
        assert set(asked[since:]) == {handlers}
        return worker

    def start_new():
        return probe(new, handlers="kept new newer").ready()

    async with connect() as bus, asyncio.TaskGroup() as group:
        lanes = [group.create_task(traffic(bus)) for _ in range(8)]
        await step(lambda: None, "old kept")
        rolled_back = await step(start_new, "kept new newer")
        await step(rolled_back.stop, "old kept")
        for replica in olds:
            await step(start_new, "kept new newer")
            assert await step(replica.stop, "kept new newer") == 0
        for lane in lanes:
            lane.cancel()
    assert set(asked) == {"old kept", "kept new newer"}


@pytest.mark.parametrize("language", ["node", "go"])
def test_a_worker_outlives_a_restart_of_the_bus(machine, probe, language):
    up = machine.up()
    probe(language).ready()
    up.stop()
    machine.up()
    until(lambda: check(machine, refuse="check")["reason"] == "refused by check", "the worker to reconnect")


@pytest.mark.parametrize("language", ["node", "go"])
def test_a_worker_joins_by_url_and_namespace_and_waits_for_a_service(machine, probe, language):
    machine.env["BUSMW_NAMESPACE"] = "other"
    machine.nats("--user", "me", "--pass", "p@ss:word")
    machine.env["BUSMW_URL"] = machine.env["BUSMW_URL"].replace("//", "//me:p%40ss%3Aword@")
    worker = probe(language)
    machine.serve()
    worker.ready()
    assert check(machine, refuse="check")["reason"] == "refused by check"


@pytest.mark.parametrize("language", ["node", "go"])
def test_a_worker_that_cannot_start_says_why_in_one_line(machine, probe, language):
    def complaint(**options):
        worker = probe(language, **options)
        assert worker.popen.wait(30) == 1
        return worker.output.splitlines()[-1]

    assert "busmw up" in complaint()
    machine.up()
    url = json.loads((machine.home / "bus.json").read_text())["url"]
    assert "1 to 64 letters" in complaint(plugin="a.b")
    assert "must be 1 or more" in complaint(concurrency=0)
    assert "two handlers" in complaint(handlers="same same")
    assert "another role" in complaint(BUSMW_CREDS=str(machine.home / "roles/plugin-policy.json"))
    assert "BUSMW_CREDS must name" in complaint(BUSMW_CREDS="nothing-here")
    refused = complaint(BUSMW_URL=url.replace("//", "//me:hidden@"))
    assert "cannot reach NATS" in refused
    assert "hidden" not in refused
    probe(language, plugin="policy", BUSMW_URL=url, BUSMW_CREDS=str(machine.home / "roles")).ready()


@pytest.mark.parametrize("language", ["node", "go"])
def test_a_worker_uses_tls_and_never_gives_it_up(machine, probe, language):
    ca, stranger = (certify(machine.folder, name, "-addext", "keyUsage=keyCertSign") for name in ("ca", "stranger"))
    leaf = certify(machine.folder, "leaf", "-CA", ca, "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    machine.nats("--tlsverify", "--tlscert", leaf, "--tlskey", "leaf.key", "--tlscacert", ca)
    machine.env |= {"BUSMW_TLS_CA": ca, "BUSMW_TLS_CERT": leaf, "BUSMW_TLS_KEY": "leaf.key"}
    machine.serve()
    probe(language).ready()
    assert probe(language, BUSMW_TLS_CA=stranger).popen.wait(30) == 1
    machine.nats("-sd", machine.folder / "plain")
    assert probe(language).popen.wait(30) == 1


@pytest.mark.parametrize("language", ["node", "go"])
async def test_a_large_event_a_burst_and_a_frozen_replica_refuse_no_good_call(machine, probe, language):
    machine.up()
    frozen, _ = probe(language).ready(), probe(language).ready()
    async with connect() as bus:
        large = await bus.emit(HOOK, tool_call(trail=[], text="é" * 15_000_000))
        assert len(large.result["params"]["text"]) == 15_000_000
        frozen.signal(signal.SIGSTOP)
        verdicts = await asyncio.gather(*(bus.emit(HOOK, tool_call()) for _ in range(5000)))
    assert {(verdict.outcome, len(verdict.steps)) for verdict in verdicts} == {("allow", 1)}


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_secret_in_an_error_reaches_neither_the_verdict_nor_the_workers_output(machine, probe, language):
    machine.up()
    worker = probe(language).ready()
    secret = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    for padding in (0, 470):
        reason = check(machine, fail=f"not found {'x' * padding} ghp_{secret}")["reason"]
        assert "not found" in reason
        assert secret[:8] not in reason
    assert worker.output.count(" failed") == 2
    assert secret[:8] not in worker.output


@pytest.mark.parametrize("language", ["node", "go"])
def test_a_worker_finds_the_same_home_as_the_bus(probe, language, tmp_path):
    for variables, home in home_cases(tmp_path):
        worker = probe(language, **variables)
        assert worker.popen.wait(30) == 1
        assert f"running on {home}:" in worker.output
