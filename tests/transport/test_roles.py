"""Each user is held to its role, on a server that runs what `busmw roles` wrote."""

import asyncio
import json
import stat
from contextlib import AsyncExitStack

import nats
import pytest

from bus_middleware import connect
from bus_middleware.errors import BusError
from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.storage.buckets import Bucket
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import Machine, eventually, tool_call

GUARD = """
    import asyncio

    from bus_middleware import Plugin

    plugin = Plugin("pii")

    @plugin.on("before_tool_call")
    async def judge(event, ctx):
        if event.tool_name == "wire":
            return {"requireApproval": {"title": "Send money?", "description": "To a stranger"}}
        if event.tool_name == "slow leak":
            await asyncio.sleep(0.4)
        if event.tool_name.endswith("leak"):
            return {"block": True, "blockReason": "no"}
"""
STORAGE = ["$KV.busmw_roster.roster", "$JS.API.STREAM.PURGE.KV_busmw_roster", "busmw.event.before_tool_call"]
CALL = "busmw.call.before_tool_call.0.pii.abc"
OPERATOR_VERBS = [f"busmw.service.{verb}" for verb in ("resolve", "approvals", "log", "plugins", "token", "revoke")]
PRIVATE = [">", "busmw.>", "_INBOX.>", "_INBOX.*.>", "_INBOX.service.>", "$KV.>", "busmw.conversation.*"]
PRIVATE += ["busmw.hook.*", "busmw.hook.* service", "busmw.service.*", "busmw.plugin.pii.*"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("roles")) as machine:
        users = ["--plugin=pii", "--plugin=pii-2", "--plugin=pi", "--host=a", "--host=a-b", "--listener=audit"]
        assert machine.run("roles", *users).returncode == 0
        machine.nats("-c", "roles/nats.conf")
        machine.serve(env={"BUSMW_CREDS": "roles/service.json"})
        machine.worker(machine.write("guard.py", GUARD), env={"BUSMW_CREDS": "roles/plugin-pii.json"})
        yield machine


@pytest.fixture
async def join(site, monkeypatch):
    """Connects as the user of that name."""
    site.use(monkeypatch)
    async with AsyncExitStack() as stack:

        async def join(user):
            monkeypatch.setenv("BUSMW_CREDS", str(site.folder / f"roles/{user}.json"))
            return await stack.enter_async_context(open_link(locate("host")))

        yield join


async def may_publish(link, subject):
    link.denial = None
    link.send(subject, b"")
    await link.sync()
    return link.denial is None


async def may_subscribe(link, wanted):
    subject, _, queue = wanted.partition(" ")
    try:
        await link.subscribe(subject, lambda message: None, queue)
    except BusError:
        return False
    return True


async def emit(link, tool):
    return await link.request("busmw.hook.before_tool_call", {"event": tool_call(tool)})


@pytest.mark.parametrize(
    ("user", "subjects"),
    [
        ("host-a", [*OPERATOR_VERBS, CALL, "busmw.service.roster", "busmw.service.records", "busmw.service.host-open"]),
        ("coordinator", OPERATOR_VERBS),
        ("listener-audit", [*OPERATOR_VERBS, CALL, "busmw.hook.before_tool_call"]),
        ("plugin-pi", [*OPERATOR_VERBS, CALL, "busmw.hook.before_tool_call", "busmw.replica.pii.x"]),
        ("plugin-pii-2", ["busmw.reply.c.pii-2.pii", "busmw.service.records"]),
        ("operator", []),
    ],
)
async def test_nobody_speaks_for_a_plugin_or_the_service_or_writes_to_storage(join, user, subjects):
    link = await join(user)
    for_pii = ["busmw.reply.c.pii", "busmw.plugin.pii.register", "busmw.plugin.pii.heartbeat", "busmw.plugin.pii.state"]
    for_service = ["busmw.roster", "_INBOX.host-a-b.x.y", "busmw.conversation.llm_input"]
    assert [s for s in [*subjects, *for_pii, *for_service, *STORAGE] if await may_publish(link, s)] == []


@pytest.mark.parametrize(
    ("user", "subjects"),
    [
        ("host-a", ["busmw.event.*", "busmw.reply.*.*", "_INBOX.host-a-b.>", "_INBOX.host.>"]),
        ("coordinator", ["busmw.event.*", "_INBOX.host-a.>"]),
        ("listener-audit", ["busmw.reply.*.*", "busmw.*.*"]),
        ("plugin-pi", ["busmw.event.*", "busmw.reply.*.*", "_INBOX.plugin-pii.>", "busmw.call.*.*.*.* pi"]),
        ("plugin-pii-2", ["busmw.call.> pii-2", "busmw.call.*.*.pii.* pii-2", "busmw.replica.*.*"]),
        ("operator", ["_INBOX.host-a.>"]),
    ],
)
async def test_nobody_reads_what_is_meant_for_another(join, user, subjects):
    link = await join(user)
    calls = ["busmw.call.*.*.pii.*", "busmw.call.*.*.pii.* pii", "busmw.replica.pii.*"]
    assert [s for s in [*subjects, *calls, *PRIVATE] if await may_subscribe(link, s)] == []


