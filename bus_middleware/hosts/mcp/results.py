"""Screens each part of a message that the model may read: a result, an error, a task, a resource or a prompt."""

from collections.abc import Awaitable, Callable
from typing import Any

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp.messages import INTERNAL_ERROR, Id, id_of, object_at
from bus_middleware.hosts.output import Output, joined, text_block

_RESULT_FIELDS = ("content", "structuredContent", "toolResult")
_RESULT_TYPES = ("complete", "input_required", "task")
_STATUSES = ("working", "input_required", "completed", "failed", "cancelled")
_TASK_FIELDS = ("taskId", "createdAt", "lastUpdatedAt", "ttl", "ttlMs", "pollInterval", "pollIntervalMs")
_ROLES = ("user", "assistant")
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
    is_content = _is_tool_result(result) or _is_resource(result) or _is_prompt(result)
    return is_content or is_task_notice(message) or task_id_of(result) is not None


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
    if wants_input(result):  # that call is sent again
        return None
    return {"result": result} | ({"error": joined(_blocks(result))} if result.get("isError") else {})


def with_note(holder: Json, note: str) -> Json:
    """A response or a task, with a text for the model after its content. A call that goes on has no place for one."""
    result, error = holder.get("result"), holder.get("error")
    if isinstance(error, dict):
        return holder | {"error": error | {"message": f"{error.get('message', '')}\n{note}"}}
    if not isinstance(result, dict) or wants_input(result):
        return holder
    if _is_resource(result):
        result = result | {"contents": [*result["contents"], {"uri": "busmw:note", "text": note}]}
    elif _is_prompt(result):
        result = result | {"messages": [*result["messages"], {"role": "user", "content": text_block(note)}]}
    elif task_id_of(result) is not None:
        result = with_note(result, note)
    elif _is_tool_result(result):
        result = result | {"content": [*_blocks(result), text_block(note)]}
    return holder | {"result": result}


class Screening:
    """Of one message. `ask` gives the verdict on an output, and is told which task that belongs to, if any."""

    def __init__(self, ask: Callable[[Output, Id | None], Awaitable[Json]]) -> None:
        self._ask = ask
        self._task_id: Id | None = None
        self.changed = False

    async def message(self, message: Json) -> Json:
        if is_task_notice(message) and isinstance(message.get("params"), dict):
            message = message | {"params": await self._task(message["params"])}
        if message.get("error") is None and (_is_resource(result := message.get("result")) or _is_prompt(result)):
            return _without(message, "result") | await self._resource_or_prompt(message["result"])
        return message | await self._result_and_error(message)

    async def _resource_or_prompt(self, result: Json) -> Json:
        """Neither has `isError`, so a refusal is the protocol's error."""
        key = "contents" if _is_resource(result) else "messages"
        kept, extra = _split(_without(result, key))
        if isinstance(result.get("ttlMs"), int) and result.get("cacheScope") in ("private", "public"):
            kept |= {name: extra.pop(name) for name in ("ttlMs", "cacheScope")}
        items = result[key]
        if key == "contents":
            output = Output([{"type": "resource", "resource": item} for item in items], None, extra)
        else:
            unusual = [item for item in items if not _is_plain_message(item)]
            output = Output([object_at(item, "content") for item in items], unusual or None, extra)
        if not await self._changes(output):
            return {"result": result}
        if output.refused:
            return {"error": {"code": INTERNAL_ERROR, "message": joined(output.content)}}
        new = _as_contents(output.content) if key == "contents" else _as_messages(output.content, items)
        return {"result": _merge(kept, output.extra) | {key: new}}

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
        if wants_input(result) and not (output.blocks or extra):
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


def _is_resource(result: object) -> bool:
    return isinstance(result, dict) and isinstance(result.get("contents"), list) and not _is_tool_result(result)


def _is_prompt(result: object) -> bool:
    return isinstance(result, dict) and isinstance(result.get("messages"), list) and not _is_tool_result(result)


def wants_input(result: Json) -> bool:
    return result.get("resultType") == "input_required" and not _is_tool_result(result)


def _blocks(result: Json) -> list[Any]:
    content = result.get("content", [])
    return content if isinstance(content, list) else [text_block(str(content))]


def _is_plain_message(item: object) -> bool:
    is_pair = isinstance(item, dict) and item.keys() == {"role", "content"} and item["role"] in _ROLES
    return is_pair and bool(object_at(item, "content"))


def _as_contents(blocks: list[Any]) -> list[Json]:
    """A handler may have put a text in the place of a resource."""
    return [object_at(block, "resource") or {"uri": "busmw:note", "text": joined([block])} for block in blocks]


def _as_messages(blocks: list[Any], old: list[Any]) -> list[Json]:
    """If a handler has added or dropped blocks, whose words they are is no longer known."""
    roles = [object_at(item).get("role") for item in old] if len(old) == len(blocks) else [None] * len(blocks)
    pairs = zip(roles, blocks, strict=True)
    return [{"role": role if role in _ROLES else "user", "content": block} for role, block in pairs]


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
