"""Sends the events of one agent's session to the bus."""

import os
from time import monotonic

from bus_middleware.hosts.own_verdicts import refused_call
from bus_middleware.tools.links import UNSTABLE_REWRITE, with_new_links
from bus_middleware.tools.names import is_of_a_server
from bus_middleware.tools.paths import is_file_tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.client import Client
    from bus_middleware.hosts.agents.dialect import Dialect

PROBE = "busmw_probe"
"""The key by which `doctor` marks its payload."""


def pick(payload: "Json", **keys: str) -> "Json":
    """Those of the payload's fields that are there, under our names for them."""
    return {ours: payload[key] for ours, key in keys.items() if payload.get(key) is not None}


class Events:
    """`end` is the time, by `monotonic`, by which every verdict is needed."""

    def __init__(self, dialect: "Dialect", client: "Client", payload: "Json", end: float, workspace: str = "") -> None:
        self._client, self._end = client, end
        self.warnings: list[str] = []
        workspace = workspace or os.environ.get(dialect.workspace_variable) or os.getcwd()
        self.ctx: Json = {"host": "doctor" if PROBE in payload else dialect.name, "agentId": dialect.name}
        self.ctx |= {"cwd": payload.get("cwd") or workspace, "workspaceDir": workspace}
        if is_of_a_server(tool := str(payload.get("tool_name"))):  # it does not follow the agent's `cd`
            self.ctx["cwd"] = workspace
            self.ctx |= {"cwdUnknown": True} if is_file_tool(tool) and not dialect.sends_roots else {}
        self.ctx |= pick(payload, sessionKey="session_id", sessionId="session_id", subagentId="agent_id")
        self.ctx |= pick(payload, runId="prompt_id") | pick(payload, runId="turn_id")

    def emit(self, hook: str, event: "Json", approval: str = "nobody") -> "Json":
        left_ms = int((self._end - monotonic()) * 900)  # a tenth is kept for the verdict's way back
        body = {"event": event, "ctx": self.ctx, "deadlineMs": min(max(left_ms, 1), 600_000), "approval": approval}
        verdict = self._client.emit(hook, body)
        self.warnings += [warning for warning in verdict["warnings"] if warning not in self.warnings]
        return verdict

    def decide_call(self, event: "Json", approval: str) -> "Json":
        """As `ReconnectingBus.decide_call`, where the verdict is to ask only if the agent's own prompt decides."""
        for _ in range(2):
            verdict = self.emit("before_tool_call", event, approval)
            goes_on = verdict["outcome"] in ("allow", "ask")
            if not goes_on or not (again := with_new_links(event, verdict["result"], self.ctx)):
                return self._settled(verdict, approval)
            self.cancel_approval(verdict)
            event = again
        return refused_call(UNSTABLE_REWRITE)

    def _settled(self, verdict: "Json", approval: str) -> "Json":
        if verdict["outcome"] != "ask" or (
            approval == "prompt" and "approvers" not in verdict["result"]["requireApproval"]
        ):
            return verdict
        from bus_middleware.hosts.agents.waiting import final_verdict

        return final_verdict(self._client, verdict, self._end)

    def cancel_approval(self, verdict: "Json") -> None:
        if verdict["outcome"] == "ask":
            from bus_middleware.hosts.agents import asked

            asked.report(self._client, verdict["approval"], "cancelled")

    def screen(self, tool: str, text: str) -> str:
        """What the model may see of this output of a tool: the same text, a rewrite, or the reason to withhold it."""
        from bus_middleware.hosts.output import Output, joined, text_block

        output = Output([text_block(text)])
        changed = output.obey(self.emit("tool_result_persist", output.event({"toolName": tool})))
        return joined(output.blocks) if changed else text

    def would_hide(self, tool: str, text: str) -> bool:
        """Whether any of this output would be kept from the model. A handler that only adds to it hides nothing."""
        return bool(text.strip()) and text.strip() not in self.screen(tool, text)
