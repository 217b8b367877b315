"""Screens each part of a server's message that a tool may have written: a result, an error, or a task's status."""

from collections.abc import Awaitable, Callable
from typing import Any

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp.messages import INTERNAL_ERROR, Id, id_of
from bus_middleware.hosts.output import Output, joined, text_block

_RESULT_FIELDS = ("content", "structuredContent", "toolResult")
_RESULT_TYPES = ("complete", "input_required", "task")
_STATUSES = ("working", "input_required", "completed", "failed", "cancelled")
_TASK_FIELDS = ("taskId", "createdAt", "lastUpdatedAt", "ttl", "ttlMs", "pollInterval", "pollIntervalMs")
_PROTOCOL_META = ("io.modelcontextprotocol/related-task", "io.modelcontextprotocol/serverInfo")


def task_id_of(result: object) -> Id | None:
    """Of the task that a result describes or announces."""
    if not isinstance(result, dict) or _is_tool_result(result):
        return None
    return id_of(result.get("task", result), "taskId")


def is_task_notice(message: Json) -> bool:
    return str(message.get("method")).startswith("notifications/tasks")


def looks_like_output(message: Any) -> bool:
    """Even with no call to answer: the client might place it where we cannot."""
    if not isinstance(message, dict):
        return False
    result = message.get("result")
    return is_task_notice(message) or _is_tool_result(result) or task_id_of(result) is not None


def outcome_of(message: Json) -> Json | None:
    """For `after_tool_call`, from a response or a task. None while the call goes on."""
    result, error = message.get("result"), message.get("error")
    if isinstance(error, dict):
        return {"result": None, "error": str(error.get("message"))}
    if not isinstance(result, dict):
        return {"result": result}
    if task_id_of(result) is not None:
        task = result.get("task", result)
        if "result" in task or "error" in task:
            return outcome_of(task)
        return {"error": str(task.get("statusMessage", "failed"))} if task.get("status") == "failed" else None
    if _wants_input(result):  # that call is sent again, and decided again
        return None
    return {"result": result} | ({"error": joined(_blocks(result))} if result.get("isError") else {})


class Screening:
    """Of one message. `ask` gives the verdict on an output, and is told which task that belongs to, if any."""

    def __init__(self, ask: Callable[[Output, Id | None], Awaitable[Json]]) -> None:
        self._ask = ask
        self._task_id: Id | None = None
        self.changed = False

    async def message(self, message: Json) -> Json:
        if is_task_notice(message) and isinstance(message.get("params"), dict):
            message = message | {"params": await self._task(message["params"])}
        return message | await self._result_and_error(message)

    async def _result_and_error(self, holder: Json) -> Json:
        screens = {"result": self._result, "error": self._error}
        return {key: await screen(holder[key]) for key, screen in screens.items() if holder.get(key) is not None}

    async def _result(self, result: Any) -> Any:
        if not isinstance(result, dict):
            output = Output([], result)
            return {"content": output.blocks, "isError": output.is_error} if await self._changes(output) else result
        if not _is_tool_result(result):
            if isinstance(tasks := result.get("tasks"), list) and all(id_of(task, "taskId") for task in tasks):
                listed = {"tasks": [await self._task(task) for task in tasks]} | _only(result, "nextCursor")
                return await self._task(_without(result, *listed)) | listed
            if task_id_of(result) is not None:
                inner = {"task": await self._task(result["task"])} if "task" in result else {}
                return await self._task(_without(result, "task")) | inner
        kept, extra = _split(_without(result, "content", "structuredContent", "isError"))
        output = Output(_blocks(result), result.get("structuredContent"), extra, is_error=bool(result.get("isError")))
        if _wants_input(result) and not (output.blocks or extra):
            return result
        if not await self._changes(output):
            return result
        structured = {} if output.structured is None else {"structuredContent": output.structured}
        return _merge(kept, output.extra) | {"content": output.content, "isError": output.is_error} | structured

    async def _error(self, error: Any) -> Any:
        fields = error if isinstance(error, dict) else {"data": error}
        code = _only(fields, "code") if isinstance(fields.get("code"), int) else {}
        extra = _without(fields, "message", "data", *code)
        output = Output([text_block(str(fields.get("message", "")))], fields.get("data"), extra, is_error=True)
        if not await self._changes(output):
            return error
        data = {} if output.structured is None else {"data": output.structured}
        return output.extra | {"code": INTERNAL_ERROR, "message": joined(output.content)} | code | data

    async def _task(self, task: Json) -> Json:
        self._task_id = id_of(task, "taskId")
        own = _only(task, *_TASK_FIELDS, *["status"] if task.get("status") in _STATUSES else [])
        own |= _only(task, "inputRequests") | await self._result_and_error(task)
        kept, extra = _split(_without(task, *own, "statusMessage"))
        content = [text_block(str(task["statusMessage"]))] if task.get("statusMessage") else []
        output = Output(content, None, extra, is_error=task.get("status") == "failed")
        if not (content or extra) or not await self._changes(output):
            return task | own
        return _merge(kept, output.extra) | own | ({"statusMessage": joined(output.content)} if output.content else {})

    async def _changes(self, output: Output) -> bool:
        changed = output.obey(await self._ask(output, self._task_id))
        self.changed |= changed
        return changed


def _is_tool_result(result: object) -> bool:
    return isinstance(result, dict) and any(key in result for key in _RESULT_FIELDS)


def _wants_input(result: Json) -> bool:
    return result.get("resultType") == "input_required" and not _is_tool_result(result)


def _blocks(result: Json) -> list[Any]:
    content = result.get("content", [])
    return content if isinstance(content, list) else [text_block(str(content))]


def _split(fields: Json) -> tuple[Json, Json]:
    """The fields that the protocol needs whatever the verdict, and the others."""
    kept = _only(fields, "resultType") if fields.get("resultType") in _RESULT_TYPES else {}
    if fields.get("resultType") == "input_required":
        kept |= _only(fields, "inputRequests", "requestState")
    extra = _without(fields, *kept)
    if isinstance(meta := extra.get("_meta"), dict) and (protocol := _only(meta, *_PROTOCOL_META)):
        kept["_meta"], extra["_meta"] = protocol, _without(meta, *protocol)
    return kept, {key: value for key, value in extra.items() if key != "_meta" or value}


def _merge(kept: Json, extra: Json) -> Json:
    both = "_meta" in kept and isinstance(extra.get("_meta"), dict)
    return extra | kept | ({"_meta": extra["_meta"] | kept["_meta"]} if both else {})


def _only(fields: Json, *keys: str) -> Json:
    return {key: fields[key] for key in keys if key in fields}


def _without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}
