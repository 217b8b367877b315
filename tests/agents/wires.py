"""The four model APIs that the agents speak: how to read a request, and how to answer with one tool call or "done"."""

import json
from typing import NamedTuple


class Request(NamedTuple):
    prompts: str
    results: list[str]
    tools: dict[str, dict]


def _text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Messages:
    def read(self, body):
        contents = [message["content"] for message in body["messages"] if message["role"] == "user"]
        blocks = [block for each in contents for block in ([{"text": each}] if isinstance(each, str) else each)]
        return Request(
            " ".join(block.get("text", "") for block in blocks),
            [_text(block.get("content", "")) for block in blocks if "tool_use_id" in block],
            {tool["name"]: tool.get("input_schema", {}) for tool in body.get("tools", ())},
        )

    def answer(self, call_id, step):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
        if step:
            block = {"type": "tool_use", "id": call_id, "name": step[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": call_id, "type": "message", "role": "assistant", "model": "mock", "content": []}
        return [
            {"type": "message_start", "message": message | {"usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if step else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    def read(self, body):
        items = body["input"]
        tools = [*(body.get("tools") or ()), *(tool for item in items for tool in item.get("tools", ()))]
        return Request(
            _text([item for item in items if item.get("role") == "user" or item.get("type") == "agent_message"]),
            [_text(item.get("output")) for item in items if item.get("type", "").endswith("_output")],
            dict(self._named(tools)),
        )

    def _named(self, tools, prefix=""):
        for tool in tools:
            if tool["type"] == "namespace":
                yield from self._named(tool["tools"], f"{tool['name']}.")
            else:
                yield prefix + tool.get("name", tool["type"]), tool.get("parameters", {})

    def answer(self, call_id, step):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
        if step:
            namespace, _, name = step[0].rpartition(".")
            item = {"type": "function_call", "arguments": json.dumps(step[1])}
            if isinstance(step[1], str):
                item = {"type": "custom_tool_call", "input": step[1]}
            item |= {"call_id": call_id, "name": name} | ({"namespace": namespace} if namespace else {})
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        return [
            {"type": "response.created", "response": {"id": call_id}},
            {"type": "response.output_item.done", "output_index": 0, "item": item | {"id": f"item_{call_id}"}},
            {"type": "response.completed", "response": {"id": call_id, "usage": usage}},
        ]


class Chat:
    def read(self, body):
        tools = [tool[tool["type"]] for tool in body.get("tools", ())]
        return Request(
            _text([message["content"] for message in body["messages"] if message["role"] == "user"]),
            [_text(message["content"]) for message in body["messages"] if message["role"] == "tool"],
            {tool["name"]: tool.get("parameters", {}) for tool in tools},
        )

    def answer(self, call_id, step):
        delta = {"content": "done"}
        if step:
            function = {"name": step[0], "arguments": json.dumps(step[1])}
            delta = {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
        chunk = {"id": call_id, "object": "chat.completion.chunk", "created": 1, "model": "mock"}
        end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if step else "stop"}
        return [
            chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta, "finish_reason": None}]},
            chunk | {"choices": [end], "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}},
            "[DONE]",
        ]


class GenerateContent:
    def read(self, body):
        parts = [part for content in body["contents"] if content.get("role") == "user" for part in content["parts"]]
        tools = [tool for group in body.get("tools", ()) for tool in group.get("functionDeclarations", ())]
        return Request(
            " ".join(part.get("text", "") for part in parts),
            [_text(part["functionResponse"]["response"]) for part in parts if "functionResponse" in part],
            {tool["name"]: tool.get("parametersJsonSchema", {}) for tool in tools},
        )

    def answer(self, call_id, step):
        part = {"functionCall": {"id": call_id, "name": step[0], "args": step[1]}} if step else {"text": "done"}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}]


WIRES = {
    "/messages": Messages(),
    "/responses": Responses(),
    "/chat/completions": Chat(),
    ":streamGenerateContent": GenerateContent(),
    ":generateContent": GenerateContent(),
}
"""By the end of the request's path."""
