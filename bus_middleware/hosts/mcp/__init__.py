"""`busmw mcp`: a proxy in front of a stdio MCP server."""
