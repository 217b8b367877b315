"""A stdio MCP server with the scenario's tools."""

from mcp.server.fastmcp import FastMCP

from tests.integrations.scenario import Desk

server, desk = FastMCP("desk", log_level="CRITICAL"), Desk()
server.add_tool(desk.lookup)


@server.tool()
def pay(to: str, amount: int) -> str:
    return f"paid {amount} to {to}"


server.run()
