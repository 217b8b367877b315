"""The files of a coding agent: reading its settings, and writing those that are wholly ours."""

import os
import tomllib
from contextlib import suppress
from pathlib import Path

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.setup.installer import Change, read_text
from bus_middleware.hosts.setup.settings_file import SettingsFile

OWN_FOLDER = "busmw"


def full_path(path: str) -> Path:
    return Path(path).expanduser().absolute()


def read_settings(path: Path) -> Json:
    if not path.is_file():  # reading a named pipe would never end
        return {}
    if path.suffix != ".toml":
        return SettingsFile(path).value
    try:
        return tomllib.loads(read_text(path) or "")
    except tomllib.TOMLDecodeError as error:
        raise BusError(f"{path} is not valid TOML ({error})") from None


class _OwnFileChange(Change):
    def apply(self) -> None:
        """A script is made executable, and a folder of ours goes with its last file."""
        super().apply()
        if self.after is not None and self.after.startswith("#!"):
            self.path.chmod(0o700)
        with suppress(OSError):
            for folder in self.path.parents[:2] if self.after is None else ():
                if OWN_FOLDER in folder.parts[-2:]:
                    folder.rmdir()


def own_file(path: Path, text: str | None) -> list[Change]:
    """What would give the file that text, or with None delete it."""
    before = read_text(path)
    is_unusable = text is not None and text.startswith("#!") and not os.access(path, os.X_OK)
    return [_OwnFileChange(path, before, text)] if before != text or is_unusable else []
