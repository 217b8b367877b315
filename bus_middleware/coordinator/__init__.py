"""Drives the engine over a transport."""
