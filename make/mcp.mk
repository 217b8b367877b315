# The MCP proxy, between the official clients and real servers.
MCP_PACKAGES := server-filesystem@2026.8.31 client@2.6.0 sdk@1.32.3

.tools/mcp/installed: make/mcp.mk
	npm install --prefix .tools/mcp --silent --ignore-scripts $(addprefix @modelcontextprotocol/,$(MCP_PACKAGES))
	touch $@

.PHONY: test-mcp
test-mcp: setup .tools/mcp/installed
	$(BIN)/pytest -q -m slow tests/hosts/mcp tests/tools
