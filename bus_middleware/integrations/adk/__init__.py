"""Google's Agent Development Kit: `App(..., plugins=[GuardPlugin()])` guards every agent of the app."""

from bus_middleware.integrations.adk.plugin import GuardPlugin

__all__ = ["GuardPlugin"]
