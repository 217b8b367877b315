"""The log of a running bus, through `busmw log` and `busmw replay`."""

import asyncio
import json
import sys
from datetime import UTC, datetime, timedelta

import nats
import pytest

from bus_middleware import connect
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.protocol.log import MAX_BATCH
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import Machine, eventually, tool_call

KEY = "ghp_" + "a1B2" * 9
NAMED = "correct horse battery"
POLICY = """
    validators:
      named: {use: secrets, tools: [post], with: {env: [LOG_TEST_SECRET]}}
      refuse: {use: rule, priority: 10, tools: [drop], with: {deny: "true", message: "never"}}
      ask: {use: approval, tools: [deploy]}
      trying: {use: rule, tools: [risky], onError: log, with: {deny: "event.params.n > 0", message: "too many"}}
    log: {maxAge: 2d, maxBytes: 200MB}
"""
OUTSIDE = """
    from bus_middleware import Plugin
    plugin = Plugin("outside")

    @plugin.on("before_tool_call", tools=["foreign"])
    async def refuse(event, ctx):
        return {"block": True, "blockReason": "not \\x1b[2J here"}
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("log")) as machine:
        up = machine.up(POLICY, env={"LOG_TEST_SECRET": NAMED})
        machine.worker(machine.write("outside.py", OUTSIDE))
        yield machine
        up.stop()


@pytest.fixture
def running(shared, monkeypatch):
    return shared.use(monkeypatch)


async def ask(verb, **body):
    async with open_link(locate("operator")) as link:
        return await link.request(link.subjects.service(verb), body)


async def ids(**query):
    return [record["id"] for record in (await ask("log", **query))["records"]]


async def test_a_record_is_the_verdict_with_its_event_and_revisions(running):
    async with connect() as bus:
        verdict = await bus.emit("before_tool_call", tool_call("drop", table="t"), {"agentId": "one"})
    [record] = running.json("log", verdict.id)
    assert {key: record[key] for key in verdict.to_json()} == verdict.to_json()
    assert (record["format"], record["event"], record["ctx"]) == (1, tool_call("drop", table="t"), {"agentId": "one"})
    assert record["revisions"] == {plugin["name"]: plugin["revision"] for plugin in (await ask("status"))["plugins"]}
    assert "tier 10\n  block       policy/refuse" in running.run("log", verdict.id).stdout


async def test_each_filter_narrows_the_log_and_order_holds_across_hooks(running):
    async with connect() as bus:
        ctx = {"agentId": "filtered", "sessionKey": "s1"}
        old = await bus.emit("before_tool_call", tool_call("a"), ctx, now=datetime.now(UTC) - timedelta(hours=2))
        after = await bus.emit("after_tool_call", tool_call("a"), ctx)
        refused = await bus.emit("before_tool_call", tool_call("drop"), ctx | {"sessionKey": "s2"})
    assert await ids(agent="filtered") == [old.id, after.id, refused.id]
    assert await ids(agent="filtered", limit=2) == [after.id, refused.id]
    assert await ids(agent="filtered", hook="after_tool_call") == [after.id]
    assert await ids(agent="filtered", tool="A") == [old.id, after.id]
    assert await ids(agent="filtered", session="s2") == await ids(agent="filtered", outcome="block") == [refused.id]
    assert await ids(agent="FILTERED") == await ids(agent="nobody") == []
    assert [r["id"] for r in running.json("log", "--agent", "filtered", "--since", "1h")] == [after.id, refused.id]


async def test_pages_in_either_direction_hold_every_record_once(running):
    start = (await ask("log"))["cursor"]
    async with connect() as bus:
        sent = [(await bus.emit("session_start", {}, {"agentId": "paged"})).id for _ in range(5500)]
    forward, page = [], {"cursor": start, "end": None}
    while page["cursor"] != page["end"]:
        page = await ask("log", after=page["cursor"], limit=777)
        forward += [record["id"] for record in page["records"]]
    assert forward == sent
    assert await ids(newerThan=start, limit=3) == sent[-3:]
    assert await ids(newerThan=page["cursor"]) == []
    assert [record["id"] for record in running.json("log", "--agent", "paged", "-n", 9999)] == sent


async def test_a_busy_host_that_alternates_hooks_sends_few_batches_and_replays_in_order(running):
    start, since = (await ask("log"))["cursor"], datetime.now(UTC)
    async with connect() as bus:
        for number in range(400):
            ctx = {"sessionKey": f"busy-{number}"}
            await bus.emit("before_tool_call", tool_call("ship"), ctx)
            await bus.emit("after_tool_call", tool_call("build"), ctx)
            await bus.emit("before_tool_call", tool_call("ship"), ctx)
    assert ((await ask("log"))["cursor"] - start) // MAX_BATCH < 400
    running.write("order.yaml", "validators: {order: {use: sequence, with: {first: build, then: ship}}}")
    changes = running.json("replay", "-c", "order.yaml", "--since", since.isoformat())
    assert [int(change["id"][12:], 16) for change in changes] == list(range(1, 1200, 3))


async def test_a_plain_subscriber_hears_events_and_nothing_secret_reaches_it_or_the_disk(running):
    address = locate("listener")
    client = await nats.connect(address.servers, **address.options)
    heard = await client.subscribe("busmw.event.>")
    await client.flush()
    await client.flush()
    async with connect() as bus:
        await bus.emit("before_tool_call", tool_call("note", text=f"{KEY} {NAMED}"))
        await bus.emit("llm_input", {"prompt": "a private prompt", "model": "m"})
    events = [unpack((await heard.next_msg(30)).data)["records"][0]["event"] for _ in range(2)]
    await client.close()
    assert events == [tool_call("note", text="[REDACTED] [REDACTED]"), {"model": "m"}]
    disk = b"".join(path.read_bytes() for path in running.home.rglob("*.blk"))
    assert b"[REDACTED]" in disk
    assert not [text for text in (KEY, NAMED, "a private prompt") if text.encode() in disk]


async def test_an_ask_shows_how_it_ended_and_never_its_token(running):
    async with connect() as bus:
        verdict = await bus.emit("before_tool_call", tool_call("deploy"), approval="ask")
        await bus.report_approval(verdict, "deny")
    [record] = (await ask("log", id=verdict.id))["records"]
    assert (record["outcome"], record["approval"]["resolution"]) == ("ask", "deny")
    assert verdict.approval["token"] not in json.dumps(record)


async def test_text_and_time_narrow_the_log_and_a_short_list_says_so(running):
    ctx, then = {"agentId": "searched"}, datetime(2026, 3, 1, tzinfo=UTC)
    async with connect() as bus:
        first, second, third = [
            (await bus.emit("before_tool_call", tool_call(**params), ctx, now=then + timedelta(days=day))).id
            for day, params in enumerate([{"to": "Straße ÄÖ"}, {"order": 471100}, {"deep": [{"a": "Drop Table"}]}])
        ]
    texts = {"STRASSE äö": [first], "471100": [second], "op tab": [third], "4711": [], "endMs": []}
    assert {text: await ids(agent="searched", text=text) for text in texts} == texts
    day_ms = [int((then + timedelta(days=day)).timestamp() * 1000) for day in range(3)]
    assert await ids(since=day_ms[1], until=day_ms[2]) == [second]
    assert await ids(after=0, since=day_ms[1], until=day_ms[2]) == [second]
    done = running.run("log", "--until", "2026-04-01", "--since", "2026-01-01", "--text", "SEARCHED", "-n", 2)
    assert [line.split()[2] for line in done.stdout.splitlines()] == [second, third]
    assert "newest 2. Older records match too" in done.stderr


async def test_refused_has_what_was_blocked_or_denied(running):
    async with connect() as bus:
        _, blocked, denied, approved = [
            await bus.emit("before_tool_call", tool_call(tool), {"agentId": "refused"}, approval="ask")
            for tool in ("read", "drop", "deploy", "deploy")
        ]
        await bus.report_approval(denied, "deny")
        await bus.report_approval(approved, "allow-once")
    assert await ids(agent="refused", refused=True) == [blocked.id, denied.id]


async def test_shadow_counts_every_match_by_rule_however_few_are_listed(running):
    async with connect() as bus:
        sent = [(await bus.emit("before_tool_call", tool_call("risky", n=n))).id for n in range(4)]
    assert (await ask("log", shadow=True))["byRule"] == {"policy/trying": 3}
    for narrower in ({}, {"tool": "risky"}):  # counted from headers, and from records
        page = await ask("log", shadow=True, count=True, **narrower)
        assert (page["records"], page["byRule"]) == ([], {"policy/trying": 3})
    listed, *_, counted = running.run("log", "--shadow", "-n", 1).stdout.splitlines()
    assert sent[-1] in listed
    assert "too many" in listed
    assert counted.split() == ["policy/trying", "3"]


async def test_a_session_reads_in_order_although_results_were_stored_before_their_calls(running):
    for number, hook in enumerate(["after_tool_call", "before_tool_call"]):
        heads = [[f"order{n:x}", 7, 0.0, "allow", None, {}, [], [], None] for n in range(15 - number, 19, 2)]
        entries = [pack([head, {}, {"sessionKey": "ordered"}]) for head in heads]
        await ask("records", recorder="o", number=number, ageMs=0, dropped=0, hook=hook, revisions={}, entries=entries)
    assert await ids(session="ordered") == [f"order{n:x}" for n in range(14, 19)]


async def test_text_from_events_cannot_drive_the_terminal(running):
    async with connect() as bus:
        verdict = await bus.emit(
            "before_tool_call", tool_call("foreign", a="\x9b1m\u202e"), {"agentId": "\x1b]0;x\x07"}
        )
    for arguments in (["-n", 1], [verdict.id], [verdict.id, "--json"]):
        output = running.run("log", *arguments).stdout
        assert verdict.id in output
        assert output.replace("\n", "").isprintable()


def test_follow_prints_what_a_short_script_records(running):
    script = """
        import asyncio, sys
        from bus_middleware import connect
        async def main():
            async with connect() as bus:
                await bus.emit("session_start", {"reason": sys.argv[1]}, {"agentId": "followed"})
        asyncio.run(main())
    """
    path = running.write("short.py", script)
    assert running.spawn(sys.executable, path, "first").popen.wait() == 0
    follower = running.start("log", "--follow", "--agent", "followed").ready("first")
    running.spawn(sys.executable, path, "second")
    follower.ready("second")
    assert (follower.stop(), len(follower.output.splitlines())) == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["abc"], "no record"), (["--since", "soon"], "neither a duration"), (["--hook", "llm_inptu"], "llm_input")],
)
def test_a_mistake_gets_one_line(running, arguments, words):
    done = running.run("log", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert words in done.stderr


async def test_a_batch_is_stored_once_even_when_the_server_has_forgotten_its_id(running):
    entries = [pack([["resent01", 1, 0.0, "allow", None, {}, [], [], None], {}, {}])]
    batch = {"recorder": "r", "number": 1, "dropped": 0, "hook": "session_start", "revisions": {}, "entries": entries}
    async with open_link(locate("service")) as link:
        js = link.client.jetstream()
        config = (await js.stream_info("busmw_log")).config
        await js.update_stream(config, duplicate_window=0.1)

        async def probe_is_forgotten():
            return not (await js.publish("busmw.event.probe", b"junk", headers={"Nats-Msg-Id": "probe"})).duplicate

        await ask("records", ageMs=0, **batch)
        assert await probe_is_forgotten()
        await eventually(probe_is_forgotten)
        await ask("records", ageMs=600_000, **batch)
        await js.update_stream(config)
    assert await ids(id="resent01") == ["resent01"]
    assert "resent01" in await ids(limit=5)  # past the junk


async def test_retention_follows_the_policy(running):
    assert (await ask("status"))["log"].items() >= {"maxBytes": 200_000_000, "maxAgeMs": 2 * 86_400_000}.items()
    running.write("busmw.yaml", POLICY.replace("2d", "3d"))

    async def changed():
        return (await ask("status"))["log"]["maxAgeMs"] == 3 * 86_400_000 and await ids(text="policy-changed")

    await eventually(changed)


async def test_replay_lists_what_would_change_and_what_it_cannot_judge(running):
    since, then = datetime.now(UTC), datetime(2031, 5, 1, tzinfo=UTC)
    async with connect() as bus:

        async def call(tool, now=None, **params):
            ctx = {"sessionKey": "replayed"}
            return (await bus.emit("before_tool_call", tool_call(tool, **params), ctx, approval="nobody", now=now)).id

        freed, _, masked, foreign = [
            *await asyncio.gather(call("drop"), call("deploy"), call("a", k=KEY), call("foreign"))
        ]
        await call("book", then, date=int(then.timestamp() * 1000))
        stale = await call("book", then, date=int(since.timestamp() * 1000))
        _, limited = await call("send", then), await call("send", then + timedelta(seconds=5))
        await call("send", then + timedelta(minutes=2))
        early = await call("ship")
        await bus.emit("after_tool_call", tool_call("build"), {"sessionKey": "replayed"})
        await call("ship")
    running.write("fine.py", "def validate(tool_name, params, context):\n    return {'valid': True}\n")
    running.write(
        "new.yaml",
        """
        validators:
          ask: {use: approval, tools: [deploy]}
          dates: {use: timestamp, tools: [book], with: {fields: [date], past: 30d, future: 30d}}
          rate: {use: limit, tools: [send], with: {calls: 1, per: 1m}}
          order: {use: sequence, with: {first: build, then: ship}}
          script: {use: ./fine.py, tools: [book]}
        """,
    )
    end = (await ask("log"))["cursor"]
    arguments = ["replay", "-c", "new.yaml", "--since", since.isoformat()]
    found = {line["id"]: line.get("outcome") or line["unjudged"] for line in running.json(*arguments)}
    assert found == {freed: "allow", masked: "masked", foreign: "plugin"} | dict.fromkeys(
        [stale, limited, early], "block"
    )
    text = running.run(*arguments).stdout
    assert "4 of 9 verdicts would change: 3 allow to block, 1 block to allow." in text
    assert masked in text
    assert "its own clock" in text
    since_then = (await ask("log", after=end))["records"]
    assert {record["event"].get("action") for record in since_then} <= {"approval-resolved"}  # an earlier test's call
    assert (await ask("approvals"))["approvals"] == []
