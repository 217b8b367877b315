"""Adapters. Each translates its host's events, adds what only the host knows, and obeys the verdict."""
