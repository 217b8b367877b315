"""Damage to the log is named, retention is not taken for it, and a cursor knows when it is overtaken."""

import asyncio
from types import SimpleNamespace

import pytest

from bus_middleware.policy.model import LogSettings
from bus_middleware.protocol.codec import pack
from bus_middleware.service.log import chain
from bus_middleware.service.log.records import audit_record
from bus_middleware.storage.streams import Stream


def damage(found):
    return [(each["kind"], each["first"], each["last"]) for each in found.get("damage", ())]


def ids(page):
    return [record["id"] for record in page["records"]]


@pytest.fixture
async def five(logs):
    log = logs.start()
    for _ in range(5):
        await logs.write(log)
    return log


async def test_two_services_that_write_at_once_make_one_chain(logs):
    first, second = logs.start(), logs.start()
    await first.refresh()
    await asyncio.gather(*(logs.write(log) for log in [first, second] * 20))
    early = await logs.verify(second)
    await first.refresh()
    for _ in range(6):
        await logs.write(first)
    found = await logs.verify(second, early["head"])
    assert (found["records"], found["damage"], found["keptHead"]) == (46, [], "holds")
    assert [link.sequence for link in chain.parse_links(found["head"])] == [46]


async def test_a_deleted_batch_is_named_by_verify_and_by_every_kind_of_read(logs, five):
    await logs.js.delete_msg("busmw_log", 3)
    assert damage(await logs.verify(five)) == [("missing", 3, 3)]
    for query in ({}, {"after": 0}, {"tool": "exec"}, {"text": "nowhere"}, {"id": "event3"}):
        assert damage(await five.read(query)) == [("missing", 3, 3)], query
    assert damage(await five.read({"limit": 1})) == []


@pytest.mark.parametrize("rehashed", [False, True])
async def test_an_edit_is_named_even_if_its_own_hash_is_mended(logs, five, rehashed):
    def edit(messages):
        messages[1].data = messages[1].data.replace(b"exec", b"read")
        if rehashed:
            messages[1].headers[chain.HASH] = chain.hash_of(messages[1].data, messages[1].headers)

    await logs.rewrite(edit)
    assert damage(await logs.verify(logs.start())) == [("changed", 2, 2)]
    assert damage(await logs.start().read({})) == ([] if rehashed else [("changed", 2, 2)])


async def test_a_kept_head_outlasts_a_restore_and_shows_a_log_that_was_cut_back(logs, five):
    head = (await logs.verify(five))["head"]
    await logs.rewrite(lambda messages: None)
    found = await logs.verify(log := logs.start(), head)
    assert (found["damage"], found["keptHead"], found["head"]) == ([], "holds", head)
    assert ids(await log.read({"since": 2, "until": 4})) == ["event2", "event3"]
    await logs.rewrite(list.pop)
    found = await logs.verify(logs.start(), head)
    assert (damage(found), found["keptHead"]) == ([("cut", 5, 5)], "broken")


async def test_a_log_that_was_wiped_is_damaged_and_a_problem(logs, five):
    await five.refresh()
    assert (await five.report())[1] == []
    await logs.js.delete_stream("busmw_log")
    await (log := logs.start()).refresh()
    assert damage(await logs.verify(log)) == [("cut", 1, 5)]
    assert [problem["kind"] for problem in (await log.report())[1]] == ["log-damaged"]
    await logs.write(log)
    await (log := logs.start()).refresh()
    assert [problem["kind"] for problem in (await log.report())[1]] == ["log-damaged"]


async def test_a_leader_that_is_behind_for_a_moment_leaves_no_problem(logs, five, monkeypatch):
    state = Stream.state

    async def behind(stream):
        return (await state(stream))._replace(last=3)

    with monkeypatch.context() as patch:
        patch.setattr(Stream, "state", behind)
        await five.refresh()
    await five.refresh()
    assert (await five.report())[1] == []


async def test_what_expired_under_a_limit_that_is_gone_is_no_damage(logs, five):
    await five.refresh()
    await logs.js.update_stream((await logs.js.stream_info("busmw_log")).config, max_age=5, duplicate_window=5)
    await logs.js.purge_stream("busmw_log")
    await logs.write(log := logs.start(SimpleNamespace(log=LogSettings())))
    assert damage(await logs.verify(log)) == []


async def test_a_purge_is_not_taken_for_retention_nor_retention_for_damage(logs, five, monkeypatch):
    await logs.js.purge_stream("busmw_log", seq=3)
    assert damage(await logs.verify(five)) == [("removed", 2, 2)]
    monkeypatch.setattr("bus_middleware.service.log.verify.clock_ms", lambda: 2**50)
    found = await logs.verify(five)
    assert (found["damage"], found["expired"], found["records"]) == ([], 2, 3)


async def test_records_from_before_the_chain_are_found_and_called_unchained(logs, five):
    def as_released(messages):
        for message in messages:
            message.headers = {name: message.headers[name] for name in ("Nats-Msg-Id", "Busmw-Keys", "Busmw-Records")}

    await logs.write(five, "block")
    await logs.rewrite(as_released)
    await logs.write(log := logs.start())
    found = await logs.verify(log)
    assert (found["records"], found["unchained"], found["damage"]) == (7, 6, [])
    assert ids(await log.read({"refused": True, "since": 6, "text": "EXEC"})) == ["event6"]
    forged = audit_record({"action": "plugin-enabled", "subject": "policy", "by": "nobody"})
    await logs.js.publish("busmw.event.audit", pack({"v": 1, "records": [forged]}))
    assert damage(await logs.verify(log)) == [("unchained", 8, 8)]


async def test_a_cursor_is_told_of_retention_and_of_a_restore(logs, five):
    early, late = await five.read({"after": 0, "limit": 1}), await five.read({"after": 0})
    await logs.rewrite(list.pop)
    log = logs.start()
    await asyncio.sleep(0.002)  # batches are told apart by the millisecond
    new = [await logs.write(log), await logs.write(log)]
    page = await log.read({"after": late["cursor"], "mark": late["mark"]})
    assert (page["overtaken"], ids(page)) == ("replaced", new)
    assert "overtaken" not in await log.read({"after": early["cursor"], "mark": early["mark"]})
    await logs.js.purge_stream("busmw_log", seq=4)
    page = await log.read({"after": early["cursor"], "mark": early["mark"]})
    assert (page["overtaken"], ids(page)) == ("expired", ["event4", *new])


async def test_a_resolution_is_stored_once_and_shown_with_its_call_from_the_log_alone(logs):
    first, second = logs.start(), logs.start()
    asked = await logs.write(first, "ask", {"approval": {"id": "event1"}})
    ending = {"resolution": "deny", "allowed": False}
    entry = {"id": "ended", "action": "approval-resolved", "subject": asked, "by": "ann", "details": ending}
    await asyncio.gather(first.audit(entry), second.audit(entry))
    assert ids(await second.read({"hook": "audit"})) == ["ended"]
    [record] = (await logs.start().read({"refused": True}))["records"]
    assert record["approval"] == {"id": asked, "by": "ann"} | ending
    assert ids(await second.read({"refused": True, "after": 1999})) == ["ended"]
