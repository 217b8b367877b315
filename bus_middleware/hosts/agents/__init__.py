"""Coding agents, through their command hooks."""
