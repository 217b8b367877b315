"""The plugin for OpenClaw, and its installer."""
