"""The log: masking, storing and searching what coordinators record."""
