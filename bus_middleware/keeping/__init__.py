"""Approvals and plugin state, over any store: JetStream in the service, memory under `local_bus`."""
