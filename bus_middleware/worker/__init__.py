"""Plugins, and the loop that serves them."""
