"""Guards an agent of the OpenAI Agents SDK."""

from bus_middleware.integrations.openai_agents.agent import guard_agent
from bus_middleware.integrations.openai_agents.saved import approval_question

__all__ = ["approval_question", "guard_agent"]
