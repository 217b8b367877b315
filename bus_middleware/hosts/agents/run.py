"""One run of the command hook: the agent's payload in, the events that it stands for, and the agent's answer out."""

import os
import sys

from bus_middleware.hosts.agents.dialect import specific
from bus_middleware.hosts.agents.events import PROBE, Events, pick
from bus_middleware.hosts.agents.notes import Notes
from bus_middleware.quick_json import dumps
from bus_middleware.tools.links import tool_call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.attachments import WatchedFiles
    from bus_middleware.hosts.agents.client import Client
    from bus_middleware.hosts.agents.dialect import Dialect

ALREADY_SHOWN = (
    "busmw: the model was shown output that the policy did not pass, by a route that no hook can redact. "
    "If it held a key, replace that key."
)


class Run:
    def __init__(self, dialect: "Dialect", client: "Client", payload: "Json", end: float) -> None:
        self._dialect, self._client, self._payload = dialect, client, payload
        self._events = Events(dialect, client, payload, end)
        self._ctx, self._emit = self._events.ctx, self._events.emit
        self._notes = Notes(client.home, payload.get("session_id"))

    def answer(self, hook: str) -> "Json":
        deciders = {
            "before_tool_call": self._before_tool,
            "tool_result_persist": self._after_tool,
            "before_agent_run": self._prompt,
        }
        answer = deciders[hook]() if hook in deciders else self._observe(hook)
        if hook in ("tool_result_persist", "after_tool_call") and (reason := self._objection_to_changed_files()):
            answer |= {"continue": False, "stopReason": reason}
        return answer | {"systemMessage": "\n".join(self._events.warnings)} if self._events.warnings else answer

    def _before_tool(self) -> "Json":
        if reason := self._dialect.cannot_check(self._payload["tool_name"], self._params(), self._ctx["cwd"]):
            return self._refuse("before_tool_call", reason)
        if self._payload["tool_name"] == "Skill":
            asked_for = f"/{self._params().get('skill')} {self._params().get('args', '')}"
            if reason := self._objection_to_mentions(asked_for):
                return self._refuse("before_tool_call", reason)
        event = tool_call(self._payload["tool_name"], self._params(), self._ctx) | self._pick(toolCallId="tool_use_id")
        prompts = self._dialect.prompts(self._payload)
        probe = PROBE in self._payload
        verdict = self._events.decide_call(event, "nobody" if probe else "prompt" if prompts else "poll")
        if probe:
            print(dumps(verdict), file=sys.stderr)
        asks = verdict["outcome"] == "ask" and prompts
        if verdict["outcome"] != "allow" and not asks:
            return self._refuse("before_tool_call", verdict["reason"])
        params = verdict["result"].get("params")
        if params is not None and not isinstance(self._payload["tool_input"], dict):
            self._events.cancel_approval(verdict)
            return self._refuse("before_tool_call", "The policy rewrote this call, and its tool takes no rewrite.")
        if not asks:
            return {} if params is None else self._dialect.rewrite_input(self._payload, params)
        from bus_middleware.hosts.agents import asked

        asked.remember(self._client, event.get("toolCallId"), verdict)
        rewrite = {} if params is None else {"updatedInput": params}
        return specific("PreToolUse", permissionDecision="ask", permissionDecisionReason=verdict["reason"], **rewrite)

    def _after_tool(self) -> "Json":
        from bus_middleware.hosts.output import Output, joined

        response = self._payload.get("tool_response")
        error = response.get("error") if isinstance(response, dict) else None
        tag_keys = self._dialect.tag_keys(self._payload)
        output = Output([], self._dialect.shown(response), is_error=bool(error), tag_keys=tag_keys)
        call = self._pick(toolName="tool_name", toolCallId="tool_use_id")
        changed = output.obey(self._emit("tool_result_persist", output.event(call)))
        text, failed = joined(output.blocks), error or output.refused  # a withheld result cannot show a success
        if self._payload.get("ran", True):  # opencode also has errors screened whose tools did not run just now
            self._report({"result": output.structured} | ({"error": text or "the tool failed"} if failed else {}))
        if self._payload["tool_name"] in self._dialect.watches_after:
            self._watched().add(str(self._params().get("file_path")))
        if output.refused:
            return self._dialect.replace_output(self._payload, text)
        return self._dialect.rewrite_output(self._payload, output.structured, text) if changed else {}

    def _report(self, outcome: "Json") -> None:
        call = self._pick(toolName="tool_name", toolCallId="tool_use_id", durationMs="duration_ms")
        if os.path.isdir(f"{self._client.home}/asked"):
            from bus_middleware.hosts.agents import asked

            asked.report_allowed(self._client, call.get("toolCallId"))
        self._emit("after_tool_call", call | {"params": self._params()} | outcome)

    def _prompt(self) -> "Json":
        event = {"prompt": self._payload["prompt"], "messages": []}
        if reason := self._objection_to_expanded(self._payload["prompt"]):
            self._events.warnings.append(reason)  # Gemini CLI shows any warnings in the place of the reason
            return self._refuse("before_agent_run", reason)
        verdict = self._emit("before_agent_run", event)
        if verdict["outcome"] != "allow":
            return self._refuse("before_agent_run", verdict["reason"])
        if reason := self._objection_to_mentions(self._payload["prompt"]) or self._objection_to_changed_files():
            return self._refuse("before_agent_run", reason)
        if self._dialect.session_variable:
            self._notes.write("workspace", self._ctx["workspaceDir"])
        verdict = self._emit("agent_turn_prepare", event)
        if verdict["outcome"] != "allow":
            return self._refuse("before_agent_run", verdict["reason"])
        context = "\n\n".join(filter(None, map(verdict["result"].get, ("prependContext", "appendContext"))))
        return self._dialect.add_context(self._payload, context) if context else {}

    def _objection_to_mentions(self, prompt: str) -> str | None:
        if not self._dialect.attaches_as:
            return None
        from bus_middleware.hosts.agents.attachments import objection_to_mentions

        if prompt.lstrip().startswith("/"):
            name, *arguments = prompt.split()
            texts = self._dialect.expansions(name[1:], [self._ctx["cwd"], self._ctx["workspaceDir"]])
            if any("@$" in text for text in texts):  # as in `@$ARGUMENTS` or `@$1`
                texts += [f"@{argument}" for argument in arguments]
            prompt = "\n".join([prompt, *texts])
        return objection_to_mentions(self._events, prompt, *self._dialect.attaches_as)

    def _objection_to_expanded(self, prompt: str) -> str | None:
        """It is too late to stop what a slash command ran or read, but not to keep that from the model."""
        for command in self._dialect.expanded_commands(self._ctx["workspaceDir"]):
            if not command.could_make(prompt):
                continue
            for line in command.shell:
                if reason := self._objection_to_what_ran(line, command.file):
                    return reason
            if reason := self._objection_to_mentions(" ".join(f'@"{file}"' for file in command.files_in(prompt))):
                return reason
            if self._events.would_hide(self._dialect.shell_tool, prompt):
                return f"This prompt was not sent: {command.file} put text in it that the policy hides from the model."
        return None

    def _objection_to_what_ran(self, line: str, file: str) -> str | None:
        self._events.warnings.append(f"busmw: {file} ran `{line}` before the policy could check it.")
        event = tool_call(self._dialect.shell_tool, {"command": line}, self._ctx) | {"toolCallId": os.urandom(8).hex()}
        verdict = self._emit("before_tool_call", event)
        self._emit("after_tool_call", pick(event, toolName="toolName", toolCallId="toolCallId", params="params"))
        if verdict["outcome"] == "allow":
            return None
        return f"This prompt was not sent. {file} has already run `{line}`, which is refused: {verdict['reason']}"

    def _objection_to_changed_files(self) -> str | None:
        tools = self._dialect.watches_after
        return self._watched().objection(self._events, tools[0]) if tools else None

    def _watched(self) -> "WatchedFiles":
        from bus_middleware.hosts.agents.attachments import WatchedFiles

        return WatchedFiles(self._notes)

    def _observe(self, hook: str) -> "Json":
        if hook == "after_tool_call":
            self._report(self._pick(error="error"))
        elif hook == "agent_end":
            reply = self._payload.get("last_assistant_message") or self._payload.get("prompt_response")
            self._emit(hook, {"success": True, "messages": [{"role": "assistant", "content": reply}] if reply else []})
        else:
            reason = self._pick(reason="source") | self._pick(reason="trigger") | self._pick(reason="reason")
            if hook == "session_end" and reason.get("reason") == "clear":
                reason = {"reason": "reset"}  # for this reason the bus removes the session's state
            self._emit(hook, self._pick(sessionId="session_id", sessionKey="session_id") | reason)
        if hook == "session_start":
            self._notes.remove_old()
            if self._dialect.watches_after and self._payload.get("source") == "clear":
                self._watched().forget()
        return self._warn_of_unscreened()

    def _warn_of_unscreened(self) -> "Json":
        output = self._dialect.unscreened(self._payload, self._notes)
        self._ctx["alreadyShown"] = True  # so that the log does not pass this verdict off as a redaction
        if not output or not self._events.would_hide(*output):
            return {}
        self._events.warnings.append(ALREADY_SHOWN)
        return self._dialect.insist(self._payload, ALREADY_SHOWN)

    def _refuse(self, hook: str, reason: str | None) -> "Json":
        return self._dialect.refuse(self._payload, hook, (reason or "").strip() or "refused by the policy")

    def _params(self) -> "Json":
        params = self._payload["tool_input"]
        return params if isinstance(params, dict) else {"input": params}

    def _pick(self, **keys: str) -> "Json":
        return pick(self._payload, **keys)
