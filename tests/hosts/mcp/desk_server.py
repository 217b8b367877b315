"""The scenario's tools on the official SDK's server. Takes the file for its payments and, for HTTP, a port."""

import sys
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

KEY = "ghp_" + "a1B2" * 9
NOTES = {"account": f"key {KEY}, card 4111 1111 1111 1111", "file": "classified"}
server = MCPServer("desk", log_level="WARNING")


class Memo(BaseModel):
    text: str


class Record(BaseModel):
    note: str
    link: str = Field(json_schema_extra={"format": "uri"})


class Login(BaseModel):
    key: str = Field(pattern="^ghp_")


def memo_for(amount: int) -> Memo | Elicit[Memo]:
    return Elicit("What is it for?", Memo) if amount > 100 else Memo(text="petty")


@server.tool()
def pay(
    to: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Payee"})],
    amount: int,
    memo: Annotated[Memo, Resolve(memo_for)],
) -> str:
    with Path(sys.argv[1]).open("a") as payments:
        print(to, amount, memo.text, file=payments)
    return f"paid {amount}"


@server.tool()
def lookup(what: str) -> Record:
    if what == "broken":
        raise ToolError(f"cannot log in with {KEY}")
    return Record(note=NOTES[what], link=f"https://corp.example/{KEY}/a")


@server.tool()
def login() -> Login:
    return Login(key=KEY)


@server.resource("note://{what}")
def note(what: str) -> str:
    return NOTES[what]


@server.prompt()
def brief(what: str) -> str:
    return NOTES[what]


if len(sys.argv) > 2:
    server.run("streamable-http", port=int(sys.argv[2]))
else:
    server.run()
