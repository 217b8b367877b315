"""The plugin for OpenClaw. `hosts/setup` installs it."""
