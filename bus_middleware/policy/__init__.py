"""The policy file, turned into a plugin and overrides."""

from bus_middleware.policy.loading import Policy, load_policy

__all__ = ["Policy", "load_policy"]
