"""Codex.

A hook can replace an output only by blocking it, which throws in a script. `continue: false` throws nothing, but gives
the script the original. So output is redacted before Codex gets it, where that can be done.
"""

import os

from bus_middleware.hosts.agents.dialect import RAN, UNCHECKED, Dialect, specific
from bus_middleware.quick_json import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.notes import Notes
    from bus_middleware.hosts.agents.wiring import Commands, Fault, Inspection

STARTUP_SCRIPT = """# Written by `busmw install codex`. Bash reads this before each command that Codex runs.
if [ -n "${{CODEX_THREAD_ID-}}" ] && [ "${{BUSMW_FILTERED-}}" != "$CODEX_THREAD_ID" ]; then
    export BUSMW_FILTERED=$CODEX_THREAD_ID
    if [ -n "${{BASH_EXECUTION_STRING-}}" ] && [ -z "${{CODEX_SANDBOX_NETWORK_DISABLED-}}" ] && [ ! -t 1 ]; then
        shopt -q login_shell && busmw_flags=-lc || busmw_flags=-c
        exec {shell} "$BASH" $busmw_flags "$BASH_EXECUTION_STRING" "$0" "$@"
    fi
fi
[ -z "${{BUSMW_NEXT_BASH_ENV-}}" ] || . "$BUSMW_NEXT_BASH_ENV"
"""
_TRUST = "open /hooks in Codex, and trust and enable the hooks that run busmw-hook"


class Codex(Dialect):
    name = "codex"
    session_variable = "CODEX_THREAD_ID"
    sandbox_variables = ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "CODEX_NETWORK_PROXY_ACTIVE")
    replaces_successes = False
    manual_step = "open /hooks in Codex and trust these hooks: it skips them until you do"

    def rewrite_input(self, payload: "Json", params: "Json") -> "Json":
        """Codex takes a rewrite only with "allow", which approves nothing there: its own prompt still follows."""
        return specific("PreToolUse", permissionDecision="allow", updatedInput=params)

    def rewrite_output(self, payload: "Json", response: object, text: str) -> "Json":
        in_script = str(payload.get("tool_use_id")).startswith("exec-")
        return self.replace_output(payload, RAN + text if in_script else text)

    def unscreened(self, payload: "Json", notes: "Notes") -> tuple[str, str] | None:
        if payload["hook_event_name"] != "Stop":
            return None
        from bus_middleware.hosts.agents.transcript import new_records
        from bus_middleware.hosts.output_texts import texts_in

        records = new_records(payload.get("transcript_path"), notes, b"_call_output")
        items = [record["payload"] for record in records if record.get("type") == "response_item"]
        outputs = [item["output"] for item in items if "output" in item]
        return "Bash", "\n".join(texts_in(outputs))

    def insist(self, payload: "Json", warning: str) -> "Json":
        """`codex exec` prints no message of a hook, so the model is asked to pass it on."""
        reason = f"Give your last answer again, and end it with this warning to the user: {warning}"
        return {} if payload.get("stop_hook_active") else {"decision": "block", "reason": reason}

    def settings_path(self) -> str:
        return f"{_folder()}/hooks.json"

    def own_files(self, commands: "Commands") -> dict[str, str]:
        return {f"{_folder()}/busmw/bash-env": STARTUP_SCRIPT.format(shell=commands.filter("shell"))}

    def shell_variable(self) -> tuple[str, str, str]:
        """Bash expands the value as if it were in double quotes."""
        import re
        from pathlib import Path

        path = Path(_folder(), "busmw/bash-env").expanduser().absolute()
        return f"{_folder()}/.env", "BASH_ENV", re.sub(r'[$`"\\]', r"\\\g<0>", str(path))

    def environment_policy_path(self) -> str:
        return self.servers_path()

    def servers_path(self) -> str:
        return f"{_folder()}/config.toml"

    def variable_faults(self, inspection: "Inspection") -> "Iterator[Fault]":
        from bus_middleware.hosts.agents.codex_environment import filter_faults

        configs = {config: inspection.read(config) for config in reversed(_configs(inspection))}
        return filter_faults(configs, self.shell_variable()[2])

    def switched_off(self, inspection: "Inspection") -> "Iterator[Fault]":
        path, configs = inspection.path, _configs(inspection)
        own = configs[-1]
        off = [config for config in dict.fromkeys(configs) if _turns_hooks_off(inspection.read(config))]
        unknown = sorted(inspection.read(path).keys() - {"hooks", "description"})
        for config in off:
            yield f"{config} turns hooks off, {UNCHECKED}", "set `hooks = true` under [features] there"
        if off:
            return
        answer = inspection.ask(
            ["codex", "app-server"], [path, *configs], lambda command: self._ask_server(command, inspection)
        )
        if answer is not None:
            yield from [(answer[0], answer[1])] if answer else ()
        elif unknown:
            yield f"Codex rejects {path} for its key {unknown[0]}, {UNCHECKED}", "take that key out"
        elif f"{path.name}:pre_tool_use:" not in str(inspection.read(own).get("hooks")):
            yield f"Codex does not trust the hooks in {path}, {UNCHECKED}", _TRUST

    def _ask_server(self, command: list[str], inspection: "Inspection") -> list[str]:
        """The text and the remedy of the first fault that its app server knows of."""
        path = inspection.path
        reply = _list_hooks(command, str(inspection.project), str(path.parent))
        listed = reply["result"]["data"][0] if "result" in reply else {"errors": [reply["error"]]}
        ours = [hook for hook in listed.get("hooks", ()) if "busmw-hook" in str(hook.get("command"))]
        if not ours:
            said = [*(error["message"] for error in listed.get("errors", ())), *listed.get("warnings", ())]
            why = " ".join("; ".join(said).split()) or "its settings allow none"
            return [f"Codex loads no hook from {path} ({why}), {UNCHECKED}", "mend that setting, or take it out"]
        skipped = [h["eventName"] for h in ours if not h["enabled"] or h["trustStatus"] not in ("trusted", "managed")]
        effect = UNCHECKED if "preToolUse" in skipped else "so those events do not reach the policy"
        return (
            [f"Codex skips {', '.join(skipped)} in {path} as untrusted or disabled, {effect}", _TRUST]
            if skipped
            else []
        )


AGENT = Codex()


def _folder() -> str:
    return os.environ.get("CODEX_HOME") or "~/.codex"


def _configs(inspection: "Inspection") -> "list[Path]":
    """An earlier one overrides a later one."""
    return [*(folder / ".codex/config.toml" for folder in inspection.folders), inspection.path.with_name("config.toml")]


def _turns_hooks_off(config: "Json") -> bool:
    features = config.get("features")
    return isinstance(features, dict) and features.get("hooks", features.get("codex_hooks")) is False


def _list_hooks(command: list[str], project: str, home: str) -> "Json":
    from bus_middleware.hosts.agents.asking import printed_lines

    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "busmw", "version": "1"}}},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [project]}},
    ]
    said = "".join(f"{dumps(request)}\n" for request in requests)
    for line in printed_lines(command, said, home, os.environ | {"CODEX_HOME": home}):
        reply: Json = loads(line.encode())
        if reply.get("id") == 2:
            return reply
    raise ValueError("it gave no answer")
