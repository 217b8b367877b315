"""`busmw-hook`. Coding agents carry on when a hook breaks or is late, so every way out of here is an answer.

It runs on every tool call: neither it nor what it imports may load `re`, `json`, `typing`, `enum` or `socket`.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys
from time import monotonic

from bus_middleware.hosts.agents.client import Client
from bus_middleware.hosts.agents.known import agent_names, load_agent
from bus_middleware.hosts.agents.run import Run
from bus_middleware.hosts.own_verdicts import GUARDING, unchecked
from bus_middleware.quick_json import dumps, loads
from bus_middleware.runtime.home_path import find_home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.dialect import Dialect

AGENTS = agent_names()
USAGE = (
    f"usage: busmw-hook {'|'.join(AGENTS)} [--home BUSMW_HOME] [--timeout THE_AGENTS_SECONDS] [--event NAME] < PAYLOAD"
)
OPTIONS = {"--home", "--timeout", "--event", "--filter"}
MAX_INPUT_BYTES = 64 * 1024 * 1024
INPUT_S = 10
OBSERVING_S = 2


class _LateError(Exception):
    pass


def main_and_exit() -> None:
    """Skips the interpreter's shutdown, which the agent would wait for."""
    code = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


class HookArguments:
    """What the command line asks for."""

    def __init__(self, words: list[str]) -> None:
        dashes = words.index("--") if "--" in words else len(words)
        arguments, self.command = words[:dashes], words[dashes + 1 :]
        options = dict(zip(arguments[1::2], arguments[2::2], strict=False))
        if len(arguments) % 2 == 0 or arguments[0] not in AGENTS or options.keys() - OPTIONS:
            raise ValueError(USAGE)
        self.dialect, self.home = load_agent(arguments[0]), options.get("--home") or find_home()
        self.event, self.filter = options.get("--event"), options.get("--filter")
        self.timeout_s = float(options.get("--timeout", self.dialect.timeout_s))
        self.budget_s = max(self.timeout_s - 5, self.timeout_s * 0.6)


def main() -> int:
    if sys.argv[1:] in (["--help"], ["-h"]):
        print(USAGE)
        return 0
    return run(sys.argv[1:])


def run(words: list[str]) -> int:
    """Exit code 2 with text on stderr is the one refusal that every agent obeys on every event."""
    try:
        request = HookArguments(words)
        if request.filter is not None:
            return _filter(request.dialect, request.home, request.filter, request.command)
        answer = _answer(request.dialect, request.home, request.event, request.budget_s)
        _signal.setitimer(_signal.ITIMER_REAL, 0)
        with open(sys.stdout.fileno(), "w", closefd=False) as output:  # buffered, so that it is written whole
            print(*map(dumps, request.dialect.printed(answer)), sep="\n", file=output)
    except BaseException as error:
        print(f"busmw-hook: refused, since it could not be checked: {_describe(error)}", file=sys.stderr)
        return 2
    return 0


def _filter(dialect: "Dialect", home: str, kind: str, command: list[str]) -> int:
    from bus_middleware.hosts.agents.filtering import FilterLink

    if kind not in ("shell", "inline", "server") or not command:
        raise ValueError("usage: busmw-hook AGENT --filter shell|inline|server -- PROGRAM [ARGUMENT]...")
    if kind != "server":
        from bus_middleware.hosts.agents import shell_filter

        return (shell_filter.run if kind == "shell" else shell_filter.run_inline)(FilterLink(dialect, home), command)
    from bus_middleware.hosts.agents import server_filter

    return server_filter.run(FilterLink(dialect, home), command, successes=not dialect.replaces_successes)


def _answer(dialect: "Dialect", home: str, event: str | None, budget_s: float) -> "Json":
    end = monotonic() + budget_s
    _give_up_after(min(INPUT_S, budget_s), "the input did not end")
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise ValueError(f"the input is past the limit of {MAX_INPUT_BYTES:,} bytes")
    payload = loads(data)
    if not isinstance(payload, dict):
        raise ValueError("the input is not a JSON object")
    payload = dialect.read_payload(payload | {"hook_event_name": event} if event else payload)
    if not (hook := _find_hook(dialect, payload)) or dialect.ignores(payload):
        return {}
    if hook not in GUARDING:
        end = min(end, monotonic() + OBSERVING_S)
    try:
        _give_up_after(end - monotonic(), "neither a verdict nor an approval came before the agent's timeout")
        return Run(dialect, Client(home), payload, end).answer(hook)
    except Exception as error:
        verdict = unchecked(hook, _describe(error))
    if hook not in GUARDING:
        return {}
    if hook != "tool_result_persist":
        return dialect.refuse(payload, hook, verdict["reason"])
    return dialect.replace_output(payload, verdict["reason"])


def _find_hook(dialect: "Dialect", payload: "Json") -> str | None:
    """None for an event that we have no use for."""
    name = payload["hook_event_name"].lower()  # Cursor spells Claude Code's events in its own way
    if hook := _hook_of(dialect, name):
        return hook
    if any(_hook_of(load_agent(other), name) in GUARDING for other in AGENTS):
        raise ValueError(f"{payload['hook_event_name']} is not an event of {dialect.name}; run `busmw install`")
    return None


def _hook_of(dialect: "Dialect", name: str) -> str | None:
    return next((hook for event, hook in dialect.events.items() if event.lower() == name), None)


def _give_up_after(seconds: float, why: str) -> None:
    def interrupt(*_: object) -> None:
        raise _LateError(why)

    _signal.signal(_signal.SIGALRM, interrupt)
    _signal.setitimer(_signal.ITIMER_REAL, max(seconds, 0.001))


def _describe(error: BaseException) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error) or type(error).__name__
