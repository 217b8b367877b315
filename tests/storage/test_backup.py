"""`busmw backup` and `busmw restore`."""

import asyncio
import random
import re
import stat
from functools import partial

import pytest

from bus_middleware import connect
from bus_middleware.errors import BusError
from bus_middleware.policy.trust import trust_files
from bus_middleware.service.app import serving
from bus_middleware.service.backup import back_up, restore_backup
from bus_middleware.storage.backup_file import HOME, STREAMS, BackupContents, reading_backup, writing_backup
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.snapshots import Snapshot, list_streams
from bus_middleware.storage.streams import Limits, Stream
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from chaos.cluster import NODES, Cluster
from tests.stateful import plugins
from tests.stateful.support import first_pending, note, operator_link, pay
from tests.support import Machine, eventually, tool_call, until

POLICY = """
validators: {rate: {use: limit, tools: [search], with: {calls: 1, per: 1h}}}
plugins: {entries: {notes: {hooks: {allowConversationAccess: true}}}}
"""
PROJECT = "validators: {frozen: {use: rule, tools: [deploy], with: {deny: 'true'}}}"
CTX = {"agentId": "main", "sessionKey": "one"}
restore = partial(restore_backup, keep_access=False)


def quiet(*_):
    pass


def interrupt_at(wanted):
    def progress(label, *_):
        if label.endswith(wanted):
            raise InterruptedError

    return progress


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    with Machine(tmp_path / "other") as machine:
        yield machine


def log_of(link):
    return Stream(link, "log", link.subjects.event("*"))


async def fill():
    """A bucket that no code knows of, and a log of several chunks with a consumer."""
    async with open_link(locate("service")) as link:
        await Bucket(link, "novel").swap("key", "value", 0)
        log = log_of(link)
        await log.ensure(Limits(3600, 64_000_000), update=False)
        await log.add_consumer("reader", link.subjects.event("*"))
        for number in range(5):
            data = random.Random(number).randbytes(150_000) + b"again and " * 20_000
            await log.publish(link.subjects.event("x"), data, {"Number": str(number)})


async def held():
    async with open_link(locate("service")) as link:
        log = log_of(link)
        messages = [await log.get(sequence) for sequence in range(1, 6)]
        backlog = (await log.backlog("reader")).messages
        return sorted(await list_streams(link)), messages, backlog, await Bucket(link, "novel").get("key")


@pytest.mark.restarts
@pytest.mark.parametrize("keeps_access", [False, True])
async def test_a_running_bus_comes_back_in_an_empty_home(machine, other, monkeypatch, keeps_access):
    shop, file = machine.write("shop/busmw.yaml", PROJECT).parent, machine.folder / "bus.backup"
    assert machine.run("trust", shop).returncode == 0
    machine.up(POLICY)
    machine.worker(plugins.__file__)
    async with connect() as bus, operator_link() as operator:
        assert (await bus.emit("before_tool_call", tool_call("search"), CTX)).allowed
        await note(bus, CTX, "set", value=41)
        paying = asyncio.create_task(pay(bus, CTX))
        await operator("resolve", id=(await first_pending(operator, CTX))["id"], decision="allow-always", by="ada")
        assert (await paying).allowed
        token = await operator("token", role="operator")
        await eventually(lambda: machine.json("log", "--tool", "pay"))
        records = machine.json("log", "--hook", "before_tool_call")

        backup = machine.start("backup", file)
        while backup.popen.poll() is None:
            assert await note(bus, CTX, "get") == 41
            await asyncio.sleep(0.02)
    assert backup.popen.returncode == 0 and " log: " in backup.output, backup.output
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    done = other.run("restore", file, *["--keep-access"] * keeps_access)
    assert done.returncode == 0 and " log: " in done.stderr and f"Trusted: {shop}" in done.stdout, done.stderr
    assert "overwrites nothing" in other.run("restore", file).stderr
    other.use(monkeypatch)
    up = other.up(POLICY)
    other.worker(plugins.__file__)
    assert other.json("log", "--hook", "before_tool_call", "-n", "1000")[:3] == records
    async with connect() as bus, operator_link() as operator:
        assert "Try again in" in (await bus.emit("before_tool_call", tool_call("search"), CTX)).reason
        assert not (await bus.emit("before_tool_call", tool_call("deploy"), {"workspaceDir": str(shop)})).allowed
        assert await note(bus, CTX, "add") == 42
        assert [grant["by"] for grant in (await operator("grants"))["grants"]] == ["ada"]
        assert (await pay(bus, CTX, "ask")).outcome == ("allow" if keeps_access else "ask")
        new_token = await operator("token", role="operator")
        assert (new_token == token) == keeps_access
    verified = other.run("log", "--verify")
    assert verified.returncode == 0, verified.stdout

    if keeps_access:
        return
    up.stop()
    assert other.run("backup", file).returncode == 0  # of a stopped bus
    other.up(POLICY)
    assert other.run("token", "operator").stdout.strip() == new_token["token"]


