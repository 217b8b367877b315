"""Observers in processes of their own, on a bus with real services."""

import json
import shutil
from collections import Counter
from datetime import UTC, datetime

import pytest

from bus_middleware import connect
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import Machine, eventually, tool_call

PLUGIN = """
    import asyncio, json, os
    from bus_middleware import Plugin

    plugin = Plugin({name!r})

    def note(handler, event, ctx):
        line = {{"handler": handler, "id": ctx.event_id, "now": ctx.now.isoformat(), "event": event.wire()}}
        with open("{name}.jsonl", "a") as file:
            file.write(json.dumps(line) + "\\n")

    @plugin.on("after_tool_call", tools=[{name!r}])
    async def touchy(event, ctx):
        note("touchy", event, ctx)
        if event.params.get("do") == "raise":
            raise ValueError("poison")
        if event.params.get("do") == "exit":
            os._exit(1)
        while event.params.get("do") == "wait" and not os.path.exists("go"):
            await asyncio.sleep(0.02)

    @plugin.on("after_tool_call", tools=[{name!r}])
    async def calm(event, ctx):
        note("calm", event, ctx)

    @plugin.on("message_received")
    async def inbound(event, ctx):
        note("inbound", event, ctx)
"""


class Observer:
    def __init__(self, machine, name):
        self.machine, self.name = machine, name
        self.path = machine.write(f"{name}.py", PLUGIN.format(name=name))
        self.worker = self.start()

    def start(self):
        return self.machine.worker(self.path)

    async def emit(self, *params, now=None):
        async with connect() as bus:
            return [(await bus.emit("after_tool_call", tool_call(self.name, **p), now=now)).id for p in params]

    def seen(self, handler="calm"):
        path = self.machine.folder / f"{self.name}.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [line for line in map(json.loads, lines) if line["handler"] == handler]

    def ids(self, handler="calm"):
        return [line["id"] for line in self.seen(handler)]

    async def lag(self):
        return (await status())["observerLag"][self.name]

    async def is_down(self):
        return not any(plugin["replicas"] for plugin in (await status())["plugins"] if plugin["name"] == self.name)

    async def catch_up(self):
        async def done():
            return await self.lag() == 0

        await eventually(done, "no lag")


async def status():
    async with open_link(locate("operator")) as link:
        return await link.request(link.subjects.service("status"), {})


async def held(stream):
    """The names of its consumers, and the number of its messages."""
    async with open_link(locate("service")) as link:
        js = link.client.jetstream()
        return [info.name for info in await js.consumers_info(stream)], (await js.stream_info(stream)).state.messages


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("observers")) as machine:
        up = machine.up("plugins: {entries: {trusted: {hooks: {allowConversationAccess: true}}}}")
        yield machine
        up.stop()


@pytest.fixture
def running(shared, monkeypatch):
    return shared.use(monkeypatch)


async def test_each_event_reaches_one_replica_with_its_own_id_and_time(running):
    observer, then = Observer(running, "pair"), datetime(2030, 1, 1, tzinfo=UTC)
    assert "observer-pair-after_tool_call" in (await held("busmw_log"))[0]
    observer.start()
    sent = await observer.emit(*[{}] * 300, now=then)
    await observer.catch_up()
    assert sorted(observer.ids()) == sorted(sent)
    assert {line["now"] for line in observer.seen()} == {then.isoformat()}


async def test_events_wait_for_a_worker_that_was_killed(running):
    observer = Observer(running, "sleeper")
    observer.worker.kill()
    sent = await observer.emit(*[{}] * 40)
    assert await observer.lag() == 40
    observer.start()
    await observer.catch_up()
    assert sorted(observer.ids()) == sorted(sent)


async def test_a_disabled_plugin_is_not_called_and_catches_up_when_it_is_enabled(running):
    observer = Observer(running, "paused")
    assert running.run("plugins", "disable", "paused").returncode == 0
    sent = await observer.emit({}, {})
    assert (await observer.lag(), observer.ids()) == (2, [])
    assert running.run("plugins", "enable", "paused").returncode == 0
    await observer.catch_up()
    assert sorted(observer.ids()) == sorted(sent)


@pytest.mark.slow
async def test_a_stray_consumer_is_removed_and_a_users_own_is_left(running):
    async with open_link(locate("service")) as link:
        for name in ("observer-gone-session_end", "archive"):
            await link.client.jetstream().add_consumer("busmw_log", durable_name=name)

    async def swept():
        return "observer-gone-session_end" not in (await held("busmw_log"))[0]

    await eventually(swept)
    assert "archive" in (await held("busmw_log"))[0]


async def test_a_poison_event_is_given_up_and_repeats_nothing_else(running):
    observer = Observer(running, "poisoned")
    before, poison, after = await observer.emit({}, {"do": "raise"}, {})
    await observer.catch_up()
    assert sorted(observer.ids()) == sorted([before, poison, after])
    assert Counter(observer.ids("touchy")) == {before: 1, poison: 4, after: 1}

    async def reported():
        return any("poisoned failed on 1 observed" in problem for problem in (await status())["problems"])

    await eventually(reported)


@pytest.mark.slow
async def test_an_event_that_ends_its_worker_is_given_up_alone(running):
    observer = Observer(running, "fragile")
    before, poison, after = await observer.emit({}, {"do": "exit"}, {})

    async def given_up():
        if observer.worker.popen.poll() is not None and await observer.is_down():
            observer.worker = running.start("worker", observer.path)
        return await observer.lag() == 0

    await eventually(given_up)
    assert observer.ids("touchy").count(poison) == 4
    assert set(observer.ids()) >= {before, after}


async def test_conversation_is_kept_only_for_a_plugin_with_access_and_only_while_it_observes(running):
    async def say(content):
        async with connect() as bus:
            await bus.emit("message_received", {"content": content, "channel": "c"})

    trusted, other = Observer(running, "trusted"), Observer(running, "other")
    await say("hello")
    await eventually(lambda: trusted.seen("inbound") and other.seen("inbound"))
    assert trusted.seen("inbound")[0]["event"] == {"content": "hello", "channel": "c"}
    assert other.seen("inbound")[0]["event"] == {"channel": "c"}
    await trusted.catch_up()
    trusted.worker.stop()
    await say("while it is down")
    assert await trusted.lag() == 1
    assert (await held("busmw_conversation"))[1] == 1
    assert running.run("plugins", "remove", "trusted").returncode == 0
    await say("after it is gone")
    assert await held("busmw_conversation") == ([], 0)
    assert not [name for name in (await held("busmw_log"))[0] if "trusted" in name]


async def test_delivery_outlasts_the_death_of_the_service_and_the_loss_of_the_store(machine):
    server, service = machine.nats(), machine.serve()
    observer = Observer(machine, "patient")
    [slow] = await observer.emit({"do": "wait"})
    await eventually(observer.ids)
    service.kill()
    machine.write("go", "")
    machine.serve()
    await observer.catch_up()
    assert observer.ids() == [slow, slow]

    server.kill()
    shutil.rmtree(machine.folder / "store")
    machine.nats(port=machine.nats_port)
    [later] = await observer.emit({})
    await eventually(lambda: later in observer.ids())


async def test_a_handler_that_hangs_holds_up_no_other_of_its_plugin(running):
    observer = Observer(running, "hanging")
    sent = await observer.emit(*[{"do": "wait"}] * 40)
    await eventually(lambda: sorted(observer.ids()) == sorted(sent))
    assert len(observer.ids("touchy")) < len(sent)
    running.write("go", "")
    await observer.catch_up()
    (running.folder / "go").unlink()
