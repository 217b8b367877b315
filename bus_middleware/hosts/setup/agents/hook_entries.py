"""Our entries among the user's own hooks, in a settings file laid out as `hooks.EVENT[].hooks[]`."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.agents.dialect import Dialect
from bus_middleware.hosts.agents.wiring import FRONT, PROGRAM, PYTHON_FLAGS
from bus_middleware.hosts.setup.settings_file import SettingsFile
from bus_middleware.runtime.home import home_folder


def _split(entry: object) -> tuple[list[str], list[str]]:
    """Of an entry of ours, the words that start `busmw-hook` and those that follow. Both empty for anyone else's."""
    with suppress(ValueError, TypeError, KeyError, IndexError, AttributeError):
        words = shlex.split(entry["command"] or "")  # type: ignore[index]
        count = len(FRONT) if words[:2] == FRONT[:2] else 0
        count += 3 if words[count + 1 : count + 2] == [PYTHON_FLAGS] else 1
        if Path(words[count - 1]).name == PROGRAM:
            return words[:count], words[count:]
    return [], []


class HookEntries:
    def __init__(self, settings: SettingsFile) -> None:
        self._settings = settings

    def put(self, event: str, group: Json) -> None:
        """In the place of ours if it has one, since Codex trusts the hooks after it by their positions."""
        places = self._places(event)
        if len(places) == 1 and len(self._settings.get(["hooks", event, places[0][0], "hooks"])) == 1:
            self._settings.set(["hooks", event, places[0][0]], group)
        else:
            self._take_out(event)
            self._settings.append(["hooks", event], group)

    def take_all_out(self) -> None:
        for event in self._settings.get(["hooks"], dict) or ():
            self._take_out(event)

    def commands(self, event: str) -> Iterator[str]:
        for number, index in self._places(event):
            yield self._settings.get(["hooks", event, number, "hooks", index, "command"])

    def fault(self, agent: Dialect, event: str) -> str | None:
        if not (places := self._places(event)):
            return f"{PROGRAM} is not there, so what it would check goes unchecked"
        group = self._settings.get(["hooks", event, places[0][0]])
        entry = group["hooks"][places[0][1]]
        program, words = _split(entry)
        options = dict(zip(words[1::2], words[2::2], strict=False))
        if not shutil.which(os.path.expandvars(Path(program[0]).expanduser())):
            return f"calls are refused, since {program[0]} cannot be run"
        for file in program[1:]:
            if not file.startswith("-") and not Path(file).is_file():
                return f"calls are refused, since {file} cannot be run"
        if group.get("matcher") not in (None, "", "*", ".*") or entry.get("if") or entry.get("async"):
            return "a matcher, `if` or `async` lets some calls go unchecked"
        if Path(options.get("--home", home_folder())).resolve() != home_folder().resolve():
            return f"it uses the bus of {options['--home']}, and this one is in {home_folder()}"
        with suppress(TypeError, ValueError):
            waited_s = entry.get("timeout", agent.timeout_s * agent.ticks_per_second) / agent.ticks_per_second
            if waited_s >= float(options.get("--timeout", agent.timeout_s)):
                return None
        return "the agent's timeout is shorter than the hook's --timeout, so a slow check would let a call through"

    def _places(self, event: str) -> list[tuple[int, int]]:
        groups = self._settings.get(["hooks", event])
        return [
            (number, index)
            for number, group in enumerate(groups if isinstance(groups, list) else ())
            if isinstance(group, dict) and isinstance(group.get("hooks"), list)
            for index, entry in enumerate(group["hooks"])
            if _split(entry)[0]
        ]

    def _take_out(self, event: str) -> None:
        for number, index in reversed(self._places(event)):
            group: list[str | int] = ["hooks", event, number]
            is_alone = len(self._settings.get([*group, "hooks"])) == 1
            self._settings.delete(group if is_alone else [*group, "hooks", index])
