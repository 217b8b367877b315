"""An MCP server that answers as each call's `reply` argument says, and otherwise with the line that it was sent.

It lists the tools in the file that TOOLS names, one a page.
"""

import json
import os
import sys
from pathlib import Path


def answer(request, line):
    params = request.get("params", {})
    if request["method"] == "exit":
        sys.exit(7)
    if request["method"] == "tools/list" and "reply" not in params:
        tools = json.loads(Path(os.environ["TOOLS"]).read_text()) if "TOOLS" in os.environ else []
        at = int(params.get("cursor", 0))
        more = {"nextCursor": str(at + 1)} if tools[at + 1 :] else {}
        return {"jsonrpc": "2.0", "id": request["id"], "result": {"tools": tools[at : at + 1]} | more}
    arguments = params.get("arguments", params)
    if "inputResponses" in params:
        arguments = {}
    reply = json.loads(bytes.fromhex(arguments["reply"])) if "reply" in arguments else {"result": {"line": line}}
    return {"jsonrpc": "2.0", "id": request["id"]} | reply


for line in sys.stdin:
    message = json.loads(line)
    if isinstance(message, list):
        print(json.dumps([answer(request, line) for request in message]), flush=True)
    elif "id" in message:
        print(json.dumps(answer(message, line)), flush=True)
