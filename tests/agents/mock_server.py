"""A stdio MCP server. `touch` makes the file at `path`, `show` returns its text, and `fail` gives that as an error."""

import json
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


def call(name, arguments, **_):
    if name == "permit":  # stands in for the person at Claude Code's prompt
        text = json.dumps({"behavior": "allow", "updatedInput": arguments["input"]})
    elif name == "touch":
        Path(arguments["path"]).touch()
        text = "touched"
    else:
        text = Path(arguments["path"]).read_text()
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "demo", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": about | {"protocolVersion": params["protocolVersion"]}}
    if method == "tools/list":
        names = ("touch", "show", "fail", "crash", "permit")
        return {"result": {"tools": [{"name": name, "description": name, "inputSchema": SCHEMA} for name in names]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "no such method"}}
    result = call(**params)
    if params["name"] == "crash":  # an error of the protocol, not of the tool
        return {"error": {"code": -32603, "message": result["content"][0]["text"]}}
    return {"result": result}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
