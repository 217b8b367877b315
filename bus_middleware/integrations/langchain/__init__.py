"""Guards a LangChain agent, or a LangGraph `ToolNode`."""

from bus_middleware.integrations.langchain.middleware import GuardMiddleware

__all__ = ["GuardMiddleware"]
