"""A guarded agent of the OpenAI Agents SDK. Its model is a script, so it needs no key.

Start a bus with the policy in docs/hosts/openai-agents.md, then run this.
"""

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from bus_middleware.integrations.openai_agents import approval_question, guard_agent


@function_tool
def pay(to: str, amount: int) -> str:
    """Pays someone."""
    print("paying", amount)
    return "paid"


set_tracing_disabled(True)
model = ScriptedModel(
    [
        [function_call("pay", {"to": "bo", "amount": 5000}, call_id="1")],
        [function_call("pay", {"to": "bo", "amount": 500}, call_id="2")],
        [assistant_message("Paid Bo.")],
    ]
)
agent = guard_agent(Agent("clerk", model=model, tools=[pay]))

result = Runner.run_sync(agent, "Pay Bo.")
print("the model is told:", model.calls[-1].input[-1]["output"])
while result.interruptions:
    state = result.to_state()
    for interruption in result.interruptions:
        print("approving", approval_question(state, interruption))  # a real program asks a person here
        state.approve(interruption)
    result = Runner.run_sync(agent, state)
print(result.final_output)
