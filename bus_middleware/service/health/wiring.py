"""Whether the hosts that were installed on this machine still send their calls to the bus."""

import asyncio
import json
import subprocess
import sys
from math import inf
from time import monotonic

from bus_middleware.errors import BusError
from bus_middleware.protocol.status import HostStatus, Problem, unchecked_host
from bus_middleware.runtime.home import home_folder
from bus_middleware.runtime.installed import installed_hosts

FRESH_S = 20
"""The console and a scrape may be shown a reading of the settings that is this old."""
READ_S = 4


class Wiring:
    def __init__(self, project: str) -> None:
        """`project` is the folder whose own settings are read for a status that names none."""
        self._project = project
        self._reading: asyncio.Task[list[Problem]] | None = None
        self._read_at = -inf
        self._read_for: dict[str, dict[str, str]] = {}

    async def problems(self, seen: list[HostStatus] | None, folder: str | None) -> list[Problem]:
        try:
            hosts = installed_hosts()
        except (BusError, OSError) as error:
            text = f"the installed hosts cannot be checked ({error})"
            return [Problem(kind="host-settings", subject="", text=text, remedy="delete it, and install each again")]
        if folder:
            self._read_at = -inf  # the operator may have just changed something
            faults = await _read_settings(hosts, folder)
        else:
            if not self._reading or monotonic() > self._read_at + FRESH_S or hosts != self._read_for:
                self._reading = asyncio.create_task(_read_settings(hosts, self._project))
                self._read_at, self._read_for = monotonic(), hosts
            faults = await asyncio.shield(self._reading)
        heard = {host["name"] for host in seen or () if "before_tool_call" in host["hooks"]}
        silent = hosts.keys() - heard - {fault["subject"] for fault in faults} if seen is not None else ()
        return faults + [_silent(host) for host in sorted(silent)]


def _silent(host: str) -> Problem:
    text = f"{host} is installed and has never sent a tool call, so nothing shows that its calls are checked"
    remedy = f"restart it and have it use a tool; if you do not use it, run `busmw install {host} --remove`"
    return Problem(kind="host-silent", subject=host, text=text, remedy=remedy)


async def _read_settings(hosts: dict[str, dict[str, str]], project: str) -> list[Problem]:
    found = await asyncio.gather(*(asyncio.to_thread(_faults, host, env, project) for host, env in hosts.items()))
    return [
        unchecked_host(host, text, remedy) for host, faults in zip(hosts, found, strict=True) for text, remedy in faults
    ]


def _faults(host: str, variables: dict[str, str], project: str) -> list[list[str]]:
    """In a process of its own, since a host finds its settings by variables that this service need not have."""
    command = [sys.executable, "-P", "-m", "bus_middleware.hosts.setup", host, project]
    env = variables | {"BUSMW_HOME": str(home_folder())}
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=READ_S)
        faults: list[list[str]] = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return [["its settings could not be read", "run `busmw doctor`"]]
    return faults
