"""Runs a stdio MCP server, and passes its tools' results through `tool_result_persist`. Other lines go untouched.

No hook can redact an MCP error. The calls themselves are left to the hooks.
"""

import os
import sys
from _thread import start_new_thread

from bus_middleware.hosts.agents.filtering import FilterLink, exit_code, start, write_all
from bus_middleware.hosts.output import Output, joined, text_block
from bus_middleware.hosts.own_verdicts import unchecked
from bus_middleware.quick_json import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json


def run(link: FilterLink, command: list[str], *, successes: bool) -> int:
    """Without `successes`, only errors are screened."""
    (its_input, requests), (replies, its_output) = os.pipe(), os.pipe()
    pid = start(command, {0: its_input, 1: its_output})
    os.close(its_input)
    os.close(its_output)
    tools: dict[str, str] = {}
    start_new_thread(_pass_requests, (requests, tools))
    with open(replies, "rb") as lines:
        for line in lines:
            reply = _message(line) if tools else {}
            tool = None if "method" in reply else tools.pop(str(reply.get("id")), None)
            # The hook sees every success too, and withholds it if the bus is down.
            if tool and (_is_error(reply) or (successes and link.is_reachable())):
                line = _screened(link, tool, reply) or line
            write_all(1, line)
    return exit_code(os.waitpid(pid, 0)[1])


def _pass_requests(server: int, tools: dict[str, str]) -> None:
    """Notes the tool of each call in `tools`, by the request's id."""
    try:
        for line in sys.stdin.buffer:
            request = _message(line)
            if request.get("method") == "tools/call" and isinstance(request.get("params"), dict):
                tools[str(request.get("id"))] = str(request["params"].get("name"))
            write_all(server, line)
    except BrokenPipeError:
        return
    finally:
        os.close(server)


def _message(line: bytes) -> "Json":
    try:
        message = loads(line.decode(errors="replace").encode())
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def _is_error(reply: "Json") -> bool:
    return not isinstance(reply.get("result"), dict) or bool(reply["result"].get("isError"))


def _screened(link: FilterLink, tool: str, reply: "Json") -> bytes | None:
    """None if it may pass as it is."""
    key = "result" if isinstance(reply.get("result"), dict) else "error"
    try:
        output = Output([], reply.get(key), is_error=_is_error(reply))
        if not output.obey(link.events().emit("tool_result_persist", output.event({"toolName": tool}))):
            return None
        body = _failure(joined(output.blocks)) if output.refused else {key: output.structured}
    except Exception as error:
        body = _failure(unchecked("tool_result_persist", str(error))["reason"])
    return dumps({"jsonrpc": "2.0", "id": reply["id"]} | body).encode() + b"\n"


def _failure(reason: str) -> "Json":
    return {"result": {"content": [text_block(reason)], "isError": True}}
