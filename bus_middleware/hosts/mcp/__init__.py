"""`busmw mcp`: a proxy in front of an MCP server, local or remote."""
