from mcp.server.mcpserver import MCPServer

server = MCPServer("notes")


@server.tool()
def say(text: str) -> dict[str, str]:
    return {"said": text[::-1]}


server.run()
