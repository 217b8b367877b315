"""An MCP server that answers as each call's `reply` argument says, and otherwise with the line that it was sent."""

import json
import sys


def answer(request, line):
    params = request.get("params", {})
    if request["method"] == "exit":
        sys.exit(7)
    arguments = params.get("arguments", params)
    reply = json.loads(bytes.fromhex(arguments["reply"])) if "reply" in arguments else {"result": {"line": line}}
    return {"jsonrpc": "2.0", "id": request["id"]} | reply


for line in sys.stdin:
    message = json.loads(line)
    if isinstance(message, list):
        print(json.dumps([answer(request, line) for request in message]), flush=True)
    elif "id" in message:
        print(json.dumps(answer(message, line)), flush=True)
