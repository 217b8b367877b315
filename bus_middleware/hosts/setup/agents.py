"""Puts `busmw-hook` into a coding agent's settings, and checks that it still works from there."""

import json
import os
import shlex
import shutil
import subprocess
import sysconfig
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.agents.dialect import Dialect
from bus_middleware.hosts.agents.run import PROBE
from bus_middleware.hosts.own_verdicts import GUARDING
from bus_middleware.hosts.setup.installer import Change, Diagnosis, Installer, judge_probe, read_text
from bus_middleware.hosts.setup.settings_file import SettingsFile
from bus_middleware.runtime.home import home_folder

PROGRAM = "busmw-hook"
GUARDING_S = 600
"""Long enough to wait for an approval."""
OBSERVING_S = 3
"""The most that Codex grants `SessionEnd`."""
PROBE_S = 30
_OR_REFUSE = ' || { echo "busmw-hook failed, so this is refused. The operator can run: busmw doctor" >&2; exit 2; }'


def _read_settings(path: Path) -> Json:
    if path.suffix != ".toml":
        return SettingsFile(path).value
    try:
        return tomllib.loads(read_text(path) or "")
    except tomllib.TOMLDecodeError as error:
        raise BusError(f"{path} is not valid TOML ({error})") from None


def _words(entry: object) -> list[str]:
    """The command of an entry of ours; empty for anyone else's."""
    with suppress(ValueError, TypeError, KeyError, IndexError, AttributeError):
        words = shlex.split(entry["command"] or "")  # type: ignore[index]
        if Path(words[0]).name == PROGRAM:
            return words
    return []


