"""What differs between coding agents: their events, the exact forms that they obey, and where their settings are."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator

    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.gemini_commands import SlashCommand
    from bus_middleware.hosts.agents.notes import Notes
    from bus_middleware.hosts.agents.wiring import Commands, Fault, Inspection

SESSION_EVENTS = {"SessionStart": "session_start", "SessionEnd": "session_end"}
UNCHECKED = "so no tool call is checked"
RAN = "The tool ran. This is its output, as the policy rewrote it:\n"
"""Goes before a rewritten output that the agent will show as a failure."""


def specific(event: str, **fields: object) -> "Json":
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


QUIET_SHELL = {"env": {"BASH_ENV": "", "SHLVL": "2"}}
"""For the entry of a hook. Bash then reads no startup file, whose output would make the agent ignore our answer."""


class Dialect:
    """The defaults are what Claude Code and Codex have in common. A field too many in an answer can spoil a refusal."""

    name: str

    # What it sends.

    events = SESSION_EVENTS | {
        "PreToolUse": "before_tool_call",
        "PostToolUse": "tool_result_persist",
        "UserPromptSubmit": "before_agent_run",
        "Stop": "agent_end",
        "PreCompact": "before_compaction",
        "PostCompact": "after_compaction",
    }
    names_event = True
    """Whether a payload says which event it is."""
    workspace_variable = ""
    """Names the project's root to a hook. An agent with none starts its hooks there, wherever the call itself runs."""
    session_variable = ""
    """Names the session to a shell command."""
    sandbox_variables: tuple[str, ...] = ()
    """It sets one of these for a command that it keeps from the network."""
    sends_roots = False
    """Whether it tells MCP servers the workspace, so that their relative paths start there."""
    attaches_as: tuple[str, str] | None = None
    """If it sends the model each `@file` of a prompt: its tool for reading, and that tool's parameter."""
    shell_tool = "Bash"
    """What a command is judged as when the agent runs it with no tool call."""
    watches_after: tuple[str, ...] = ()
    """The tools after which it shows the model any change to their file."""

    def read_payload(self, payload: "Json") -> "Json":
        """Under the keys that `Run` reads: `session_id`, `tool_name`, `tool_input`, `tool_response` and so on."""
        return payload

    def ignores(self, payload: "Json") -> bool:
        """Whether the payload stands for nothing that happened."""
        return False

    def cannot_check(self, tool: str, params: "Json", cwd: str) -> str | None:
        """A reason to refuse a call whose meaning only the agent knows."""
        return None

    def shown(self, response: object) -> object:
        """The part of a tool's response that the model reads."""
        return response

    def tag_keys(self, payload: "Json") -> "Collection[str]":
        """The keys in a tool's response whose words must stay as they are."""
        return ()

    def unscreened(self, payload: "Json", notes: "Notes") -> tuple[str, str] | None:
        """A tool's name, and output of it that the model gets although no hook could replace it."""
        return (payload["tool_name"], payload["error"]) if isinstance(payload.get("error"), str) else None

    # What it obeys.

    timeout_s = 600
    """How long the agent waits for a hook, unless its settings say otherwise."""
    block = "block"
    replaces_successes = True
    """Whether a hook can rewrite a tool's output without making it a failure."""

    def refuse(self, payload: "Json", hook: str, reason: str) -> "Json":
        """After a tool has run, the reason takes the place of its output."""
        if hook == "before_tool_call":
            return specific(payload["hook_event_name"], permissionDecision="deny", permissionDecisionReason=reason)
        return {"decision": self.block, "reason": reason}

    def rewrite_input(self, payload: "Json", params: "Json") -> "Json":
        raise NotImplementedError

    def rewrite_output(self, payload: "Json", response: object, text: str) -> "Json":
        """`text` is all the texts of the rewritten `response`."""
        return self.replace_output(payload, text)

    def replace_output(self, payload: "Json", text: str) -> "Json":
        """The model gets this text, and nothing of the tool's response. A blank reason would block nothing."""
        return self.refuse(payload, "tool_result_persist", text.strip() or "(no output)")

    def prompts(self, payload: "Json") -> bool:
        """Whether the agent can be relied on to put an "ask" to its user."""
        return False

    def add_context(self, payload: "Json", text: str) -> "Json":
        return specific(payload["hook_event_name"], additionalContext=text)

    def insist(self, payload: "Json", warning: str) -> "Json":
        """What else it takes for this warning to reach the user."""
        return {}

    def expansions(self, name: str, folders: "list[str]") -> "list[str]":
        """The texts that a skill or a slash command of this name may stand for. The last folder is the workspace."""
        return []

    def expanded_commands(self, workspace: str) -> "Iterator[SlashCommand]":
        """The slash commands that run or read something before any hook, which is then shown only the result."""
        return iter(())

    def printed(self, answer: "Json") -> "list[Json]":
        """The lines to print. `systemMessage` in the answer is for the user."""
        return [answer]

    # How it is installed. `~` in a path is the user's home.

    shares_settings = True
    """Whether our hooks go among the user's own in `settings_path`. Otherwise that is one of `own_files`."""
    ticks_per_second = 1
    """The unit of `timeout` in its settings."""
    reads_comments = False
    guarding_fields: "Json" = {}
    """More fields for the entry of a hook that can refuse."""
    pinned_off: tuple[str, ...] = ()
    """Variables that turn its hooks off, unless `env` in its settings overrides them."""
    matchers: dict[str, str] = {}
    """By event, for one that is wanted only in some cases."""
    manual_step: str | None = None
    """What the user must do after `install`."""

    def settings_path(self) -> str:
        """The file that holds our hooks."""
        raise NotImplementedError

    def fallback(self, event: str) -> "Json | None":
        """The answer for when `busmw-hook` fails, if exit code 2 would not do."""
        return None

    def hook_group(self, event: str, commands: "Commands") -> "Json":
        """What goes in the list of that event's hooks."""
        entry = {"type": "command", "command": commands.hook(event, self.fallback(event))}
        entry_with_timeout = entry | {"timeout": commands.timeout_s(event) * self.ticks_per_second}
        group = {"hooks": [entry_with_timeout | (self.guarding_fields if commands.guards(event) else {})]}
        return {"matcher": self.matchers[event]} | group if event in self.matchers else group

    def own_files(self, commands: "Commands") -> dict[str, str]:
        """The text of each file that is wholly ours. One that starts with `#!` is made executable."""
        return {}

    def shell_variable(self) -> tuple[str, str, str] | None:
        """What puts the shell filter before its commands: a settings or dotenv file, a variable, and its value."""
        return None

    def environment_policy_path(self) -> str | None:
        """The TOML file whose `shell_environment_policy` must let that variable through."""
        return None

    def servers_path(self) -> str | None:
        """The file of its MCP servers, if each must be put behind the server filter there."""
        return None

    def variable_faults(self, inspection: "Inspection") -> "Iterator[Fault]":
        """Each variable of this process that would keep its hooks or its shell filter from running."""
        return iter(())

    def switched_off(self, inspection: "Inspection") -> "Iterator[Fault]":
        """Each setting that keeps its hooks from running, or gets around them."""
        return iter(())
