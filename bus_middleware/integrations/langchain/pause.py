"""An approval as a LangGraph interrupt.

LangGraph runs a paused task again from its start, and replays old answers to it. So the ticket is kept with the
checkpoint, and an answer counts only for the question that it names.
"""

from collections.abc import Mapping
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import Resolution
from bus_middleware.hosts.python.values import fields_of, is_record
from bus_middleware.integrations.agent_guard import question_of
from bus_middleware.integrations.langchain.running import AsyncRun

_CHANNEL = "busmw_ticket"


class Pause:
    """Tickets are pending writes of tasks that do not exist, which no state, stream or input of the graph reaches."""

    def __init__(self, request: ToolCallRequest, run: AsyncRun) -> None:
        self._request, self._run = request, run
        self._settings = request.runtime.config.get("configurable", {})
        self._writes = 0

    @property
    def is_possible(self) -> bool:
        has_checkpointer = isinstance(self._settings.get("__pregel_checkpointer"), BaseCheckpointSaver)
        return has_checkpointer and self._request.runtime.execution_info is not None and _runs_alone(self._request)

    async def load(self) -> Json | None:
        if not (self._settings.get("__pregel_resuming") and self.is_possible):
            return None
        saver = self._settings["__pregel_checkpointer"]
        checkpoint = await self._run.call(saver.get_tuple, saver.aget_tuple, self._checkpoint())
        written = {task: value for task, _, value in (checkpoint and checkpoint.pending_writes) or ()}
        ticket: Json | None = None
        while (task := self._next_task()) in written:
            ticket, self._writes = written[task], self._writes + 1
        return ticket or None

    async def save(self, ticket: Json | None) -> None:
        """None marks the last ticket as used. A checkpointer never overwrites, so each write has a task of its own."""
        saver = self._settings["__pregel_checkpointer"]
        writes = [(_CHANNEL, ticket or {})]
        await self._run.call(saver.put_writes, saver.aput_writes, self._checkpoint(), writes, self._next_task())
        self._writes += 1

    def ask(self, ticket: Json) -> tuple[Resolution, str | None]:
        """Gives the decision and who made it, or raises LangGraph's interrupt."""
        call = self._request.tool_call
        question = question_of(ticket) | {"toolName": call["name"], "toolCallId": call["id"]}
        while isinstance(answer := interrupt(question), Mapping) and "id" in answer:
            if answer["id"] == question["id"]:
                decision, by = answer.get("decision"), answer.get("by")
                allows = decision in ("allow-once", "allow-always")
                return decision if allows else "deny", by if isinstance(by, str) else None  # type: ignore[return-value]
        return "deny", None

    def _checkpoint(self) -> RunnableConfig:
        task = self._request.runtime.execution_info
        assert task
        graph = task.checkpoint_ns.rpartition("|")[0]
        place = {"thread_id": task.thread_id, "checkpoint_ns": graph, "checkpoint_id": task.checkpoint_id}
        return {"configurable": place}

    def _next_task(self) -> str:
        task = self._request.runtime.execution_info
        assert task
        return str(uuid5(NAMESPACE_OID, f"{task.task_id} {self._request.tool_call['id']} {self._writes}"))


def _runs_alone(request: ToolCallRequest) -> bool:
    """Other calls of the same task would run a second time after a pause. `create_agent` sends each to its own."""
    if request.runtime.config.get("metadata", {}).get("langgraph_path", [None])[0] == "__pregel_push":
        return True
    state: Any = request.state
    lists = [state] if isinstance(state, list) else (fields_of(state) if is_record(state) else state).values()
    replies = (
        each for held in lists if isinstance(held, list) for each in reversed(held) if isinstance(each, AIMessage)
    )
    for reply in replies:
        if request.tool_call["id"] in (ids := [call["id"] for call in reply.tool_calls]):
            return len(ids) == 1
    return False
