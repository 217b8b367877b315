"""What differs between coding agents: their events, the exact forms that they obey, and where their settings are."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator
    from pathlib import Path

    from bus_middleware.hooks.model import Json

    ReadSettings = Callable[[Path], Json]
    """The content of a JSON or TOML file; empty if there is none."""

SESSION_EVENTS = {"SessionStart": "session_start", "SessionEnd": "session_end"}


def specific(event: str, **fields: object) -> "Json":
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


class Dialect:
    """The defaults are what Claude Code and Codex have in common. A field too many in an answer can spoil a refusal."""

    name: str
    timeout_s = 600
    """How long the agent waits for a hook, unless its settings say otherwise."""
    block = "block"
    workspace_variable = ""
    """Names the project's root to a hook. An agent with none starts its hooks there, wherever the call itself runs."""
    events = SESSION_EVENTS | {
        "PreToolUse": "before_tool_call",
        "PostToolUse": "tool_result_persist",
        "UserPromptSubmit": "before_agent_run",
        "Stop": "agent_end",
        "PreCompact": "before_compaction",
        "PostCompact": "after_compaction",
    }
    sends_roots = False
    """Whether it tells MCP servers the workspace, so that their relative paths start there."""
    ticks_per_second = 1
    """The unit of `timeout` in its settings."""
    reads_comments = False
    guarding_fields: "Json" = {}
    """More fields for the entry of a hook that can refuse."""
    manual_step: tuple[str, str] | None = None
    """What the user must do after `install`, and what `doctor` says since it cannot check that."""

    def refuse(self, hook: str, reason: str) -> "Json":
        """After a tool has run, the reason takes the place of its output."""
        if hook == "before_tool_call":
            return specific("PreToolUse", permissionDecision="deny", permissionDecisionReason=reason)
        return {"decision": self.block, "reason": reason}

    def cannot_check(self, tool: str, params: "Json", cwd: str) -> str | None:
        """A reason to refuse a call whose meaning only the agent knows."""
        return None

    def rewrite_input(self, params: "Json") -> "Json":
        raise NotImplementedError

    def tag_keys(self, payload: "Json") -> "Collection[str]":
        """The keys in a tool's response whose words must stay as they are."""
        return ()

    def rewrite_output(self, payload: "Json", response: object, text: str) -> "Json":
        """`text` is all the texts of the rewritten `response`."""
        return self.replace_output(payload, text)

    def replace_output(self, payload: "Json", text: str) -> "Json":
        """The model gets this text, and nothing of the tool's response."""
        return self.refuse("tool_result_persist", text.strip() or "(no output)")  # a blank reason blocks nothing

    def prompts(self, payload: "Json") -> bool:
        """Whether the agent can be relied on to put an "ask" to its user."""
        return False

    def shown(self, response: object) -> object:
        """The part of a tool's response that the model reads."""
        return response

    def settings_path(self) -> str:
        """The file that `busmw install` edits. `~` is the user's home."""
        raise NotImplementedError

    def switched_off(self, path: "Path", project: "Path", read: "ReadSettings") -> "Iterator[tuple[str, str]]":
        """Each setting that keeps its hooks from running, with the remedy. `path` is its settings file."""
        return iter(())
