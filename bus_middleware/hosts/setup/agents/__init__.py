"""Wires a coding agent to the bus, as its dialect says."""

from bus_middleware.hosts.setup.agents.installer import AgentInstaller

__all__ = ["AgentInstaller"]
