"""The hosts that `busmw install` can wire."""

from bus_middleware.errors import BusError, did_you_mean
from bus_middleware.hosts.agents.known import agent_names, load_agent
from bus_middleware.hosts.setup.agents import AgentInstaller
from bus_middleware.hosts.setup.installer import Installer
from bus_middleware.hosts.setup.openclaw import OpenClaw

HOSTS = (*agent_names(), OpenClaw.name)


def find_installer(host: str) -> Installer:
    if host not in HOSTS:
        raise BusError(f"no such host: {host}{did_you_mean(host, HOSTS)}; the hosts are {', '.join(HOSTS)}")
    return OpenClaw() if host == OpenClaw.name else AgentInstaller(load_agent(host))
