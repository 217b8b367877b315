# The MCP proxy, between the official SDK's client and the published filesystem server.
MCP_SERVER := .tools/mcp/node_modules/.bin/mcp-server-filesystem

$(MCP_SERVER):
	npm install --prefix .tools/mcp --silent --ignore-scripts @modelcontextprotocol/server-filesystem@2026.8.31

.PHONY: test-mcp
test-mcp: setup $(MCP_SERVER)
	$(BIN)/pytest -q -m slow tests/hosts/mcp/test_mcp.py tests/tools
