"""Copies the plugin into OpenClaw's state folder, names it in the config, and checks that it still works from there.

It is a copy because OpenClaw loads no file with several hard links, which is how some installers lay out a wheel.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bus_middleware.errors import did_you_mean
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.hosts.setup.installer import Change, Diagnosis, Installer, judge_probe, read_text
from bus_middleware.hosts.setup.settings_file import SettingsFile
from bus_middleware.runtime.home import home_folder, read_home

ID = "busmw"
SOURCE = Path(__file__).parents[1] / "openclaw" / "plugin"
PROBE_S = 30

_ENTRY = ("plugins", "entries", ID)
_PATHS = ("plugins", "load", "paths")
_ALLOW = ("plugins", "allow")
_AGAIN = "run `busmw install openclaw`"


def _variable(name: str, default: Path) -> Path:
    return Path(os.environ.get(name, "").strip() or default).expanduser().absolute()


class OpenClaw(Installer):
    name = "openclaw"

    def __init__(self) -> None:
        profile = os.environ.get("OPENCLAW_PROFILE", "").strip()
        suffix = "" if profile.lower() in ("", "default") else f"-{profile}"
        state = _variable("OPENCLAW_STATE_DIR", _variable("OPENCLAW_HOME", Path.home()) / f".openclaw{suffix}")
        self.path = _variable("OPENCLAW_CONFIG_PATH", state / "openclaw.json")
        self.folder = self.path.with_name("busmw-plugin")

    def install(self) -> list[Change]:
        settings = self._settings()
        if str(self.folder) not in (settings.get(_PATHS, list) or ()):
            settings.append(_PATHS, str(self.folder))
        # No list allows every plugin, so making one would turn the others off.
        if ID not in (settings.get(_ALLOW, list) or [ID]):
            settings.append(_ALLOW, ID)
        settings.set([*_ENTRY, "enabled"], True)
        settings.set([*_ENTRY, "hooks", "allowConversationAccess"], True)
        settings.set([*_ENTRY, "config", "home"], str(home_folder()))
        return [*self._copies(), *settings.changes()]

    def remove(self) -> list[Change]:
        settings = self._settings()
        settings.delete(_ENTRY)
        if str(self.folder) in (paths := settings.get(_PATHS, list) or []):
            settings.delete([*_PATHS, paths.index(str(self.folder))])
        # Emptying the list would allow every plugin.
        if ID in (allowed := settings.get(_ALLOW, list) or []) and len(allowed) > 1:
            settings.delete([*_ALLOW, allowed.index(ID)])
        copies = (self.folder / file.name for file in sorted(SOURCE.iterdir()))
        return [*settings.changes(), *(Change(copy, read_text(copy), None) for copy in copies if copy.exists())]

    def installed(self) -> bool:
        return (self.folder / "index.js").exists() or (ID in (read_text(self.path) or "") and bool(self.remove()))

    def next_steps(self) -> list[str]:
        settings = self._settings()
        faults = [f"{fault.text}: {fault.remedy}" for fault in self._faults(settings)]
        return [*faults, *self._unchecked(settings), "restart the gateway: `openclaw gateway restart`"]

    def faults(self, project: Path) -> list[Diagnosis]:
        return list(self._faults(self._settings()))

    def examine(self, probe_tool: str) -> Iterator[Diagnosis]:
        settings = self._settings()
        yield from list(self._faults(settings)) or [Diagnosis(self.name, f"its plugin is enabled in {self.path}")]
        yield from (Diagnosis(self.name, text) for text in self._unchecked(settings))
        yield self._probe(settings.get([*_ENTRY, "config", "home"], str) or str(home_folder()), probe_tool)

    def _settings(self) -> SettingsFile:
        return SettingsFile(self.path, json5=True)

    def _copies(self) -> list[Change]:
        pairs = ((self.folder / file.name, read_text(file)) for file in sorted(SOURCE.iterdir()))
        return [Change(copy, read_text(copy), text) for copy, text in pairs if read_text(copy) != text]

    def _faults(self, settings: SettingsFile) -> Iterator[Diagnosis]:
        """A gateway with any of these starts all the same, and says little or nothing."""
        for text, remedy in (*self._loading_faults(settings), *self._option_faults(settings)):
            yield Diagnosis(self.name, f"{self.path}: {text}", remedy)
        if self._copies():
            yield Diagnosis(self.name, f"the plugin in {self.folder} is missing, changed or of another version", _AGAIN)

    def _loading_faults(self, settings: SettingsFile) -> Iterator[tuple[str, str]]:
        if settings.get(["plugins", "enabled"]) is False:
            yield "all plugins are turned off", "set plugins.enabled to true"
        if ID in (settings.get(["plugins", "deny"], list) or ()):
            yield f"plugins.deny lists {ID}", "take it out"
        if ID not in (settings.get(_ALLOW, list) or [ID]):
            yield f"plugins.allow leaves out {ID}", _AGAIN
        if str(self.folder) not in (settings.get(_PATHS, list) or ()):
            yield f"plugins.load.paths leaves out {self.folder}", _AGAIN
        if settings.get([*_ENTRY, "enabled"]) is not True:
            yield f"the plugin {ID} is not enabled", _AGAIN
        if settings.get([*_ENTRY, "hooks", "allowConversationAccess"]) is not True:
            yield "without allowConversationAccess, before_agent_run and the prompt hooks are not bridged", _AGAIN
        if settings.get([*_ENTRY, "hooks", "allowPromptInjection"]) is False:
            yield "allowPromptInjection is false, so the prompt hooks are not bridged", "take that setting out"

    def _option_faults(self, settings: SettingsFile) -> Iterator[tuple[str, str]]:
        import jsonschema_rs

        options: Json = settings.get([*_ENTRY, "config"], dict) or {}
        schema = json.loads((SOURCE / "openclaw.plugin.json").read_bytes())["configSchema"]
        if error := next(jsonschema_rs.iter_errors(schema, options), None):
            yield f"{'.'.join(map(str, [*_ENTRY, 'config', *error.instance_path]))}: {error.message}", "mend it"
            return
        if Path(home := options.get("home", home_folder())).expanduser().resolve() != home_folder().resolve():
            yield f"the plugin uses the bus of {home}, and this one is in {home_folder()}", _AGAIN
        handled = read_home("host.json").get("hooks") or ()
        for hook in options.get("skipHooks", ()):
            if hook not in HOOKS:
                yield f"skipHooks names no hook {hook}{did_you_mean(hook, HOOKS)}", "mend it"
            elif hook in handled:
                yield f"skipHooks lists {hook}, so its handlers are never asked", "take it out, or remove them"

    def _unchecked(self, settings: SettingsFile) -> list[str]:
        if not (settings.get(["$include"]) or settings.get(["plugins", "$include"])):
            return []
        return [f"not checked: the files that {self.path} includes; a plugins.allow there must list {ID}"]

    def _probe(self, home: str, tool: str) -> Diagnosis:
        if not (node := shutil.which("node")):
            return Diagnosis(self.name, "cannot try the plugin without Node.js", "put OpenClaw's `node` on PATH")
        command = [node, str(self.folder / "probe.js"), str(Path(home).expanduser()), tool]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=PROBE_S)
            return judge_probe(self.name, json.loads(done.stdout))
        except (subprocess.TimeoutExpired, ValueError):
            return Diagnosis(self.name, f"the plugin in {self.folder} does not run under {node}", _AGAIN)
