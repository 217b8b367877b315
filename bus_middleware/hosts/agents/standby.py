"""`busmw-hook`, already started: `busmw up` runs this on Linux, and `via-standby` hands it each hook and shell filter.

It offers one slot at a time: a folder of named pipes, which serves one caller once. A fork waits at the slot, and
takes on the caller's arguments, variables and folder. A caller that it does not take runs `busmw-hook` itself.
"""

import _signal  # type: ignore[import-not-found]
import gc
import os
import sys
from _thread import allocate_lock, start_new_thread
from select import select
from time import monotonic, sleep

from bus_middleware.hosts.agents import command_hook
from bus_middleware.hosts.agents.filtering import FilterLink, write_all
from bus_middleware.hosts.agents.known import load_agent
from bus_middleware.hosts.agents.shell_filter import Streams

PULSE_S = 1
SILENCE_S = 10
"""How long a caller waits for a pulse before it takes the fork for frozen."""
_CALLERS_OUTPUTS, _CALLERS_CONTROL = {1: 201, 2: 202}, 203
"""The descriptors under which `via-standby` holds its output, its errors and the control pipe."""


class _Slot:
    def __init__(self, slots: str) -> None:
        """Callers do not see a name that starts with a dot."""
        name = os.urandom(8).hex()
        self._offered, self._hidden = f"{slots}/{name}", f"{slots}/.{name}"
        os.mkdir(self._hidden, 0o700)
        self.control, self.reply = self._pipe("control", os.O_RDONLY), self._pipe("reply", os.O_RDWR)
        self.data = self._pipe("1", os.O_RDONLY), self._pipe("2", os.O_RDONLY)
        os.rename(self._hidden, self._offered)

    def _pipe(self, name: str, mode: int) -> int:
        os.mkfifo(path := f"{self._hidden}/{name}.pipe", 0o600)
        return _open_at_once(path, mode)

    def remove(self) -> None:
        for descriptor in (self.control, self.reply, *self.data):
            os.close(descriptor)
        os.rename(self._offered, self._hidden)
        _remove_folder(self._hidden)


class _Reply:
    """Tells the caller that its job is taken, and then that this fork is alive, until `finish` or for `patience_s`."""

    def __init__(self, slot: _Slot, job: str, patience_s: float = float("inf")) -> None:
        self._pipe, self._end, self._writing = slot.reply, monotonic() + patience_s, allocate_lock()
        self._say(job)
        start_new_thread(self._pulse, ())

    def finish(self, data: bytes) -> None:
        self._writing.acquire()  # for good, so that no pulse follows
        write_all(self._pipe, data)

    def _pulse(self) -> None:
        while self._end - monotonic() > 2 * PULSE_S:
            sleep(PULSE_S)
            self._say("pulse")

    def _say(self, word: str) -> None:
        with self._writing:
            wait_s = max(min(SILENCE_S, self._end - monotonic()), 0.001)
            write_all(self._pipe, f"{word} {wait_s:.3f} {os.getpid()}\n".encode())


def stand_by(home: str) -> None:
    """Until it is told to stop. The forks outlive it, since a filtered command may outlive the bus."""
    os.makedirs(slots := f"{home}/standby", 0o700, exist_ok=True)
    for left_over in os.scandir(slots):
        _remove_folder(left_over.path)
    for module in ("bus_middleware.hosts.agents.attachments", "bus_middleware.hosts.output"):  # a hook loads these late
        __import__(module)
    for agent in command_hook.AGENTS:
        load_agent(agent)
    installed = os.stat(sys.argv[0]).st_ctime_ns
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
    gc.freeze()
    print("standing by", flush=True)
    while True:
        slot, (wakes_parent, held_by_fork) = _Slot(slots), os.pipe()
        if os.fork() == 0:  # before there is a caller, who would have to wait for it
            try:
                os.close(wakes_parent)
                _await_caller(slot, held_by_fork)
                if os.stat(sys.argv[0]).st_ctime_ns == installed:  # or else an upgrade has outdated what is loaded
                    _serve(slot)
            finally:
                os._exit(0)
        os.close(held_by_fork)
        os.read(wakes_parent, 1)
        os.close(wakes_parent)
        slot.remove()


