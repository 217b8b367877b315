"""Paths on the host's machine, handled as text: the worker may be on another machine."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from bus_middleware.runtime.home import home_folder
from bus_middleware.tools.paths import MAX_PATH
from bus_middleware.validators.base import Site, Validator

GLOB_CHARACTER = re.compile(r"[*?\[]")

Folder = Annotated[str, Field(pattern="^/", max_length=MAX_PATH)]

_GLOB_LISTS = ("deny", "protect", "secret", "read_only", "ours")
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")


def absolute(path: str, start: str) -> str:
    """`path` from the folder `start`, with no `.`, `..` or repeated slash left."""
    whole = path if path.startswith("/") else f"{start}/{path}"
    if "/." not in whole and "//" not in whole and not whole.endswith("/"):
        return whole
    normal = posixpath.normpath(whole)
    return normal[1:] if normal.startswith("//") else normal


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it."""
    return path == folder or folder == "/" or path.startswith(f"{folder}/")


def alternatives(glob: str) -> Iterator[str]:
    """The globs that `{a,b}` stands for. There can be very many: take only as many as you will look at."""
    pending = [glob]
    while pending:
        text = pending.pop()
        if braces := _BRACES.search(text):
            pending += (text[: braces.start()] + each + text[braces.end() :] for each in braces[1].split(","))
        else:
            yield text


class Placed(Validator):
    """The options of a validator that must know where the agent is."""

    cwd: Folder | None = Field(None, description="The agent's folder if the host sends no ctx.cwd; else the policy's.")
    home: Folder | None = Field(None, description="What ~ means on the host; by default, what it means to the worker.")

    def depends_on_folder(self, site: Site) -> bool:
        options = self.model_dump(exclude_defaults=True) | site.protect.model_dump(by_alias=False)
        roots = [place for key in ("read", "write", "scratch") for place in options.get(key) or ()]
        globs = [place.removeprefix("!") for key in _GLOB_LISTS for place in options.get(key, ())]
        return any(root[0] not in "/~$" for root in roots) or any(g.partition("/")[0] in (".", "..") for g in globs)

    def host_cwd(self, site: Site) -> str:
        return absolute(self.cwd or str(site.folder.absolute()), "/")

    def host_home(self) -> str:
        return absolute(self.home or str(Path.home()), "/")

    def locate(self, place: str, site: Site) -> list[str]:
        """A path in the policy as an absolute one, and also as its real path here if that differs (macOS's /tmp)."""
        first, slash, rest = place.partition("/")
        if first in ("~", "$HOME"):
            first = self.host_home()
        elif first == "$BUSMW_HOME":
            first = str(home_folder().absolute())
        elif first.startswith(("$", "~")):
            raise ValueError(f"{place!r} starts with an unknown name (try ~, $BUSMW_HOME or an absolute path)")
        path = absolute(first + slash + rest, str(site.folder.absolute()))
        return list(dict.fromkeys([path, posixpath.realpath(path)]))

    def globs(self, places: list[str], site: Site) -> list[str]:
        """Those that start with `/`, `~`, `$`, `./` or `../` are anchored there; the rest match at any depth."""
        located: list[str] = []
        for place in places:
            sign = "!" if place.startswith("!") else ""
            for each in alternatives(place.removeprefix("!")):
                glob = each.removesuffix("/**") or "/"
                anchored = glob.startswith(("/", "~", "$")) or glob.partition("/")[0] in (".", "..")
                paths = self.locate(glob, site) if anchored else [f"**/{glob.removeprefix('**/')}"]
                located += (sign + path for path in paths)
        return located