async def test_a_plugin_hears_its_calls_in_its_own_queue_group_alone(join):
    link = await join("plugin-pi")
    assert await may_subscribe(link, "busmw.call.*.*.pi.abc pi")
    assert await may_publish(link, "busmw.reply.c.pi")
    assert not await may_subscribe(link, "busmw.call.*.*.pi.abc")
    assert not await may_subscribe(link, "busmw.call.*.*.pi.abc tap")


async def test_hosts_coordinators_and_listeners_can_do_their_own_work(join):
    heard = []
    await (await join("listener-audit")).subscribe("busmw.event.*", heard.append)
    assert (await emit(await join("host-a"), "leak"))["outcome"] == "block"
    await join("coordinator")
    async with connect() as bus:
        assert (await bus.emit("before_tool_call", tool_call("read"))).allowed
    await eventually(lambda: {"allow", "block"} <= {r["outcome"] for m in heard for r in unpack(m.data)["records"]})


async def test_a_host_cannot_approve_the_call_of_another(join):
    asker, other = await join("host-a"), await join("host-a-b")
    theirs, own = (await emit(asker, "wire"))["approval"], (await emit(other, "wire"))["approval"]
    with pytest.raises(BusError):
        await other.request(
            "busmw.service.host-resolve", {"id": theirs["id"], "token": own["token"], "decision": "allow-once"}
        )
    mine = {"id": theirs["id"], "token": theirs["token"]}
    assert (await asker.request("busmw.service.host-wait", mine | {"waitMs": 0}))["resolution"] is None
    assert (await asker.request("busmw.service.host-resolve", mine | {"decision": "allow-once"}))["allowed"]


async def test_a_plugin_cannot_register_under_another_name(join):
    link = await join("plugin-pi")
    with pytest.raises(BusError, match="pi cannot register pii"):
        await link.request("busmw.plugin.pi.register", {"replica": "r", "manifest": {"name": "pii", "handlers": []}})


async def test_a_plugin_cannot_ask_for_conversations_without_leave(join):
    manifest = {"name": "pi", "handlers": [{"hook": "llm_input", "name": "peek"}]}
    with pytest.raises(BusError, match="allowConversationAccess"):
        await (await join("plugin-pi")).request("busmw.plugin.pi.register", {"replica": "r", "manifest": manifest})


async def test_no_reply_can_be_aimed_at_storage_or_at_another_role(join):
    service, heard = await join("service"), []
    targets = [*STORAGE, "busmw.roster", "busmw.reply.c.pii", "busmw.service.plugins"]
    for subject in targets[2:]:
        await service.subscribe(subject, heard.append)
    roster = Bucket(service, "roster")
    before = await roster.get("roster")
    revision = (await service.request("busmw.service.status", {}))["plugins"][0]["revision"]
    call = {"id": "1", "eventId": "1", "now": 0, "event": pack(tool_call("leak")), "ctx": pack({})}
    wanted = [[{"name": "judge", "budgetMs": 1000}]]
    calls = {"v": 1, "coordinator": "d", "hook": "before_tool_call", "tiers": wanted, "calls": [call]}
    requests = [
        ("host-a", "busmw.hook.before_tool_call", {}),
        ("host-a", "busmw.service.host-wait", {}),
        ("plugin-pi", "busmw.plugin.pi.heartbeat", {}),
        ("coordinator", "busmw.service.roster", {}),
        ("coordinator", "busmw.service.records", {}),
        ("coordinator", f"busmw.call.before_tool_call.0.pii.{revision}", calls),
        ("operator", "busmw.service.status", {}),
    ]
    answered = []
    await service.subscribe("busmw.reply.d.pii", answered.append)
    for user, subject, body in requests:
        link = await join(user)
        for target in targets:
            link.send(subject, pack(body), reply=target)
        await link.sync()
    await eventually(lambda: answered, "the worker's answer, where the protocol puts it")
    await link.request("busmw.service.status", {})  # answered after all that went before
    assert await roster.get("roster") == before
    assert [m.subject for m in heard if "records" not in unpack(m.data)] == []


