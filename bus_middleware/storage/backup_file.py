"""The file of `busmw backup`: a zip archive whose comment, its last bytes, is the SHA-256 of all before it."""

import hashlib
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Literal

from pydantic import ValidationError

from bus_middleware.errors import BusError, explain
from bus_middleware.hooks.model import Model
from bus_middleware.storage.snapshots import Snapshot

CONTENTS = "contents.json"
STREAMS, HOME = "streams/", "home/"
_DIGEST_BYTES = 64


class BackupContents(Model):
    format: Literal[1] = 1
    namespace: str
    began: str
    """An ISO time. All that was stored before it is in the backup."""
    streams: list[Snapshot] = []
    files: list[str] = []
    """Relative to the home."""


@contextmanager
def writing_backup(path: Path, contents: BackupContents) -> Iterator[zipfile.ZipFile]:
    """`path` changes only once all is on disk, and only its owner can read it. `contents` is written last."""
    path = path.resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise BusError(f"cannot write {path}: name a file, in a folder that exists")
    with NamedTemporaryFile(dir=path.parent, prefix="busmw-backup-", suffix=".part", delete=False) as draft:
        try:
            with zipfile.ZipFile(draft, "w") as archive:
                archive.comment = bytes(_DIGEST_BYTES)
                yield archive
                archive.writestr(CONTENTS, contents.model_dump_json())
            draft.write(_digest(draft))
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


@contextmanager
def reading_backup(path: Path) -> Iterator[tuple[zipfile.ZipFile, BackupContents]]:
    """Checks every byte first."""
    refusal = f"{path} is cut short, damaged, or not from `busmw backup`; nothing was restored"
    if not path.is_file():
        raise BusError(f"there is no file {path}")
    with path.open("rb") as file:
        if _digest(file) != file.read():
            raise BusError(refusal)
        try:
            archive = zipfile.ZipFile(file)
            contents = BackupContents.model_validate_json(archive.read(CONTENTS))
            for name in [*(STREAMS + each.name for each in contents.streams), *(HOME + n for n in contents.files)]:
                archive.getinfo(name)
        except (zipfile.BadZipFile, KeyError):
            raise BusError(refusal) from None
        except ValidationError as error:
            raise BusError(f"{path} is from a newer release; upgrade to restore it ({explain(error)})") from None
        yield archive, contents


def _digest(file: IO[bytes]) -> bytes:
    """Of all but the digest's own place, at which the file is then left."""
    left, digest = file.seek(0, os.SEEK_END) - _DIGEST_BYTES, hashlib.sha256()
    file.seek(0)
    while left > 0 and (chunk := file.read(min(left, 1 << 20))):
        digest.update(chunk)
        left -= len(chunk)
    return digest.hexdigest().encode()
