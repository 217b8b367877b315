"""The hook model: the catalog, event and result models, merge rules and wire messages."""