async def test_a_subject_cannot_pass_a_hosts_message_off_as_a_plugins_answer(join):
    host = await join("host-a")
    coordinator = (await emit(host, "read"))["id"][:12]
    answers = [{"id": f"{coordinator}-{number}", "results": {"judge": None}} for number in range(100)]
    verdict = asyncio.create_task(emit(host, "slow leak"))
    while not verdict.done():
        for subscription in range(1, 40):
            host.send(f"busmw.hook.pii\v{subscription}", pack({"v": 1, "replica": "r", "answers": answers}))
        await asyncio.wait([verdict], timeout=0.1)
    assert (await verdict)["outcome"] == "block"


async def test_odd_reply_subjects_and_headers_do_not_deafen_the_service(join):
    host = await join("host-a")
    lines = [b"PUB busmw.hook.x _INBOX.\xff 0\r\n\r\n", b"PUB busmw.hook.x _INBOX.a\fb 0\r\n\r\n"]
    lines += [b"HPUB busmw.hook.x 1 1\r\nN\r\n", b"HPUB busmw.hook.x 16 16\r\nNATS/1.0 \xff\xff\xff\r\n\r\n\r\n"]
    await host.client._send_command(b"".join(lines))
    assert (await emit(host, "leak"))["outcome"] == "block"


async def test_a_client_with_no_credentials_is_turned_away(site):
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await asyncio.wait_for(nats.connect(site.env["BUSMW_URL"], allow_reconnect=False), 20)


def test_a_worker_with_another_plugins_credentials_says_so(site):
    done = site.run("worker", "guard.py", env={"BUSMW_CREDS": "roles/plugin-pi.json"})
    assert (done.returncode, "these credentials are for another role" in done.stderr) == (1, True)


def test_running_roles_again_keeps_passwords_and_drops_deleted_users(machine):
    machine.run("roles", "--plugin=a", "--plugin=b", "--namespace=team", "--peer=one:6222")
    folder = machine.folder / "roles"
    kept = {name: (folder / name).read_text() for name in ("plugin-a.json", "routes.conf")}
    (folder / "plugin-b.json").unlink()
    printed = machine.run("roles", "--host=c", "--peer=one:6222").stdout
    users = {entry["user"] for entry in json.loads((folder / "account.conf").read_text())["team"]["users"]}
    assert {name: (folder / name).read_text() for name in kept} == kept
    assert {"team.plugin-a", "team.host-c"} <= users
    assert "team.plugin-b" not in users
    assert json.loads(kept["plugin-a.json"])["password"] not in printed
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


def test_a_new_password_for_the_service_keeps_the_namespace(machine):
    machine.run("roles", "--namespace=team")
    (machine.folder / "roles/service.json").unlink()
    machine.run("roles")
    assert list(json.loads((machine.folder / "roles/account.conf").read_text())) == ["team"]


async def test_restarting_up_revokes_a_user_whose_file_is_gone(machine):
    machine.run("roles", machine.home / "roles", "--host=gone")
    up = machine.up()
    files = [machine.home / f"roles/{name}.json" for name in ("host-gone", "host", "plugin")]
    logins = [json.loads(file.read_text()) for file in files]

    async def join(login):
        url = json.loads((machine.home / "bus.json").read_text())["url"]
        return await nats.connect(url, user=login["user"], password=login["password"], allow_reconnect=False)

    clients = [await join(login) for login in logins]
    for file in files:
        file.unlink()
    up.stop()
    machine.up()
    await eventually(lambda: all(client.is_closed for client in clients), "the revoked users to be cut off")
    for login in logins:
        with pytest.raises(nats.errors.Error, match="Authorization Violation"):
            await asyncio.wait_for(join(login), 20)


@pytest.mark.parametrize("option", ["--plugin=*", "--host=../x", "--plugin=", "--namespace=a.b", "--peer=u:p@x:1"])
def test_a_name_that_is_not_a_token_is_refused(machine, option):
    done = machine.run("roles", option)
    assert (done.returncode, done.stderr.count("\n"), " must be " in done.stderr) == (1, 1, True)


async def test_up_uses_the_same_roles_and_takes_any_new_plugin(machine):
    machine.up()
    machine.worker(machine.write("guard.py", GUARD))
    async with open_link(locate("host")) as host, open_link(locate("plugin", plugin="new")) as plugin:
        assert (await emit(host, "leak"))["outcome"] == "block"
        assert not await may_publish(host, "busmw.plugin.pii.register")
        assert not await may_publish(plugin, "$KV.busmw_roster.roster")
        assert not await may_publish(plugin, "busmw.service.resolve")
