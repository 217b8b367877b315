from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.tools.offered import text_parameters, unjudged

HERE = Path(__file__).parent
FILESYSTEM = HERE.parents[1] / ".tools/mcp/node_modules/.bin/mcp-server-filesystem"


def test_a_new_tool_and_a_new_parameter_are_noticed():
    text = {"type": "string"}
    schema = {"properties": {"command": text, "profile": text, "log": {"properties": {"outDirs": {"items": text}}}}}
    tools = {"Bash": text_parameters(schema), "Teleport": [], "Skill": ["skill", "sourceURL"]}
    assert unjudged("claude-code", tools) == ["Bash.log.outDirs.*", "Skill.sourceURL", "Teleport"]


@pytest.mark.slow
async def test_every_tool_of_the_filesystem_server_is_in_the_table_or_harmless(tmp_path):
    server = StdioServerParameters(command=str(FILESYSTEM), args=[str(tmp_path)])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        listed = (await session.list_tools()).model_dump(by_alias=True)["tools"]
    tools = {tool["name"]: text_parameters(tool["inputSchema"]) for tool in listed}
    assert tools["read_text_file"] == {"path"}
    assert unjudged("mcp-filesystem", tools) == []
