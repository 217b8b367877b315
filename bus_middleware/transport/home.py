"""BUSMW_HOME: where `busmw up` keeps its data, and where everything else on the machine finds it."""

import json
import os
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from platformdirs import user_state_path


def home_folder() -> Path:
    return Path(os.environ.get("BUSMW_HOME") or user_state_path("busmw")).expanduser().absolute()


def make_home() -> Path:
    home = home_folder()
    home.mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)
    return home


def read_home(name: str) -> dict[str, Any]:
    """One of the home's JSON files; empty if it is not there."""
    try:
        return json.loads((home_folder() / name).read_bytes())  # type: ignore[no-any-return]
    except FileNotFoundError:
        return {}


def write_home(name: str, content: dict[str, Any]) -> Path:
    """Readers see the old file or the new one, and only its owner can read it."""
    home = make_home()
    with NamedTemporaryFile("w", dir=home, delete=False, encoding="utf-8") as draft:
        json.dump(content, draft, indent=2, ensure_ascii=False)
    return Path(draft.name).replace(home / name)