async def test_an_interrupted_restore_starts_no_service_and_can_be_run_again(machine, other, monkeypatch):
    file = machine.folder / "bus.backup"
    machine.nats()
    await fill()
    stored = await held()
    with monkeypatch.context() as patch:
        patch.setenv("BUSMW_NAMESPACE", "busmw_neighbour")
        await fill()
    await back_up(file, quiet)
    with pytest.raises(BusError, match="overwrites nothing"):
        await restore(file, quiet)
    assert await held() == stored

    small = other.write("small.conf", "jetstream {max_file_store: 20MB}")
    other.use(monkeypatch).nats("-c", small)
    with pytest.raises(InterruptedError):
        await restore(file, interrupt_at("log"))
    with pytest.raises(BusError, match="has not finished"):
        async with open_link(locate("service")) as link, serving(link, None):
            pass
    with pytest.raises(BusError, match="has not finished"):
        await back_up(file, quiet)
    await restore(file, quiet)
    assert await held() == stored


async def test_a_backup_that_fails_leaves_the_last_one(machine):
    file = machine.write("backups/bus.backup", "the last one")
    server = machine.nats()
    await fill()
    with pytest.raises(InterruptedError):
        await back_up(file, interrupt_at("novel"))
    await back_up(machine.folder / "whole", quiet)
    if re.search(r"Version: +2\.9\.", server.output):  # a later one may not need the file, which it has cached
        [block] = machine.folder.glob("store/**/busmw_log/msgs/*.blk")
        block.unlink()
        with pytest.raises(BusError, match="NATS cannot read all of busmw_log"):
            await back_up(file, quiet)
    assert [path.read_text() for path in file.parent.iterdir()] == ["the last one"]


def write(file, *, namespace="busmw", streams=(), files=()):
    snapshots = [Snapshot(config={"name": name}, state={}) for name in streams]
    contents = BackupContents(namespace=namespace, began="then", streams=snapshots, files=list(files))
    with writing_backup(file, contents) as archive:
        for name in [*(STREAMS + name for name in streams), *(HOME + name for name in files)]:
            archive.writestr(name, "{}")
    return file


def test_a_file_that_is_cut_or_changed_anywhere_is_refused(tmp_path):
    whole = write(tmp_path / "file").read_bytes()
    for at, byte in list(enumerate(whole))[::3]:
        for damaged in (whole[:at], whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :]):
            (tmp_path / "file").write_bytes(damaged)
            with pytest.raises(BusError, match="cut short, damaged"), reading_backup(tmp_path / "file"):
                pass


@pytest.mark.parametrize(
    ("contents", "error"),
    [
        ({"files": ["../outside"]}, "no part of a bus"),
        ({"files": [f"trusted/{'0' * 64}/../../../outside"]}, "no part of a bus"),
        ({"files": [f"trusted/{'0' * 64}/.."]}, "no part of a bus"),
        ({"files": ["detached.json"]}, "no part of a bus"),
        ({"streams": ["busmw_../../outside"]}, "no part of a bus"),
        ({"streams": ["KV_neighbour_roster"]}, "no part of a bus"),
        ({"namespace": "team"}, "set BUSMW_NAMESPACE"),
        ({"files": ["trusted.json"]}, "overwrites nothing"),
    ],
)
async def test_a_file_that_does_not_belong_here_changes_nothing(machine, contents, error):
    trusted = machine.write("home/trusted.json", '{"projects": []}')
    with pytest.raises(BusError, match=error):
        await restore(write(machine.folder / "file", **contents), quiet)
    assert [*machine.home.iterdir()] == [trusted] and trust_files() == ["trusted.json"]
    assert trusted.read_text() == '{"projects": []}'


@pytest.mark.restarts
async def test_a_backup_moves_between_a_cluster_and_a_single_server(machine, other, monkeypatch):
    file, cluster = machine.folder / "bus.backup", Cluster(machine)
    other.use(monkeypatch).nats()
    await fill()
    stored = await held()
    await back_up(file, quiet)

    cluster.start(*NODES)
    until(cluster.healthy)
    assert "service's user" in machine.run("restore", file, env=cluster.env("operator")).stderr
    machine.env |= cluster.env("service")
    machine.use(monkeypatch)
    await restore(file, quiet)
    assert {stream["config"]["num_replicas"] for stream in cluster.streams().values()} == {3}
    await back_up(file, quiet)

    monkeypatch.delenv("BUSMW_CREDS")
    del machine.env["BUSMW_CREDS"]
    machine.nats()
    await restore(file, quiet)
    assert await held() == stored
