import pytest

from bus_middleware.errors import UnavailableError
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.store import MemoryStore
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import eventually


@pytest.mark.parametrize(
    "make", [lambda link: Bucket(link, "scratch"), lambda _: MemoryStore()], ids=["nats", "memory"]
)
async def test_a_removal_spares_a_newer_write_and_frees_the_key(running, monkeypatch, make):
    running.use(monkeypatch)
    async with open_link(locate("service")) as link:
        store = make(link)
        old = await store.swap("group.key", "old", 0)
        new = await store.swap("group.key", "new", old)
        await store.remove("group.key", old)
        assert (await store.keys("group"), await store.get("group.key")) == (["group.key"], ("new", new))
        await store.remove("group.key", new)
        assert await store.get("group.key") == (None, 0)
        assert not await store.swap("group.key", "stale", new)
        assert await store.swap("group.key", "fresh", 0)


async def test_a_store_says_so_when_nats_itself_is_away(machine):
    server = machine.nats()
    async with open_link(locate("service")) as link:
        server.kill()
        await eventually(lambda: link.down_since is not None)
        with pytest.raises(UnavailableError, match="NATS is unreachable"):
            await Bucket(link, "scratch").get("group.key")
