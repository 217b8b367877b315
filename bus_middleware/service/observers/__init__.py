"""Delivers the log's events to the plugins that observe them."""
