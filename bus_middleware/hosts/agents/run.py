"""One run of the command hook: the agent's payload in, the events that it stands for, and the agent's answer out."""

import os
import sys
from time import monotonic

from bus_middleware.hosts.agents.dialect import specific
from bus_middleware.hosts.own_verdicts import refused_call
from bus_middleware.quick_json import dumps
from bus_middleware.tools.links import UNSTABLE_REWRITE, tool_call, with_new_links
from bus_middleware.tools.names import is_of_a_server
from bus_middleware.tools.paths import is_file_tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.client import Client
    from bus_middleware.hosts.agents.dialect import Dialect

PROBE = "busmw_probe"
"""The key by which `doctor` marks its payload."""


class Run:
    def __init__(self, dialect: "Dialect", client: "Client", payload: "Json", end: float) -> None:
        self._dialect, self._client, self._payload, self._end = dialect, client, payload, end
        self._warnings: list[str] = []
        workspace = os.environ.get(dialect.workspace_variable) or os.getcwd()
        self._ctx: Json = {"host": "doctor" if PROBE in payload else dialect.name, "agentId": dialect.name}
        self._ctx |= {"cwd": payload.get("cwd") or workspace, "workspaceDir": workspace}
        if is_of_a_server(tool := str(payload.get("tool_name"))):  # it does not follow the agent's `cd`
            self._ctx["cwd"] = workspace
            self._ctx |= {"cwdUnknown": True} if is_file_tool(tool) and not dialect.sends_roots else {}
        self._ctx |= self._pick(sessionKey="session_id", sessionId="session_id", subagentId="agent_id")
        self._ctx |= self._pick(runId="prompt_id") | self._pick(runId="turn_id")

    def answer(self, hook: str) -> "Json":
        deciders = {
            "before_tool_call": self._before_tool,
            "tool_result_persist": self._after_tool,
            "before_agent_run": self._prompt,
        }
        answer = deciders[hook]() if hook in deciders else self._observe(hook)
        return answer | {"systemMessage": "\n".join(self._warnings)} if self._warnings else answer

    def _before_tool(self) -> "Json":
        if reason := self._dialect.cannot_check(self._payload["tool_name"], self._params(), self._ctx["cwd"]):
            return self._dialect.refuse("before_tool_call", reason)
        event = tool_call(self._payload["tool_name"], self._params(), self._ctx) | self._pick(toolCallId="tool_use_id")
        prompts = self._dialect.prompts(self._payload)
        probe = PROBE in self._payload
        verdict = self._decide_call(event, "nobody" if probe else "ask" if prompts else "wait")
        if probe:
            print(dumps(verdict), file=sys.stderr)
        asks = verdict["outcome"] == "ask" and prompts
        if verdict["outcome"] != "allow" and not asks:
            return self._refuse("before_tool_call", verdict)
        params = verdict["result"].get("params")
        if params is not None and not isinstance(self._payload["tool_input"], dict):
            self._cancel_approval(verdict)
            return self._dialect.refuse(
                "before_tool_call", "The policy rewrote this call, and its tool takes no rewrite."
            )
        if not asks:
            return {} if params is None else self._dialect.rewrite_input(params)
        from bus_middleware.hosts.agents import asked

        asked.remember(self._client, event.get("toolCallId"), verdict)
        rewrite = {} if params is None else {"updatedInput": params}
        return specific("PreToolUse", permissionDecision="ask", permissionDecisionReason=verdict["reason"], **rewrite)

    def _decide_call(self, event: "Json", approval: str) -> "Json":
        """As `ReconnectingBus.decide_call`, where the verdict may also be to ask."""
        for _ in range(2):
            verdict = self._emit("before_tool_call", event, approval)
            goes_on = verdict["outcome"] in ("allow", "ask")
            if not goes_on or not (again := with_new_links(event, verdict["result"], self._ctx)):
                return verdict
            self._cancel_approval(verdict)
            event = again
        return refused_call(UNSTABLE_REWRITE)

    def _cancel_approval(self, verdict: "Json") -> None:
        if verdict["outcome"] == "ask":
            from bus_middleware.hosts.agents import asked

            asked.report(self._client, verdict["approval"], "cancelled")

    def _after_tool(self) -> "Json":
        from bus_middleware.hosts.output import Output, joined

        response = self._payload.get("tool_response")
        error = response.get("error") if isinstance(response, dict) else None
        tag_keys = self._dialect.tag_keys(self._payload)
        output = Output([], self._dialect.shown(response), is_error=bool(error), tag_keys=tag_keys)
        call = self._pick(toolName="tool_name", toolCallId="tool_use_id")
        changed = output.obey(self._emit("tool_result_persist", output.event(call)))
        text, failed = joined(output.blocks), error or output.refused  # a withheld result cannot show a success
        self._report({"result": output.structured} | ({"error": text or "the tool failed"} if failed else {}))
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
        verdict = self._emit("before_agent_run", event)
        if verdict["outcome"] != "allow":
            return self._refuse("before_agent_run", verdict)
        verdict = self._emit("agent_turn_prepare", event)
        if verdict["outcome"] != "allow":
            return self._refuse("before_agent_run", verdict)
        context = "\n\n".join(filter(None, map(verdict["result"].get, ("prependContext", "appendContext"))))
        return specific(self._payload["hook_event_name"], additionalContext=context) if context else {}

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
        return {}

    def _emit(self, hook: str, event: "Json", approval: str = "nobody") -> "Json":
        left_ms = int((self._end - monotonic()) * 900)  # a tenth is kept for the verdict's way back
        body = {"event": event, "ctx": self._ctx, "deadlineMs": min(max(left_ms, 1), 600_000), "approval": approval}
        verdict = self._client.emit(hook, body)
        self._warnings += [warning for warning in verdict["warnings"] if warning not in self._warnings]
        return verdict

    def _refuse(self, hook: str, verdict: "Json") -> "Json":
        return self._dialect.refuse(hook, (verdict["reason"] or "").strip() or "refused by the policy")

    def _params(self) -> "Json":
        params = self._payload["tool_input"]
        return params if isinstance(params, dict) else {"input": params}

    def _pick(self, **keys: str) -> "Json":
        """Those of the payload's fields that are there, under our names for them."""
        return {ours: self._payload[key] for ours, key in keys.items() if self._payload.get(key) is not None}
