"""The plugin that `busmw install opencode` copies into place."""
