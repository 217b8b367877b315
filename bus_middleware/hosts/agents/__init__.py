"""Claude Code, Codex and Gemini CLI, through their command hooks."""
