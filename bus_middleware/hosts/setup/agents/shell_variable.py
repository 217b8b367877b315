"""The variable that puts the shell filter before an agent's commands.

A value that the user had is kept in BUSMW_NEXT_<name>, which our script runs in turn.
"""

import os
import re
from pathlib import Path

from bus_middleware.hosts.setup.installer import Change, read_text
from bus_middleware.hosts.setup.settings_file import SettingsFile

NEXT = "BUSMW_NEXT_"


def _is_ours(value: object) -> bool:
    return "/busmw/" in str(value)


def _inherited(name: str) -> str | None:
    return None if _is_ours(value := os.environ.get(name)) else value


def set_in_settings(settings: SettingsFile, name: str, value: str | None) -> None:
    """Under `env`. None takes ours out."""
    current, kept = settings.get(["env", name]), settings.get(["env", NEXT + name])
    if value is not None:
        if theirs := kept if _is_ours(current) else current or _inherited(name):
            settings.set(["env", NEXT + name], theirs)
        settings.set(["env", name], value)
    elif _is_ours(current):
        if kept and kept != _inherited(name):
            settings.set(["env", name], kept)
        else:
            settings.delete(["env", name])
        settings.delete(["env", NEXT + name])


def pin_off(settings: SettingsFile, names: tuple[str, ...], *, wanted: bool) -> None:
    """A value of the user's own stays, and `doctor` reports it if it turns the hooks off."""
    for name in names:
        if wanted and settings.get(["env", name]) is None:
            settings.set(["env", name], "0")
        elif not wanted and settings.get(["env", name]) == "0":
            settings.delete(["env", name])


def set_in_dotenv(path: Path, name: str, value: str | None) -> list[Change]:
    """Ours go first, on lines of their own. None takes them out."""
    before = read_text(path)
    text = re.sub(rf"(?m)^({NEXT})?{name}=.* # busmw\r?\n", "", before or "")
    text = re.sub(rf"(?m)^((?:export )?){NEXT}{name}=", rf"\1{name}=", text)
    if value is not None:
        text, had_one = re.subn(rf"(?m)^((?:export )?){name}=", rf"\1{NEXT}{name}=", text)
        if not had_one and (theirs := _inherited(name)):
            text = _line(NEXT + name, theirs) + text
        elif not had_one and (kept := re.search(rf"(?m)^{NEXT}{name}=.* # busmw\r?\n", before or "")):
            text = kept[0] + text
        text = _line(name, value) + text
    return [Change(path, before, text or None)] if text != (before or "") else []


def _line(name: str, value: str) -> str:
    escaped = re.sub(r'["$\\]', r"\\\g<0>", value)
    return f'{name}="{escaped}" # busmw\n'
