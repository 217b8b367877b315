"""Where the home folder is, for every program that must find it. HOME stands for the user's own folder."""

import sys

_STATE = "HOME/Library/Application Support" if sys.platform == "darwin" else "HOME/.local/state"
_CASES = [
    ({}, f"{_STATE}/busmw"),
    ({"XDG_STATE_HOME": "HOME/state"}, "HOME/state/busmw"),
    ({"XDG_STATE_HOME": "~/state"}, "HOME/state/busmw"),
    ({"XDG_STATE_HOME": "HOME/state", "BUSMW_HOME": "HOME/bus"}, "HOME/bus"),
    ({"BUSMW_HOME": "~/bus"}, "HOME/bus"),
]


def home_cases(folder):
    """The variables, and the home that they name. An empty variable counts as unset."""
    unset = {"HOME": "HOME", "BUSMW_HOME": "", "XDG_STATE_HOME": ""}
    for variables, home in _CASES:
        filled = {name: value.replace("HOME", str(folder)) for name, value in (unset | variables).items()}
        yield filled, home.replace("HOME", str(folder))
