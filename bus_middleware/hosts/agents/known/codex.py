"""Codex."""

import os

from bus_middleware.hosts.agents.dialect import Dialect, specific

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.dialect import ReadSettings


class Codex(Dialect):
    name = "codex"
    manual_step = (
        "open /hooks in Codex and trust these hooks: it skips them until you do",
        "not checked: whether you have trusted the hooks in Codex's /hooks",
    )

    def rewrite_input(self, params: "Json") -> "Json":
        """Codex takes a rewrite only with "allow", which approves nothing there: its own prompt still follows."""
        return specific("PreToolUse", permissionDecision="allow", updatedInput=params)

    def settings_path(self) -> str:
        return f"{os.environ.get('CODEX_HOME') or '~/.codex'}/hooks.json"

    def switched_off(self, path: "Path", project: "Path", read: "ReadSettings") -> "Iterator[tuple[str, str]]":
        config = path.with_name("config.toml")
        features = read(config).get("features")
        if isinstance(features, dict) and features.get("hooks", features.get("codex_hooks")) is False:
            yield f"{config} turns hooks off", "set `hooks = true` under [features]"


AGENT = Codex()
