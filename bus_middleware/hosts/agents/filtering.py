"""What the two filters share. A filter stands between an agent and a program whose output no hook can replace."""

import _signal  # type: ignore[import-not-found]
import os
from time import monotonic

from bus_middleware.hosts.agents.client import Client
from bus_middleware.hosts.agents.events import Events
from bus_middleware.hosts.agents.notes import Notes
from bus_middleware.tools.links import tool_call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json
    from bus_middleware.hosts.agents.dialect import Dialect

VERDICT_S = 30
_IGNORED_BY_PYTHON = (_signal.SIGPIPE, _signal.SIGXFSZ)


class FilterLink:
    """A filter's way to the bus. It is found anew each time, since a program may outlive the bus's address."""

    def __init__(self, dialect: "Dialect", home: str) -> None:
        self._dialect, self._home = dialect, home

    def is_in_sandbox(self) -> bool:
        return any(map(os.environ.get, self._dialect.sandbox_variables))

    def is_reachable(self) -> bool:
        try:
            Client(self._home).post("/healthz", {})
        except (OSError, ValueError, KeyError):
            return False
        return True

    def events(self, patience_s: float = VERDICT_S) -> Events:
        session = os.environ.get(self._dialect.session_variable)
        workspace = Notes(self._home, session).read("workspace") or ""
        return Events(self._dialect, Client(self._home), {"session_id": session}, monotonic() + patience_s, workspace)

    def judge_shell(self, line: str) -> "Json":
        """The verdict on it as a call of the agent's shell tool. This waits for an approval."""
        events = self.events(self._dialect.timeout_s)
        return events.decide_call(tool_call(self._dialect.shell_tool, {"command": line}, events.ctx), "poll")


def start(command: list[str], descriptors: dict[int, int]) -> int:
    """Returns the process id. `descriptors` maps the program's own to ours. A signal to stop us is passed to it."""
    actions = [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in descriptors.items()]
    pid = os.posix_spawnp(command[0], command, os.environ, file_actions=actions, setsigdef=_IGNORED_BY_PYTHON)

    def pass_on(number: int, _: object) -> None:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            os._exit(128 + number)

    for number in (_signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP):
        _signal.signal(number, pass_on)
    return pid


def become(command: list[str]) -> int:
    for number in _IGNORED_BY_PYTHON:
        _signal.signal(number, _signal.SIG_DFL)
    os.execvp(command[0], command)


def exit_code(status: int) -> int:
    """As a shell gives it."""
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
