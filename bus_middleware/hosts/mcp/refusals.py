"""The answer to a refused call. It is a tool's error and not the protocol's, so that the model reads it."""

import secrets
from datetime import UTC, datetime

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.mcp import messages
from bus_middleware.hosts.mcp.messages import Id, id_of
from bus_middleware.hosts.mcp.recent import Recent
from bus_middleware.hosts.output import text_block


class Refusals:
    """A client that asked for a task takes nothing else, so it gets one that the proxy answers for."""

    def __init__(self) -> None:
        self._tasks: Recent[Id | None, tuple[Json, Json]] = Recent()

    def refuse(self, request: Json, reason: str) -> Json:
        result: Json = {"content": [text_block(reason)], "isError": True}
        if not isinstance(request["params"].get("task"), dict):
            return messages.response(request, result)
        task_id, now = f"busmw-{secrets.token_hex(16)}", datetime.now(UTC).isoformat()
        # Of a `failed` task, the official TypeScript client fetches no result and shows no reason.
        task = {"taskId": task_id, "status": "completed", "statusMessage": reason}
        self._tasks[task_id] = task | {"createdAt": now, "lastUpdatedAt": now, "ttl": None}, result
        return messages.response(request, result | {"task": self._tasks[task_id][0]})

    def answer(self, request: Json) -> Json | None:
        """To a request about a task, if that is one of ours."""
        if (task_id := id_of(request.get("params"), "taskId")) not in self._tasks:
            return None
        task, result = self._tasks[task_id]
        match messages.method_of(request):
            case "tasks/get":
                return messages.response(request, task)
            case "tasks/result":
                related = {"io.modelcontextprotocol/related-task": {"taskId": task_id}}
                return messages.response(request, result | {"_meta": related})
        return messages.error(id_of(request), messages.INVALID_PARAMS, "that task has ended")
