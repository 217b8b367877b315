"""Follows the chain from each installed host's settings to a worker and back."""

import re
from collections.abc import Callable, Iterator

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.setup.hosts import HOSTS, find_installer
from bus_middleware.hosts.setup.installer import Diagnosis
from bus_middleware.protocol.status import BusStatus, PluginStatus, host_name

PROBE_TOOL = "busmw_doctor_probe"
_OWN_REMEDIES = {
    "unguarded-tool": "mend what is reported for that host, then restart it so that it loads its hooks",
    "refused-tool-ran": "mend what is reported for that host, or install it again; then restart it",
}
"""Where the status says to run `doctor`."""


def examine(ask_status: Callable[[], BusStatus]) -> Iterator[Diagnosis]:
    status = None
    try:
        status = ask_status()
    except BusError as error:
        yield Diagnosis("bus", str(error), "start it with `busmw up --detach`, or point BUSMW_HOME or BUSMW_URL at it")
    plugins, hosts = (status["plugins"], status.get("hosts", [])) if status else ([], [])
    diagnoses = [diagnosis for host in HOSTS for diagnosis in _examine_host(host, _probe_tool(plugins))]
    if status:
        yield from _examine_bus(status, {diagnosis.subject for diagnosis in diagnoses})
    seen = [host["name"] for host in hosts if host["name"] not in (*HOSTS, "doctor", host_name(None))]
    yield from diagnoses
    yield from (Diagnosis(name, "has sent events to the bus") for name in seen)
    if not seen and not any(diagnosis.ok for diagnosis in diagnoses):
        remedy = f"run `busmw install {'|'.join(HOSTS)}`, or use `busmw mcp` or `@guard`"
        yield Diagnosis("hosts", "none is wired to the bus, so nothing is guarded", remedy)


def _examine_bus(status: BusStatus, examined: set[str]) -> Iterator[Diagnosis]:
    yield Diagnosis("bus", f"NATS is at {status['nats']}, and the HTTP API at {status['http']}")
    for problem in status["problemDetails"]:
        kind, remedy = problem["kind"], _OWN_REMEDIES.get(problem["kind"], problem["remedy"])
        if kind == "host-silent":  # as every host is just after `install`
            yield Diagnosis(problem["subject"], problem["text"], remedy, optional=True)
        elif kind != "host-settings" or problem["subject"] not in examined:
            yield Diagnosis("bus", problem["text"], remedy)
    if status.get("oldCluster"):
        text = "NATS is an old cluster, where a node that has failed can lose counts of a limit or answers to approvals"
        yield Diagnosis("bus", text, "upgrade its nodes to nats-server 2.15 or later", optional=True)
    if gaps := status["starterGaps"]:
        remedy = "run `busmw init` in an empty folder, and copy those parts of the new starter into yours"
        yield Diagnosis("policy", f"{status['policy']} is an older starter: {'; '.join(gaps)}", remedy, optional=True)
    for plugin in status["plugins"]:
        if plugin["state"] == "live":
            yield Diagnosis("bus", f"{plugin['name']} is live (replicas: {plugin['replicas']})")


def _examine_host(host: str, probe_tool: str) -> Iterator[Diagnosis]:
    try:
        installer = find_installer(host)
        if installer.installed():
            yield from installer.examine(probe_tool)
    except (BusError, OSError) as error:
        yield Diagnosis(host, str(error), f"mend that, then run `busmw install {host}`")


def _tool_checks(plugins: list[PluginStatus]) -> list[Json]:
    plugins = [plugin for plugin in plugins if plugin["state"] not in ("disabled", "trial")]
    return [handler for plugin in plugins for handler in plugin["handlers"] if handler["hook"] == "before_tool_call"]


def _probe_tool(plugins: list[PluginStatus]) -> str:
    """A name that some handler is asked about, so that the probe has to reach a worker; a made-up one if possible."""
    globs = [glob for handler in _tool_checks(plugins) for glob in handler.get("tools") or ["*"]]
    glob = min(globs, key=lambda glob: (glob != "*", "*" not in glob), default="*")
    return re.sub(r"\?|\[(.).*?\]", lambda part: part[1] or "x", glob).replace("*", PROBE_TOOL)
