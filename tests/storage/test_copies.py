"""A bucket's copies save reads, and are never taken when they are stale. Each bucket stands for one service."""

import asyncio
from types import SimpleNamespace

import pytest
from nats.js import JetStreamContext

from bus_middleware.errors import RequestError, UnavailableError
from bus_middleware.service.state_bucket import StateBucket
from bus_middleware.storage import copies
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.copies import CopiedBucket
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import eventually


@pytest.fixture
async def link(machine):
    machine.nats()
    async with open_link(locate("service")) as link:
        yield link


@pytest.fixture
def ours(link):
    return CopiedBucket(link, "scratch", pytest.fail)


@pytest.fixture
def theirs(link):
    return CopiedBucket(link, "scratch", pytest.fail)


@pytest.fixture
def reads(monkeypatch):
    """The keys that have been fetched from the store."""
    get_msg, keys = JetStreamContext.get_msg, []

    def noting(*arguments, subject, **options):
        keys.append(subject.rpartition(".")[2])
        return get_msg(*arguments, subject=subject, **options)

    monkeypatch.setattr(JetStreamContext, "get_msg", noting)
    return keys


async def add(bucket, key):
    return (await bucket.update(key, lambda old: (old or 0) + 1))[0]


async def value(bucket, key):
    return (await bucket.get(key))[0]


async def test_the_only_writer_fetches_each_key_once(ours, reads):
    for number in (1, 2, 3):
        assert (await value(ours, "absent"), await add(ours, "a"), await value(ours, "a")) == (None, number, number)
        await ours.remove("other")
    assert (reads.count("absent"), reads.count("a")) == (1, 1)


@pytest.mark.parametrize("writes_since", [0, 1, 2])
async def test_a_read_sees_what_another_has_written_made_or_removed(ours, theirs, writes_since):
    for key in ("own", "changed", "removed"):
        await add(ours, key)
    await value(ours, "made")
    await add(theirs, "changed")
    await add(theirs, "made")
    await theirs.remove("removed")
    for _ in range(writes_since):
        await add(ours, "own")
    assert await asyncio.gather(*(value(ours, key) for key in ("changed", "made", "removed"))) == [2, 1, None]


async def test_a_change_that_writes_nothing_is_judged_on_the_stored_value(ours, theirs):
    await add(ours, "a")
    await add(theirs, "a")
    assert await ours.transact("a", lambda old: (old, old)) == 2


async def test_a_read_does_not_share_a_check_that_began_before_it(ours, theirs, monkeypatch):
    await add(ours, "a")
    info, answered, written = ours._info, asyncio.Event(), asyncio.Event()

    async def slow_info():
        found = await info()
        answered.set()
        await written.wait()
        return found

    monkeypatch.setattr(ours, "_info", slow_info)
    early = asyncio.create_task(value(ours, "a"))
    await answered.wait()
    await add(theirs, "a")
    late = asyncio.create_task(value(ours, "a"))
    written.set()
    assert (await early, await late) == (1, 2)


async def test_a_write_whose_acknowledgement_is_lost_is_seen(ours, monkeypatch):
    await add(ours, "a")
    publish = JetStreamContext.publish

    async def unacknowledged(*arguments, **options):
        await publish(*arguments, **options)
        raise TimeoutError

    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(JetStreamContext, "publish", unacknowledged)
        await add(ours, "a")
    assert await value(ours, "a") == 2


async def test_a_value_that_has_aged_out_is_gone_from_the_copies_too(link):
    ours, plain = CopiedBucket(link, "brief", pytest.fail, max_age_s=1), Bucket(link, "brief")
    await add(ours, "a")

    async def is_gone():
        return await value(plain, "a") is None

    await eventually(is_gone)
    assert (await value(ours, "a"), await add(ours, "a")) == (None, 1)


@pytest.mark.parametrize("room", [1000, copies.MAX_COPIED_BYTES])
async def test_racing_writers_lose_nothing_and_each_reads_the_others_last_write(ours, theirs, monkeypatch, room):
    monkeypatch.setattr(copies, "MAX_COPIED_BYTES", room)

    async def race(writer, reader, key):
        for _ in range(20):
            written = await add(writer, key)
            assert await value(reader, key) >= written

    await asyncio.gather(*(race(*pair, key) for key in "abcdef" for pair in ((ours, theirs), (theirs, ours))))
    assert [await value(ours, key) for key in "abcdef"] == [40] * 6
    assert ours._copies.size < room + 1000


async def test_state_is_not_written_over_a_copy_once_a_loss_is_known(link):
    lost = []
    bucket = StateBucket(link, SimpleNamespace(stored=SimpleNamespace(lost=lost)))
    await add(bucket, "a")
    lost.append("state")
    with pytest.raises(RequestError, match="accept-loss"):
        await add(bucket, "a")
