"""What `GuardMiddleware` adds to one 1 KB tool call: the time of the graph's `tools` step."""

import asyncio
from statistics import median
from time import perf_counter

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.adapters import own_bus
from bus_middleware.integrations.langchain import GuardMiddleware

ROUNDS = 300


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def say(text: str) -> str:
    """Says something."""
    return "ok"


def agent(middleware: list):
    call = AIMessage("", tool_calls=[{"name": "say", "args": {"text": "x" * 1024}, "id": "1"}])
    model = ScriptedModel(responses=[call, AIMessage("Done.")])
    return create_agent(model, [say], middleware=middleware, checkpointer=InMemorySaver())


async def step_ms(graph, thread: str, is_async: bool) -> float:
    run = {"messages": ["Go."]}, {"configurable": {"thread_id": thread}}
    if is_async:
        steps = [(update, perf_counter()) async for update in graph.astream(*run)]
    else:
        steps = [(update, perf_counter()) for update in graph.stream(*run)]
    (_, called), (update, returned), _ = steps[-3:]
    assert update["tools"]["messages"][0].content == "ok"
    return (returned - called) * 1000


async def report() -> None:
    graphs = agent([GuardMiddleware()]), agent([])
    for mode in ("sync", "async"):
        turns = [[await step_ms(each, f"{mode}{n}", mode == "async") for each in graphs] for n in range(ROUNDS)]
        guarded, plain = map(median, zip(*turns, strict=True))
        print(f"LangChain {mode}, 1 KB: adds {guarded - plain:.2f} ms ({guarded:.2f} guarded, {plain:.2f} unguarded)")


if __name__ == "__main__":
    with own_bus():
        asyncio.run(report())
