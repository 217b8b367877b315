"""Each agent's names for its events, and the exact forms that it obeys. A field too many can spoil a refusal."""

from bus_middleware.hosts.agents import claude_output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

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
    workspace_variable = ""
    """Names the project's root to a hook. An agent with none starts its hooks there, wherever the call itself runs."""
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


class ClaudeCode(Dialect):
    name = "claude-code"
    workspace_variable = "CLAUDE_PROJECT_DIR"
    events = Dialect.events | {"PostToolUseFailure": "after_tool_call"}

    def rewrite_input(self, params: "Json") -> "Json":
        """With no decision, since "allow" would skip the user's own prompt."""
        return specific("PreToolUse", updatedInput=params)

    def tag_keys(self, payload: "Json") -> "Collection[str]":
        return claude_output.TAG_KEYS if claude_output.is_built_in(payload["tool_name"]) else ()

    def rewrite_output(self, payload: "Json", response: object, text: str) -> "Json":
        if claude_output.has_shape_of(payload.get("tool_response"), response):
            return specific("PostToolUse", updatedToolOutput=response)
        return self.replace_output(payload, text)

    def replace_output(self, payload: "Json", text: str) -> "Json":
        if output := claude_output.holding_only(str(payload.get("tool_name")), text or "(no output)"):
            return specific("PostToolUse", updatedToolOutput=output)
        emptied = claude_output.emptied(payload.get("tool_response"))
        return specific("PostToolUse", updatedToolOutput=emptied or text, additionalContext=text)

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
        """When a tool fails, Gemini gives the model its error's message, which the content need not hold."""
        if not isinstance(response, dict) or "llmContent" not in response:
            return response
        content, error = response["llmContent"], response.get("error")
        message = error.get("message") if isinstance(error, dict) else None
        return [content, message] if isinstance(message, str) and message not in str(content) else content


DIALECTS = {dialect.name: dialect for dialect in (ClaudeCode(), Codex(), Gemini())}
