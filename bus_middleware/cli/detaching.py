"""`busmw up --detach`: stores how to run the bus, then starts it as an adapter would."""

import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from bus_middleware.cli.common import ask_service, printable
from bus_middleware.errors import BusError
from bus_middleware.policy import Policy, load_policy
from bus_middleware.policy.entries import ScriptUse
from bus_middleware.protocol.operations import STATUS, TOKEN
from bus_middleware.protocol.status import StatusQuery
from bus_middleware.protocol.tokens import TokenRequest
from bus_middleware.runtime.detached import running_pid, stop_process, take_down
from bus_middleware.runtime.detached_settings import DetachedSettings, changing_settings, read_settings
from bus_middleware.runtime.home import in_use, read_home, write_home
from bus_middleware.runtime.output_file import OUTPUT
from bus_middleware.runtime.presence import ATTEMPT, SETTINGS, is_gone
from bus_middleware.runtime.starting import start_if_gone
from bus_middleware.transport.server import find_server, free_port
from bus_middleware.web.server import DEFAULT_PORT

KEPT_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "PYTHONPATH", "NODE_PATH"),
    *("LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("BUSMW_NAMESPACE", "BUSMW_HTTP_HOSTS", "BUSMW_TRACE_SLOW_MS", "OTEL_*"),
)
PATIENCE_S = 60


def detach(path: Path | None, port: int | None, variables: Sequence[str] = ()) -> None:
    """What is not given stays as it was stored. A bus that runs is restarted only if it has to be."""
    find_server()
    with changing_settings() as home:
        if in_use() and running_pid(home) is None:
            raise BusError(f"a plain `busmw up` is running on {home}; stop it with Ctrl-C, then run this again")
        old = read_settings(home)
        policy = _chosen_policy(path, old)
        secrets = policy.overrides.secret_variables if policy else []
        webhook = policy.approvals.variable if policy else None
        env = _environment(old, [*secrets, webhook] if webhook else secrets, variables)
        new = DetachedSettings(sys.executable, str(policy.path) if policy else None, _chosen_port(port, old), env)
        is_running = new == old and not is_gone(str(home)) and _answers()
        if not is_running:
            _restart(home, new, is_first=old is None)

    enforcing = f"enforcing {policy.path}" if policy else "no policy file, so only workers' plugins decide"
    print(printable(f"{'already running' if is_running else 'ready'}: {enforcing}"))
    token = ask_service(TOKEN, TokenRequest(role="operator"))["token"]
    print(f"console: {read_home('host.json')['url']}/#token={token}")
    print(printable(f"detached: it comes back after a crash or a reboot, until `busmw down`; output: {home / OUTPUT}"))
    if stored := [name for name in env if name.startswith("OTEL_") or not _is_kept(name)]:
        print(printable(f"note: the values of {', '.join(stored)} are in {home / SETTINGS}, which only you can read"))
    if unset := [name for name in secrets if name not in env]:
        print(printable(f"note: not set, and so not guarded: {', '.join(unset)}; set them, and run this again"))
    if policy and (policy.loads or any(isinstance(entry.use, ScriptUse) for entry in policy.entries)):
        print("note: scripts and plugins do not get this shell's variables; give each that they need with --env NAME")


def print_problems() -> None:
    for problem in ask_service(STATUS, StatusQuery())["problemDetails"]:
        print(printable(f"problem: {problem['text']}; {problem['remedy']}"))


def _chosen_policy(path: Path | None, old: DetachedSettings | None) -> Policy | None:
    """Being in another project's folder must not take away the checks in force."""
    held = Path(old.policy) if old and old.policy else None
    if path and held and held.exists():
        if path.resolve() != held.resolve():
            raise BusError(
                f"the detached bus enforces {held}; to add a project's busmw.yaml, run `busmw trust` there, "
                f"and to enforce {path} in its place, run `busmw down` first"
            )
        path = held
    path = path or held
    return load_policy(path.absolute(), with_trusted=True) if path else None


def _chosen_port(port: int | None, old: DetachedSettings | None) -> int:
    if old and port in (None, 0, old.port):
        return old.port
    if port is None:
        return DEFAULT_PORT
    free = free_port(port)
    if port not in (0, free):
        raise BusError(f"port {port} is taken: stop what uses it, or give --port 0 to pick a free one")
    return free


def _is_kept(name: str) -> bool:
    return any(fnmatchcase(name, glob) for glob in KEPT_VARIABLES)


def _environment(old: DetachedSettings | None, secrets: Sequence[str], variables: Sequence[str]) -> dict[str, str]:
    """A stored value outlasts a shell that lacks it, or a secret would go unguarded."""
    stored = old.env if old else {}
    wanted = {*stored, *secrets, *variables}
    current = {name: value for name, value in os.environ.items() if name in wanted or _is_kept(name)}
    env = stored | {name: value for name, value in current.items() if value.strip()}
    if missing := [name for name in variables if name not in env]:
        raise BusError(f"--env takes the name of a variable that is set; {missing[0].partition('=')[0]} is not one")
    return env


def _answers() -> bool:
    try:
        ask_service(TOKEN, TokenRequest(role="host"), timeout=3)
    except BusError:
        return False
    return True


def _restart(home: Path, settings: DetachedSettings, *, is_first: bool) -> None:
    write_home(SETTINGS, settings._asdict())
    stop_process(home)
    (home / ATTEMPT).unlink(missing_ok=True)
    if fault := start_if_gone(str(home), PATIENCE_S):
        if is_first:
            take_down(home)
        raise BusError(fault)