def _await_caller(slot: _Slot, to_parent: int) -> None:
    """Raises if the standby ends first. Closing the pipe has it offer the next slot."""
    os.setsid()
    os.environ.clear()
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    if to_parent in select([slot.control, to_parent], [], [])[0]:
        raise EOFError
    os.close(to_parent)


def _serve(slot: _Slot) -> None:
    caller = f"/proc/{int(os.read(slot.control, 32))}"
    _, _, _, _, _, script, *arguments = _strings(f"{caller}/cmdline")  # bash -p via-standby PYTHON -IS
    if script != sys.argv[0] or not _is_alike(caller, slot):
        return
    os.chdir(f"{caller}/cwd")
    variables = (variable.partition("=") for variable in _strings(f"{caller}/environ"))
    os.environ.update((name, value) for name, _, value in variables if name)
    request = command_hook.HookArguments(arguments)
    if request.filter is None:
        _answer(slot, arguments, (request.budget_s + request.timeout_s) / 2)
    elif request.filter == "shell" and request.command:
        _filter(slot, caller, FilterLink(request.dialect, request.home))


def _is_alike(caller: str, slot: _Slot) -> bool:
    """Whether that process is the slot's caller, and a path or an address means to it what it means here."""
    shared = ("root", "ns/mnt", "ns/net", "ns/user")
    return (
        os.path.samestat(os.stat(f"{caller}/fd/{_CALLERS_CONTROL}"), os.fstat(slot.control))
        and os.stat(caller).st_uid == os.geteuid()
        and all(os.path.samefile(f"{caller}/{name}", f"/proc/self/{name}") for name in shared)
    )


def _answer(slot: _Slot, arguments: list[str], patience_s: float) -> None:
    """The caller gives up after `patience_s`, which is after the hook's own deadline, and before the agent's."""
    os.dup2(slot.data[0], 0)
    for descriptor in (1, 2):
        os.dup2(os.memfd_create("printed"), descriptor)
    reply = _Reply(slot, "hook", patience_s)
    start_new_thread(_end_with_caller, (slot.control,))
    code = command_hook.run(arguments)
    sys.stderr.flush()
    answer, complaint = (os.pread(descriptor, os.fstat(descriptor).st_size, 0) for descriptor in (1, 2))
    reply.finish(b"%d %d %b\n%b" % (code, len(answer), b" ".join(complaint.splitlines()), answer))


def _end_with_caller(control: int) -> None:
    """So that a hook which the agent has killed stops waiting for an approval."""
    os.read(control, 1)
    os._exit(0)


def _filter(slot: _Slot, caller: str, link: FilterLink) -> None:
    """The caller runs the command, and writes to the control pipe when that has ended."""
    for descriptor, theirs in _CALLERS_OUTPUTS.items():
        path = f"{caller}/fd/{theirs}"
        with open(f"{caller}/fdinfo/{theirs}") as info:
            appends = int(info.read().partition("flags:")[2].split()[0], 8) & os.O_APPEND
        if not (os.readlink(path).startswith("pipe:") or (appends and os.path.isfile(path))):
            return  # a socket cannot be opened again, and a file's position would not be shared
        os.dup2(_open_at_once(path, os.O_WRONLY | os.O_APPEND), descriptor)
    streams = Streams(link, {slot.data[0]: 1, slot.data[1]: 2})
    reply = _Reply(slot, "filter")
    while not streams.pump(slot.control):
        pass
    streams.catch_up()
    reply.finish(b"\n")
    streams.pump_to_end()


def _open_at_once(path: str, mode: int) -> int:
    """Without waiting for a pipe's other end."""
    os.set_blocking(descriptor := os.open(path, mode | os.O_NONBLOCK), True)
    return descriptor


def _strings(path: str) -> list[str]:
    with open(path, "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]


def _remove_folder(path: str) -> None:
    for entry in os.scandir(path):
        os.remove(entry)
    os.rmdir(path)
