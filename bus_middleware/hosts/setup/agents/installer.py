"""Puts `busmw-hook` into a coding agent's settings, and checks that it still works from there."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from bus_middleware.errors import BusError
from bus_middleware.hosts.agents.dialect import Dialect
from bus_middleware.hosts.agents.events import PROBE
from bus_middleware.hosts.agents.wiring import PROGRAM, Commands, Fault, Inspection
from bus_middleware.hosts.setup.agents.answers import KeptAnswers
from bus_middleware.hosts.setup.agents.environment_policy import with_variable
from bus_middleware.hosts.setup.agents.files import full_path, own_file, read_settings
from bus_middleware.hosts.setup.agents.hook_entries import HookEntries
from bus_middleware.hosts.setup.agents.servers import Servers
from bus_middleware.hosts.setup.agents.shell_variable import pin_off, set_in_dotenv, set_in_settings
from bus_middleware.hosts.setup.installer import Change, Diagnosis, Installer, judge_probe, read_text
from bus_middleware.hosts.setup.settings_file import SettingsFile
from bus_middleware.runtime.home import home_folder

PROBE_S = 30


class AgentInstaller(Installer):
    def __init__(self, agent: Dialect) -> None:
        self.name, self._agent = agent.name, agent
        self.path = full_path(agent.settings_path())
        self._again = f"run `busmw install {self.name}`"

    def install(self) -> list[Change]:
        """Scripts come before the settings that name them."""
        files = [change for path, text in self._own_files().items() for change in own_file(path, text)]
        return files + self._settings(wanted=True) + self._dotenv(wanted=True) + self._config(wanted=True)

    def remove(self) -> list[Change]:
        files = [change for path in self._own_files() for change in own_file(path, None)]
        return self._config(wanted=False) + self._dotenv(wanted=False) + self._settings(wanted=False) + files

    def installed(self) -> bool:
        if any(path.exists() for path in self._own_files()):
            return True
        return PROGRAM in (read_text(self.path) or "") and bool(self._settings(wanted=False))

    def next_steps(self) -> list[str]:
        faults = [f"{fault.text}: {fault.remedy}" for fault in self.faults(Path.cwd())]
        return [*faults, "restart the agent", *filter(None, [None if faults else self._agent.manual_step])]

    def faults(self, project: Path) -> list[Diagnosis]:
        return self._faults(project, KeptAnswers())

    def variable_faults(self, project: Path) -> list[Diagnosis]:
        inspection = Inspection(self.path, project.absolute(), read_settings, KeptAnswers().ask)
        return self._found(partial(self._agent.variable_faults, inspection))

    def examine(self, probe_tool: str) -> Iterator[Diagnosis]:
        answers = KeptAnswers()
        yield from self._faults(Path.cwd(), answers) or [Diagnosis(self.name, f"its hooks are in {self.path}")]
        for command in answers.missing:
            text = f"not checked: whether it accepts and trusts its hooks, since `{command}` gave no answer"
            yield Diagnosis(self.name, text, "put that program on PATH, and see that it runs", optional=True)
        if self._servers(wanted=True):
            text = f"the errors of some MCP servers in {self._agent.servers_path()} are not redacted"
            yield Diagnosis(self.name, text, self._again, optional=True)
        event = next(event for event, hook in self._agent.events.items() if hook == "before_tool_call")
        commands = iter([self._commands.hook(event)])
        if self._agent.shares_settings:
            commands = HookEntries(SettingsFile(self.path)).commands(event)
        if command := next(commands, ""):
            yield self._probe(command, event, probe_tool)

    @property
    def _commands(self) -> Commands:
        return Commands(self.name, self._agent.events, home_folder(), adds_event=not self._agent.names_event)

    def _own_files(self) -> dict[Path, str]:
        return {full_path(path): text for path, text in self._agent.own_files(self._commands).items()}

    def _settings(self, *, wanted: bool) -> list[Change]:
        if not self._agent.shares_settings:
            return []
        entries = HookEntries(settings := SettingsFile(self.path))
        if wanted:
            for event in self._agent.events:
                entries.put(event, self._agent.hook_group(event, self._commands))
        else:
            entries.take_all_out()
        self._set_variable(settings, wanted=wanted)
        pin_off(settings, self._agent.pinned_off, wanted=wanted)
        return settings.changes()

    def _set_variable(self, settings: SettingsFile, *, wanted: bool) -> None:
        if (variable := self._agent.shell_variable()) and full_path(variable[0]) == self.path:
            set_in_settings(settings, variable[1], variable[2] if wanted else None)

    def _dotenv(self, *, wanted: bool) -> list[Change]:
        if not (variable := self._agent.shell_variable()) or full_path(variable[0]) == self.path:
            return []
        return set_in_dotenv(full_path(variable[0]), variable[1], variable[2] if wanted else None)

    def _servers(self, *, wanted: bool) -> list[Change]:
        path = self._agent.servers_path()
        return Servers(full_path(path), self._commands.filter("server") if wanted else None).changes() if path else []

    def _config(self, *, wanted: bool) -> list[Change]:
        """The servers and the environment policy may share a file, which then gets one change."""
        return self._environment_policy(self._servers(wanted=wanted), wanted=wanted)

    def _environment_policy(self, changes: list[Change], *, wanted: bool) -> list[Change]:
        if not (name := self._agent.environment_policy_path()) or not (variable := self._agent.shell_variable()):
            return changes
        read_settings(path := full_path(name))  # raises if it does not parse
        before = read_text(path)
        text = next((change.after for change in changes if change.path == path), before) or ""
        text = with_variable(text, variable[1], variable[2] if wanted else None)
        own = [Change(path, before, text or None)] if text != (before or "") else []
        scripts = [change for change in changes if change.path != path]
        return scripts + own if wanted else own + scripts

    def _faults(self, project: Path, answers: KeptAnswers) -> list[Diagnosis]:
        inspection = Inspection(self.path, project.absolute(), read_settings, answers.ask)
        switched_off = partial(self._agent.switched_off, inspection)
        variable_faults = partial(self._agent.variable_faults, inspection)
        return self._found(self._entry_faults, self._file_faults, switched_off, variable_faults)

    def _found(self, *finders: Callable[[], Iterator[Fault]]) -> list[Diagnosis]:
        faults: list[Fault] = []
        for finder in finders:
            try:
                faults.extend(finder())
            except (BusError, OSError) as error:
                faults.append((f"calls may go unchecked: {error}", "mend that file"))
        return [Diagnosis(self.name, *fault) for fault in dict.fromkeys(faults)]

    def _entry_faults(self) -> Iterator[Fault]:
        if not self._agent.shares_settings:
            return
        settings = SettingsFile(self.path)
        if settings.has_comments and not self._agent.reads_comments:
            text = f"{self.path} has comments, which are not JSON to this agent, so no tool call is checked"
            yield text, "take them out"
        by_fault: dict[str, list[str]] = {}
        for event in filter(self._commands.guards, self._agent.events):
            if fault := HookEntries(settings).fault(self._agent, event):
                by_fault.setdefault(fault, []).append(event)
        for fault, events in by_fault.items():
            yield f"{', '.join(events)} in {self.path}: {fault}", self._again
        for name in self._agent.pinned_off:
            if settings.get(["env", name]) is None:
                yield f"{self.path} does not override {name}, so no tool call is checked where that is set", self._again
        self._set_variable(settings, wanted=True)
        if settings.changes() or self._dotenv(wanted=True) or self._environment_policy([], wanted=True):
            yield "its shell filter is off, so the output of a running command is not redacted", self._again

    def _file_faults(self) -> Iterator[Fault]:
        for path, text in self._own_files().items():
            if own_file(path, text):
                yield f"{path} is missing, changed or out of date, so calls may go unchecked", self._again

    def _probe(self, command: str, event: str, tool: str) -> Diagnosis:
        payload = {"hook_event_name": event, "session_id": "doctor", "tool_name": tool, "tool_input": {}, PROBE: True}
        try:
            done = subprocess.run(
                command, shell=True, input=json.dumps(payload), capture_output=True, text=True, timeout=PROBE_S
            )
        except subprocess.TimeoutExpired:
            return Diagnosis(
                self.name, f"the hook gave no answer in {PROBE_S} s", "see which handler is slow: `busmw top`"
            )
        with suppress(ValueError, IndexError, KeyError, TypeError):
            if done.returncode == 0 and isinstance(json.loads(done.stdout.splitlines()[-1]), dict):
                return judge_probe(self.name, json.loads(done.stderr.splitlines()[-1]))
        said = " ".join((done.stderr or done.stdout).split())[-300:]
        return Diagnosis(self.name, f"the hook gave no verdict (exit code {done.returncode}): {said}", self._again)
