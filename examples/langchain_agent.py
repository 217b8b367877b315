"""A LangChain agent that is guarded as a whole. Its model is a script, so it needs no key.

Start a bus with the policy in docs/hosts/langchain.md, then run this.
"""

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from bus_middleware.integrations.langchain import GuardMiddleware


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def pay(to: str, amount: int) -> str:
    """Pays someone."""
    return f"paid {to} {amount}"


def paying(amount: int) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": "pay", "args": {"to": "Ann", "amount": amount}, "id": f"pay-{amount}"}])


model = ScriptedModel(responses=[paying(5000), paying(500), AIMessage("Done.")])
agent = create_agent(model, [pay], middleware=[GuardMiddleware()], checkpointer=InMemorySaver())
config = {"configurable": {"thread_id": "example"}}

state = agent.invoke({"messages": ["Pay Ann."]}, config)
question = state["__interrupt__"][0].value
print("a person allows:", question["description"])
state = agent.invoke(Command(resume={"id": question["id"], "decision": "allow-once"}), config)
for message in state["messages"]:
    if message.text:
        print(message.text)
