"""Where a server's relative paths start, as far as the proxy can be sure of it.

The published filesystem server starts them at the first folder on its command line, or at the first of the client's
roots once it has those. A path that climbs out of that folder may start at any of the others.
"""

import logging
import os
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bus_middleware.hooks.model import Json
from bus_middleware.tools.links import texts_of

log = logging.getLogger(__name__)


class Root:
    def __init__(self, folder: Path | None, command: list[str]) -> None:
        self._folder = Path(os.path.normpath((folder or Path()).absolute()))
        self._is_known = folder is not None
        words = [word for before, word in pairwise(command) if word and not before.startswith("-")]
        if first := next(filter(os.path.isdir, map(os.path.expanduser, words)), None):
            self._expect(first, "the first folder in the server's command")

    def ctx(self, *params: Json) -> Json:
        """For a call with any of these parameters."""
        folders = {"cwd": str(self._folder), "workspaceDir": str(self._folder)}
        is_known = self._is_known and not any(map(_climbs, texts_of(list(params))))
        return folders if is_known else folders | {"cwdUnknown": True}

    def note_roots(self, message: Json) -> None:
        """Takes any message from the client. From 2026-07-28, its roots come inside a request."""
        params = message.get("params")
        inside = params.get("inputResponses") if isinstance(params, dict) else None
        answers: list[Any] = [message.get("result"), *(inside.values() if isinstance(inside, dict) else ())]
        for answer in answers:
            if isinstance(answer, dict) and isinstance(roots := answer.get("roots"), list) and roots:
                uri = roots[0].get("uri") if isinstance(roots[0], dict) else None
                self._expect(unquote(str(uri).removeprefix("file://")), "the client's first root")

    def _expect(self, folder: str, source: str) -> None:
        """Once unknown, the folder stays so, since we cannot tell when the server has taken up other roots."""
        if self._is_known and ("\0" in folder or os.path.realpath(folder) != os.path.realpath(self._folder)):
            self._is_known = False
            log.warning("%s is %r, and not the --root %s, so paths must be absolute", source, folder, self._folder)


def _climbs(text: str) -> bool:
    return ".." in text and os.path.normpath(text).partition("/")[0] == ".."
