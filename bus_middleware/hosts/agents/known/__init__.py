"""The coding agents, one module each. A module here is found by its name, and gives its dialect as `AGENT`."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hosts.agents.dialect import Dialect


def agent_names() -> list[str]:
    modules = (file[:-3] for file in os.listdir(__path__[0]) if file.endswith(".py") and file[0].isalpha())
    return sorted(module.replace("_", "-") for module in modules)


def load_agent(name: str) -> "Dialect":
    agent: Dialect = __import__(f"{__name__}.{name.replace('-', '_')}", fromlist=["AGENT"]).AGENT
    return agent
