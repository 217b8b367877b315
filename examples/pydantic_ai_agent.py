"""A Pydantic AI agent whose tool is guarded. Its model is a script, so it needs no key.

Start a bus whose policy has the `paths` validator (`busmw init && busmw up`), then run this in the same folder.
"""

from pathlib import Path

from pydantic_ai import Agent, ModelMessage, ModelResponse, ModelRetry, RunContext, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from bus_middleware import Refused, guard

PATHS = ["private/.env", "notes.txt"]


def scripted_model(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Tries a file that it should leave alone, reads the refusal, and tries another."""
    turn = len(messages) // 2
    if turn:
        print("the model is told:", messages[-1].parts[0].content)
    if turn == len(PATHS):
        return ModelResponse([TextPart("Saved.")])
    return ModelResponse([ToolCallPart("write_file", {"path": PATHS[turn], "content": "Buy milk."})])


def ask_to_retry(refusal: Refused) -> None:
    raise ModelRetry(refusal.reason)


agent = Agent(FunctionModel(scripted_model))


@agent.tool
@guard(on_refusal=ask_to_retry, ctx={"agentId": "notes"})
def write_file(ctx: RunContext, path: Path, content: str) -> str:
    """Writes a text file."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    return f"wrote {path}"


print(agent.run_sync("Save a note.").output)
