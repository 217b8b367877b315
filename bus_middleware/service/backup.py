"""Copies all that a bus stores to one file, and from that file into an empty store and home."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.policy.trust import is_trust_file, trust_files
from bus_middleware.runtime.home import home_folder, in_use, make_home, write_private
from bus_middleware.runtime.home_path import local_home
from bus_middleware.runtime.presence import is_detached
from bus_middleware.runtime.retrying import ELECTION_S, retry
from bus_middleware.service.roster.keeper import ROSTER_KEY
from bus_middleware.service.roster.stored import StoredRoster
from bus_middleware.storage.backup_file import HOME, STREAMS, BackupContents, reading_backup, writing_backup
from bus_middleware.storage.buckets import Bucket
from bus_middleware.storage.marks import note_restored
from bus_middleware.storage.snapshots import CHUNK_BYTES, Restorer, list_streams, part_of, reading, require_whole
from bus_middleware.transport.address import chosen_namespace, locate
from bus_middleware.transport.connection import NatsLink, open_link
from bus_middleware.transport.server import has_private_store, private_server

Progress = Callable[[str, int, int | None], None]
"""Given what is being copied, its bytes so far, and its size once that is known."""

_ACCESS = ("grants", "tokens")


async def back_up(path: Path, progress: Progress) -> BackupContents:
    """The home of a bus that has been stopped is opened for the time that this takes."""
    home = local_home()
    is_stopped = home is not None and has_private_store() and not in_use() and not is_detached(home)
    async with AsyncExitStack() as stack:
        link = await stack.enter_async_context(_store(start=is_stopped))
        namespace, began = link.subjects.namespace, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        streams = await list_streams(link)
        await require_whole(link)
        if not streams:
            raise BusError(f"nothing is stored in the namespace {namespace}; check BUSMW_NAMESPACE")
        # A record is copied before the content that it points to, and after any bucket that points to it.
        streams.sort(key=lambda name: (not name.startswith("KV_"), part_of(namespace, name) != "log", name))
        contents = BackupContents(namespace=namespace, began=began)
        with writing_backup(path, contents) as archive:
            for number, stream in enumerate(streams, 1):
                label, size = _label(contents, stream, number, len(streams)), 0
                async with reading(link, stream) as (snapshot, chunks):
                    with archive.open(STREAMS + stream, "w", force_zip64=True) as member:
                        async for chunk in chunks:
                            size += member.write(chunk)
                            progress(label, size, None)
                contents.streams.append(snapshot)
                progress(label, size, size)
            for name in trust_files():
                archive.writestr(HOME + name, (home_folder() / name).read_bytes())
                contents.files.append(name)
            await stack.aclose()  # sealing a large file takes longer than NATS waits for a silent client
    return contents


async def restore_backup(path: Path, progress: Progress, *, keep_access: bool, by: str | None = None) -> BackupContents:
    """The first service treats approvals, and unless `keep_access` grants and tokens, as after any loss of writes."""
    with reading_backup(path) as (archive, contents):
        _check(archive, contents)
        async with _store(start=local_home() is not None) as link:
            restorer = Restorer(link)
            await retry(restorer.begin, ELECTION_S)
            for number, snapshot in enumerate(contents.streams, 1):
                label = _label(contents, snapshot.name, number, len(contents.streams))
                await restorer.add(snapshot, _chunks(archive, STREAMS + snapshot.name, partial(progress, label)))
                part = part_of(contents.namespace, snapshot.name)
                if part == "approvals" or (part in _ACCESS and not keep_access):
                    await retry(partial(note_restored, Bucket(link, str(part))), ELECTION_S)
                elif part == "roster":
                    details = {"began": contents.began, "keepAccess": keep_access}
                    await retry(partial(_note_for_log, Bucket(link, "roster"), path, by, details), ELECTION_S)
            for name in contents.files:
                (make_home() / name).parent.mkdir(parents=True, exist_ok=True)
                write_private(home_folder() / name, archive.read(HOME + name))
            await restorer.finish()
    return contents


async def _note_for_log(roster: Bucket, path: Path, by: str | None, details: Json) -> None:
    def noted(old: Json | None) -> Json | None:
        return old and StoredRoster.model_validate(old).note("backup-restored", path.name, by, details).wire()

    await roster.update(ROSTER_KEY, noted)


@asynccontextmanager
async def _store(*, start: bool) -> AsyncIterator[NatsLink]:
    async with AsyncExitStack() as stack:
        if start:
            await (await stack.enter_async_context(private_server())).ready()
        yield await stack.enter_async_context(open_link(locate("service")))


def _check(archive: ZipFile, contents: BackupContents) -> None:
    namespace = chosen_namespace() if local_home() else locate("service").namespace
    if contents.namespace != namespace:
        raise BusError(
            f"the backup is of the namespace {contents.namespace!r:.80}, and this one is {namespace!r}; "
            "set BUSMW_NAMESPACE to the backup's, here and for the bus"
        )
    strange = [each.name for each in contents.streams if not part_of(namespace, each.name)]
    if strange := strange + [name for name in contents.files if not is_trust_file(name)]:
        raise BusError(f"the backup holds {strange[0]!r:.80}, which is no part of a bus; nothing was restored")
    for name in contents.files:
        if (held := home_folder() / name).exists() and held.read_bytes() != archive.read(HOME + name):
            raise BusError(f"{held} exists, and a restore overwrites nothing; set BUSMW_HOME to an empty folder")


def _chunks(archive: ZipFile, name: str, progress: Callable[[int, int], None]) -> Iterator[bytes]:
    with archive.open(name) as member:
        while chunk := member.read(4 * CHUNK_BYTES):
            yield chunk
            progress(member.tell(), archive.getinfo(name).file_size)


def _label(contents: BackupContents, stream: str, number: int, count: int) -> str:
    return f"{number}/{count} {part_of(contents.namespace, stream)}"
