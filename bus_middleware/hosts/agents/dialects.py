"""Each agent's names for its events, and the exact forms that it obeys. A field too many can spoil a refusal."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json

_SESSION = {"SessionStart": "session_start", "SessionEnd": "session_end"}


def specific(event: str, **fields: object) -> "Json":
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


class Dialect:
    """What Claude Code and Codex have in common."""

    name: str
    timeout_s = 600
    """How long the agent waits for a hook, unless its settings say otherwise."""
    block = "block"
    events = _SESSION | {
        "PreToolUse": "before_tool_call",
        "PostToolUse": "tool_result_persist",
        "UserPromptSubmit": "before_agent_run",
        "Stop": "agent_end",
        "PreCompact": "before_compaction",
        "PostCompact": "after_compaction",
    }

    def refuse(self, hook: str, reason: str) -> "Json":
        """After a tool has run, the reason takes the place of its output."""
        if hook == "before_tool_call":
            return specific("PreToolUse", permissionDecision="deny", permissionDecisionReason=reason)
        return {"decision": self.block, "reason": reason}

    def rewrite_input(self, params: "Json") -> "Json":
        raise NotImplementedError

    def rewrite_output(self, response: object, text: str) -> "Json":
        return self.refuse("tool_result_persist", text.strip() or "(no output)")  # a blank reason blocks nothing

    def prompts(self, payload: "Json") -> bool:
        """Whether the agent can be relied on to put an "ask" to its user."""
        return False

    def shown(self, response: object) -> object:
        """The part of a tool's response that the model reads."""
        return response


class ClaudeCode(Dialect):
    name = "claude-code"
    events = Dialect.events | {"PostToolUseFailure": "after_tool_call"}

    def rewrite_input(self, params: "Json") -> "Json":
        """With no decision, since "allow" would skip the user's own prompt."""
        return specific("PreToolUse", updatedInput=params)

    def rewrite_output(self, response: object, text: str) -> "Json":
        return specific("PostToolUse", updatedToolOutput=response)

    def prompts(self, payload: "Json") -> bool:
        unattended = payload.get("permission_mode") in ("bypassPermissions", "dontAsk")
        return not unattended and "cursor_version" not in payload  # Cursor runs these hooks too, and ignores "ask"


class Codex(Dialect):
    name = "codex"

    def rewrite_input(self, params: "Json") -> "Json":
        """Codex takes a rewrite only with "allow", which approves nothing there: its own prompt still follows."""
        return specific("PreToolUse", permissionDecision="allow", updatedInput=params)


class Gemini(Dialect):
    """Its "ask" is undocumented, and would turn a denial by Gemini's own policy into a prompt."""

    name = "gemini"
    timeout_s = 60
    block = "deny"
    events = _SESSION | {
        "BeforeTool": "before_tool_call",
        "AfterTool": "tool_result_persist",
        "BeforeAgent": "before_agent_run",
        "AfterAgent": "agent_end",
        "PreCompress": "before_compaction",
    }

    def refuse(self, hook: str, reason: str) -> "Json":
        return {"decision": self.block, "reason": reason}

    def rewrite_input(self, params: "Json") -> "Json":
        return specific("BeforeTool", tool_input=params)

    def shown(self, response: object) -> object:
        return response.get("llmContent", response) if isinstance(response, dict) else response


DIALECTS = {dialect.name: dialect for dialect in (ClaudeCode(), Codex(), Gemini())}
