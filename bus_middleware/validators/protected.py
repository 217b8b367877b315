"""The files that a `shell` or `paths` validator guards: those of the policy's `protect`, and its own."""

from functools import lru_cache
from typing import Literal, NamedTuple

from bus_middleware.tools.paths import MAX_PATH
from bus_middleware.validators.base import Site
from bus_middleware.validators.globs import Globs
from bus_middleware.validators.places import Placed
from bus_middleware.validators.refusals import lift_by_adding, lift_by_removing

FileClass = Literal["ours", "readOnly", "secret"]


class FileList(NamedTuple):
    kind: FileClass
    key: str
    """Where it is in the policy."""
    globs: Globs
    entries: dict[str, str]
    """Each glob, with the entry as the policy spells it."""

    def lift(self, glob: str, path: str) -> str:
        """A note on how to let through a call that reaches `glob` by way of `path`."""
        rule = self.key.rpartition(".")[2]
        if self.globs.match(path) and not set(path) & set("*?[{"):
            return lift_by_adding(rule, f"!{path}", self.key)
        return lift_by_removing(rule, self.entries[glob], self.key)


class ProtectedFiles:
    def __init__(self, options: Placed, site: Site, option: str, own: list[str]) -> None:
        """`own` is the value of the validator's `option`, whose files are guarded as `ours` are."""
        declared: list[tuple[FileClass, str, list[str]]] = [
            ("ours", site.option(option), own),
            ("ours", f"{site.origin}protect.ours", site.protect.ours),
            ("readOnly", f"{site.origin}protect.readOnly", site.protect.read_only),
            ("secret", f"{site.origin}protect.secret", site.protect.secret),
        ]
        self.lists = []
        for kind, key, listed in declared:
            if entries := {glob: entry for entry in listed for glob in options.globs([entry], site)}:
                self.lists.append(FileList(kind, key, Globs(list(entries)), entries))
        self.secret = next((files.globs for files in self.lists if files.kind == "secret"), Globs([]))
        self._match_any = lru_cache(4096)(Globs([glob for files in self.lists for glob in files.globs.globs]).match)

    def may_cover(self, path: str) -> bool:
        """One look in place of one for each list. It is false for nearly every path."""
        return len(path) <= 2 * MAX_PATH and self._match_any(path) is not None
