import asyncio

from bus_middleware.errors import PolicyError
from bus_middleware.policy import load_policy
from bus_middleware.policy.watch import watch_policy
from tests.policy.support import write


def named(name, use="approval"):
    return {"validators": {name: {"use": use}}}


async def change(changes):
    return await asyncio.wait_for(anext(changes), 20)


async def test_each_kind_of_edit_is_seen_even_one_made_before_watching(tmp_path):
    path = write(tmp_path, named("first"))
    changes = watch_policy(load_policy(path))

    write(tmp_path, named("in-place"))
    assert (await change(changes)).entries[0].name == "in-place"

    write(tmp_path, "{ broken")
    assert isinstance(await change(changes), PolicyError)

    path.unlink()
    assert "cannot be read" in str(await change(changes))

    write(tmp_path, named("renamed", "new.js"), "draft.json").replace(path)
    assert (await change(changes)).entries[0].name == "renamed"

    write(tmp_path, "", "new.js")
    assert (await change(changes)).stamps[tmp_path / "new.js"] is not None


async def test_a_swapped_folder_link_is_seen(tmp_path):
    for version in ("one", "two"):
        (tmp_path / version).mkdir()
        write(tmp_path / version, named(version))
        (tmp_path / f"to-{version}").symlink_to(version)
    changes = watch_policy(load_policy(tmp_path / "to-one/busmw.json"))
    (tmp_path / "to-two").replace(tmp_path / "to-one")
    assert (await change(changes)).entries[0].name == "two"
