"""The names that hosts give one tool.

The tool `pay` of the MCP server `bank` is `mcp__bank__pay` in Claude Code and Codex, `mcp_bank_pay` in Gemini CLI,
`bank__pay` in OpenClaw, and `pay` through `busmw mcp`. Each host also replaces the punctuation that its model refuses.
Copilot CLI's `bank-pay` and opencode's `bank_pay` are reported as `mcp_bank_pay`, which marks them as a server's.
"""

MAX_NAME = 128
"""The longest name that MCP gives a tool."""

_PUNCTUATION = dict.fromkeys(map(ord, " !\"#$%&'()+,-./:;<=>@\\^`{|}~"), "_")  # all but the wildcards of a glob
_ALIASES = {
    "exec": "bash",  # OpenClaw
    "automations": "cron",
    "cron": "automations",
    "bash": "exec_command",  # Codex
    "grep_search": "search_file_content",  # Gemini CLI
}
"""The name that a host's hooks report, to another that its model or its settings use for the same tool."""
_CODEX_NAMESPACE = "collaboration"
"""Codex's hooks join it to a tool's name with nothing between."""


def without_punctuation(name: str) -> str:
    return name.translate(_PUNCTUATION)


def spellings(tool_name: str) -> list[str]:
    """Every name that the tool may go by, in lower case, starting with the one given. Shorter names come later."""
    name = tool_name.strip().lower()
    found = [name, _ALIASES.get(name, name)]
    if name.startswith(_CODEX_NAMESPACE) and (tool := name.removeprefix(_CODEX_NAMESPACE))[:1].isalpha():
        found += [f"{_CODEX_NAMESPACE}.{tool}", tool]
    for server, tool in _splits(name):
        found += [f"mcp__{server}__{tool}", f"mcp_{server}_{tool}", f"{server}__{tool}", tool]
    if name.startswith("mcp_") and not name.startswith("mcp__"):
        found.append(name.removeprefix("mcp_"))
    return list(dict.fromkeys(each for spelling in found for each in (spelling, without_punctuation(spelling))))


def is_of_a_server(tool_name: str) -> bool:
    return bool(_splits(tool_name.lower()))


def _splits(name: str) -> list[tuple[str, str]]:
    """Each way to read a name as a server's and a tool's. Either may hold the separator, and a server may be `mcp`."""
    separator = "_" if name.startswith("mcp_") and not name.startswith("mcp__") else "__"
    starts = range(max(1, len(name) - MAX_NAME - len(separator)), len(name) - len(separator))
    return [
        (name[:at].removeprefix(f"mcp{separator}")[:MAX_NAME], name[at + len(separator) :])
        for at in starts
        if name.startswith(separator, at)
    ]
