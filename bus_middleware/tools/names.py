"""The names that hosts give one tool.

The tool `pay` of the MCP server `bank` is `mcp__bank__pay` in Claude Code and Codex, `mcp_bank_pay` in Gemini CLI,
`bank__pay` in OpenClaw, and `pay` through `busmw mcp`. Each host also replaces the punctuation that its model refuses.
"""

_PUNCTUATION = str.maketrans("-./: ", "_____")


def without_punctuation(name: str) -> str:
    return name.translate(_PUNCTUATION)


def spellings(tool_name: str) -> list[str]:
    """Every name that the tool may go by, in lower case, starting with the one given. Shorter names come later."""
    name = tool_name.strip().lower()
    found = [name]
    for server, tool in _splits(name):
        found += [f"mcp__{server}__{tool}", f"mcp_{server}_{tool}", f"{server}__{tool}", tool]
    return list(dict.fromkeys(each for spelling in found for each in (spelling, without_punctuation(spelling))))


def _splits(name: str) -> list[tuple[str, str]]:
    """Each way to read a name as a server's and a tool's. Either may itself hold the separator."""
    separator = "__" if "__" in name else "_" if name.startswith("mcp_") else None
    if separator is None:
        return []
    words = name.removeprefix(f"mcp{separator}").split(separator)
    return [(separator.join(words[:at]), separator.join(words[at:])) for at in range(1, len(words))]