class AgentInstaller(Installer):
    def __init__(self, agent: Dialect) -> None:
        self.name, self._agent = agent.name, agent
        self.path = Path(agent.settings_path()).expanduser().absolute()

    def install(self) -> list[Change]:
        settings = SettingsFile(self.path)
        for event, hook in self._agent.events.items():
            wanted = {"hooks": [self._entry(hook)]}
            places = self._ours(settings, event)
            if len(places) == 1 and len(settings.get(["hooks", event, places[0][0], "hooks"])) == 1:
                settings.set(["hooks", event, places[0][0]], wanted)
            else:
                self._take_out(settings, event)
                settings.append(["hooks", event], wanted)
        return settings.changes()

    def remove(self) -> list[Change]:
        settings = SettingsFile(self.path)
        for event in settings.get(["hooks"], dict) or ():
            self._take_out(settings, event)
        return settings.changes()

    def installed(self) -> bool:
        return PROGRAM in (read_text(self.path) or "") and bool(self.remove())

    def next_steps(self) -> list[str]:
        faults = [f"{fault.text}: {fault.remedy}" for fault in self.faults(Path.cwd())]
        return [*faults, "restart the agent", *(self._agent.manual_step or ())[:1]]

    def faults(self, project: Path) -> list[Diagnosis]:
        return list(self._faults(SettingsFile(self.path), project))

    def examine(self, probe_tool: str) -> Iterator[Diagnosis]:
        settings = SettingsFile(self.path)
        faults = self.faults(Path.cwd())
        yield from faults or [Diagnosis(self.name, f"its hooks are in {self.path}")]
        event = next(event for event, hook in self._agent.events.items() if hook == "before_tool_call")
        for group, index in self._ours(settings, event)[:1]:
            yield self._probe(settings.get(["hooks", event, group, "hooks", index]), event, probe_tool)
        if self._agent.manual_step:
            yield Diagnosis(self.name, self._agent.manual_step[1])

    def _entry(self, hook: str) -> Json:
        folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
        if not (program := shutil.which(PROGRAM, path=os.pathsep.join(folders))):
            raise BusError(f"cannot find {PROGRAM} beside this Python or on PATH; install bus-middleware again")
        command = shlex.join([str(Path(program).absolute()), self.name, "--home", str(home_folder())])
        if hook not in GUARDING:  # here an exit code of 2 would make some agents carry on with a turn that is over
            return {"type": "command", "command": command, "timeout": OBSERVING_S * self._agent.ticks_per_second}
        command += f" --timeout {GUARDING_S}{_OR_REFUSE}"
        entry = {"type": "command", "command": command, "timeout": GUARDING_S * self._agent.ticks_per_second}
        return entry | self._agent.guarding_fields

    def _ours(self, settings: SettingsFile, event: str) -> list[tuple[int, int]]:
        groups = settings.get(["hooks", event])
        return [
            (number, index)
            for number, group in enumerate(groups if isinstance(groups, list) else ())
            if isinstance(group, dict) and isinstance(group.get("hooks"), list)
            for index, entry in enumerate(group["hooks"])
            if _words(entry)
        ]

    def _take_out(self, settings: SettingsFile, event: str) -> None:
        for number, index in reversed(self._ours(settings, event)):
            group: list[str | int] = ["hooks", event, number]
            settings.delete(group if len(settings.get([*group, "hooks"])) == 1 else [*group, "hooks", index])

    def _faults(self, settings: SettingsFile, project: Path) -> Iterator[Diagnosis]:
        if settings.has_comments and not self._agent.reads_comments:
            yield Diagnosis(self.name, f"{self.path} has comments, which are not JSON to this agent", "take them out")
        yield from self._switched_off(project)
        by_fault: dict[str, list[str]] = {}
        for event, hook in self._agent.events.items():
            if hook in GUARDING and (fault := self._fault(settings, event)):
                by_fault.setdefault(fault, []).append(event)
        for fault, events in by_fault.items():
            yield Diagnosis(self.name, f"{', '.join(events)} in {self.path}: {fault}", self._again)

    def _fault(self, settings: SettingsFile, event: str) -> str | None:
        if not (places := self._ours(settings, event)):
            return f"{PROGRAM} is not there"
        group = settings.get(["hooks", event, places[0][0]])
        entry = group["hooks"][places[0][1]]
        words = _words(entry)
        options = dict(zip(words[2::2], words[3::2], strict=False))
        default_s = self._agent.timeout_s
        if not shutil.which(os.path.expandvars(Path(words[0]).expanduser())):
            return f"{words[0]} cannot be run"
        if group.get("matcher") not in (None, "", "*", ".*") or entry.get("if") or entry.get("async"):
            return "a matcher, `if` or `async` lets some calls go unchecked"
        if Path(options.get("--home", home_folder())).resolve() != home_folder().resolve():
            return f"it uses the bus of {options['--home']}, and this one is in {home_folder()}"
        with suppress(TypeError, ValueError):
            waited_s = entry.get("timeout", default_s * self._agent.ticks_per_second) / self._agent.ticks_per_second
            if waited_s >= float(options.get("--timeout", default_s)):
                return None
        return "the agent's timeout is shorter than the hook's --timeout, so a slow check would let a call through"

    def _switched_off(self, project: Path) -> Iterator[Diagnosis]:
        try:
            for text, remedy in self._agent.switched_off(self.path, project, _read_settings):
                yield Diagnosis(self.name, text, remedy)
        except BusError as error:
            yield Diagnosis(self.name, str(error), "mend it")

    @property
    def _again(self) -> str:
        return f"run `busmw install {self.name}`"

    def _probe(self, entry: Json, event: str, tool: str) -> Diagnosis:
        payload = {"hook_event_name": event, "session_id": "doctor", "tool_name": tool, "tool_input": {}, PROBE: True}
        try:
            done = subprocess.run(
                entry["command"], shell=True, input=json.dumps(payload), capture_output=True, text=True, timeout=PROBE_S
            )
        except subprocess.TimeoutExpired:
            return Diagnosis(
                self.name, f"the hook gave no answer in {PROBE_S} s", "see which handler is slow: `busmw top`"
            )
        with suppress(ValueError, IndexError, KeyError, TypeError):
            if done.returncode == 0 and isinstance(json.loads(done.stdout), dict):
                return judge_probe(self.name, json.loads(done.stderr.splitlines()[-1]))
        said = " ".join((done.stderr or done.stdout).split())[-300:]
        return Diagnosis(self.name, f"the hook gave no verdict (exit code {done.returncode}): {said}", self._again)
