"""A write that loses a race is not an outage, whichever way the server words it."""

import asyncio
from functools import partial

import pytest
from nats.js import JetStreamContext
from nats.js.errors import BadRequestError, NoStreamResponseError, ServiceUnavailableError

from bus_middleware.errors import UnavailableError
from bus_middleware.protocol.codec import pack
from bus_middleware.runtime.retrying import retry
from bus_middleware.storage.buckets import Bucket, jetstream
from bus_middleware.storage.streams import MESSAGE_ID
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import NatsLink, open_link
from chaos.cluster import NODES, Cluster
from tests.support import PATIENCE_S, eventually, until


@pytest.fixture
async def bucket(machine):
    machine.nats()
    async with open_link(locate("service")) as link:
        yield Bucket(link, "scratch")


def answer_in_flight(monkeypatch, times):
    """The next writes get the answer of a NATS 2.11 cluster that is replicating another write to their key."""
    publish, left = JetStreamContext.publish, iter(range(times))

    async def busy(*arguments, **options):
        if next(left, None) is not None:
            raise BadRequestError(code=400, err_code=10164, description="wrong last sequence")
        return await publish(*arguments, **options)

    monkeypatch.setattr(JetStreamContext, "publish", busy)


async def test_a_swap_loses_to_a_write_in_flight_even_to_the_keys_first(bucket, monkeypatch):
    revision = await bucket.swap("group.old", 1, 0)
    answer_in_flight(monkeypatch, 2)
    assert await bucket.swap("group.old", 2, revision) is None
    assert await bucket.swap("group.new", 2, 0) is None


async def test_a_removal_waits_for_a_write_in_flight_and_is_never_dropped_in_silence(bucket, monkeypatch):
    first, second = [await bucket.swap(key, 1, 0) for key in ("group.first", "group.second")]
    answer_in_flight(monkeypatch, 2)
    await bucket.remove("group.first", first)
    assert await bucket.get("group.first") == (None, 0)
    answer_in_flight(monkeypatch, 100)
    with pytest.raises(UnavailableError, match="has not finished"):
        await bucket.remove("group.second", second)


@pytest.fixture
async def cluster(machine, monkeypatch):
    cluster = Cluster(machine)
    cluster.start(*NODES)
    until(cluster.healthy, "the cluster")
    machine.env |= cluster.env("service")
    machine.use(monkeypatch)
    async with open_link(locate("service")) as link:  # a healthy cluster may not yet be able to place a bucket
        await retry(partial(Bucket(link, "scratch").update, "group.first", lambda _: 1), PATIENCE_S)
    return cluster


async def test_a_write_that_found_the_store_full_can_be_made_again(cluster):
    async with open_link(locate("service")) as link:
        bucket = Bucket(link, "scratch")
        revision = await bucket.swap("group.key", "x" * 10_000, 0)
        await asyncio.to_thread(cluster.limit_store, 40_000)
        with pytest.raises(UnavailableError):
            await bucket.swap("group.key", "y" * 100_000, revision)
        await asyncio.to_thread(cluster.limit_store, -1)
        assert await bucket.swap("group.key", "z", revision)


async def test_races_in_a_real_cluster_have_one_winner_and_no_error(cluster):
    async with open_link(locate("service")) as link:
        bucket = Bucket(link, "scratch")

        async def race(key, revision):
            (winner,) = filter(None, await asyncio.gather(*(bucket.swap(key, n, revision) for n in range(6))))
            return winner

        async def holds(key, value):
            return (await bucket.get(key))[0] == value

        for key in (f"group.{number}" for number in range(20)):
            revision = await race(key, await race(key, 0))
            written, *_ = await asyncio.gather(
                bucket.swap(key, "newer", revision), *(bucket.remove(key, revision) for _ in range(3))
            )
            await eventually(partial(holds, key, "newer"), "the write that came before the removals")
            await bucket.remove(key, written)
            await eventually(partial(holds, key, None), "the removal")
            await race(key, 0)


async def test_a_race_has_one_winner_on_a_node_that_has_seen_its_revision_before(cluster):
    """A killed node of a 2.9 cluster can number its writes ahead of the others, and then lead for a while."""
    async with open_link(locate("service")) as link:
        bucket = Bucket(link, "scratch")
        revision = await bucket.swap("group.key", 0, 0) + 2
        for name in (f"group.key@{revision}", f"group.key@{revision}@{revision - 1}"):
            await jetstream(link).publish("$KV.busmw_scratch.group.key", pack(0), headers={MESSAGE_ID: name})
        written = await asyncio.gather(*(bucket.swap("group.key", number, revision) for number in range(6)))
        assert list(filter(None, written)) == [revision + 1]


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("get_msg", ServiceUnavailableError(code=503, err_code=10008)),
        ("stream_info", ServiceUnavailableError(code=503, err_code=10008)),
        ("get_msg", ServiceUnavailableError()),
        ("publish", NoStreamResponseError()),
    ],
)
async def test_a_cluster_that_is_electing_a_leader_is_asked_again(bucket, monkeypatch, step, error):
    monkeypatch.setattr(NatsLink, "cluster_version", "2.11.0")
    real, errors = getattr(JetStreamContext, step), [error, error]

    async def electing(*arguments, **options):
        if errors:
            raise errors.pop()
        return await real(*arguments, **options)

    monkeypatch.setattr(JetStreamContext, step, electing)
    await bucket.update("group.key", lambda _: 1)
    assert (errors, (await bucket.get("group.key"))[0]) == ([], 1)
