"""A coordinator and plugins joined in memory, to test handlers with no broker."""

from bus_middleware.testing.local import local_bus

__all__ = ["local_bus"]
