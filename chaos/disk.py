"""A disk that can really fill up: a tmpfs, in a mount namespace that only this run sees."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SIZE = 8 << 30
"""Only what is stored takes memory. NATS keeps a log only on a disk that has room for all that it may grow to."""
_FILLER_BYTES = 16 << 20


def enter_own_namespace() -> None:
    """Starts this program again in it, unless that has been done."""
    if os.environ.get("CHAOS_NAMESPACE") != str(os.getpid()):
        unshare = ["unshare", "--map-root-user", "--mount"]
        os.execvpe(unshare[0], [*unshare, *sys.orig_argv], os.environ | {"CHAOS_NAMESPACE": str(os.getpid())})


def remove(folder: Path) -> None:
    """Removes a folder, which may be such a disk."""
    if folder.is_mount():
        subprocess.run(["umount", "--lazy", folder], check=True)
    shutil.rmtree(folder)


class Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir()
        self._mount(f"size={SIZE}")

    @contextmanager
    def full(self) -> Iterator[None]:
        """It shrinks to little more than it holds, and a file takes the rest."""
        self._mount(f"remount,size={shutil.disk_usage(self._folder).used + _FILLER_BYTES}")
        filler = self._folder / "filler"
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        assert shutil.disk_usage(self._folder).free < 1 << 20, "the disk did not fill up"
        yield
        filler.unlink()
        self._mount(f"remount,size={SIZE}")

    def _mount(self, options: str) -> None:
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self._folder], check=True)
