"""The hosts that `busmw install` has wired to this home, each with the variables by which it found their settings."""

import os
import re

from bus_middleware.runtime.home import read_home, write_home

_FILE = "installed.json"
_NAMES_A_PLACE = re.compile(r"HOME|PATH|OPENCLAW_PROFILE|(?!BUSMW_)\w+_(?:HOME|DIR|CONFIG_PATH)")


def installed_hosts() -> dict[str, dict[str, str]]:
    hosts: dict[str, dict[str, str]] = read_home(_FILE).get("hosts", {})
    return hosts


def note_installed(host: str, *, installed: bool) -> None:
    hosts = {name: variables for name, variables in installed_hosts().items() if name != host}
    if installed:
        hosts[host] = {name: value for name, value in os.environ.items() if _NAMES_A_PLACE.fullmatch(name)}
    if hosts != installed_hosts():
        write_home(_FILE, {"format": 1, "hosts": hosts})
