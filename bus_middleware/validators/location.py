"""Where a call runs, which workspace bounds it, and where its paths lead, from what its host has sent."""

from bus_middleware.hooks.events import ToolCall
from bus_middleware.validators.places import absolute, within
from bus_middleware.worker.context import Context

UNKNOWN_FOLDER = "the folder that this tool starts from is not certain for this call (see `busmw mcp --root`)"


class Location:
    """`default_cwd` is for a host that sends no folder. One that sends no workspace has its `cwd` taken for that."""

    def __init__(self, event: ToolCall, ctx: Context, default_cwd: str) -> None:
        self._resolved, self._linked = event.resolved_paths or {}, event.linked_paths or {}
        sent = ctx.wire()
        self._sent_cwd, self._sent_workspace = sent.get("cwd"), sent.get("workspaceDir")
        self.has_workspace = bool(self._sent_workspace)
        self.cwd_unknown = bool(sent.get("cwdUnknown"))
        self.cwd = absolute(self._sent_cwd or self._sent_workspace or ".", default_cwd)
        self.workspace = absolute(self._sent_workspace, default_cwd) if self._sent_workspace else self.cwd

    def places(self, given: str) -> set[str]:
        """Where the host says that a text leads; empty if it does not say."""
        places = {*self._linked.get(given, ()), self._resolved.get(given)}
        return {absolute(place, self.cwd) for place in places if place is not None}

    @property
    def real_cwd(self) -> str:
        if not (self._linked or self._resolved):
            return self.cwd
        return min(self.places(self._sent_cwd or self.cwd) or self.places(self.cwd) or [self.cwd])

    @property
    def real_workspace(self) -> str:
        if not (self._linked or self._resolved):
            return self.workspace
        if not self._sent_workspace:
            return self.real_cwd
        return min(self.places(self._sent_workspace) or self.places(self.workspace) or [self.workspace])

    def as_in_workspace(self, real_path: str) -> str:
        """A real path, spelled through the workspace's own name if it lies there."""
        real = self.real_workspace
        if real == self.workspace:
            return real_path
        return absolute(f".{real_path.removeprefix(real)}", self.workspace) if within(real_path, real) else real_path
