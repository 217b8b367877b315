"""The hook model: the catalog, events, results, merge rules and the verdict."""
