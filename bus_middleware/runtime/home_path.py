"""Where BUSMW_HOME is. `busmw-hook` loads this, so it does without pathlib.

The OpenClaw plugin and the Node and Go SDKs each have a twin, held to the same cases by the tests.
"""

import os
import sys


def local_home(url: str | None = None) -> str | None:
    """The home whose bus a Python host uses. None if `url` or BUSMW_URL names another."""
    return None if url or os.environ.get("BUSMW_URL") else find_home()


def find_home() -> str:
    default = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
    state = os.environ.get("XDG_STATE_HOME") or default
    return os.path.abspath(os.path.expanduser(os.environ.get("BUSMW_HOME") or f"{state}/busmw"))
