"""Runs a shell command, and passes its output through `tool_result_persist` as it comes.

No hook can redact a command that fails or is still running. A line or a PEM block is screened whole, unless the
command leaves it unfinished for UNFINISHED_S or it is past MAX_HELD_BYTES.
"""

import _signal  # type: ignore[import-not-found]
import os
from select import select
from time import monotonic

from bus_middleware.hosts.agents.filtering import FilterLink, become, exit_code, start, write_all
from bus_middleware.hosts.own_verdicts import unchecked

GATHER_S = 0.2
"""How long lines are gathered for one event."""
UNFINISHED_S = 2
BATCH_BYTES = 1024 * 1024
MAX_HELD_BYTES = 16 * BATCH_BYTES
TOOL = "Bash"


def run(link: FilterLink, command: list[str]) -> int:
    """Only in a sandbox is output let through with no bus. The hooks run outside it, and screen what they are given."""
    if link.is_in_sandbox() and not link.is_reachable():
        return become(command)
    return _run_screened(link, command)


def run_inline(link: FilterLink, command: list[str]) -> int:
    """For `SHELL -c LINE` that no hook has seen, so it is judged first. A refusal takes the place of its output."""
    *shell, line = command
    verdict = link.judge_shell(line)
    if verdict["outcome"] != "allow":
        write_all(1, f"`{line}` was not run: {verdict['reason']}\n".encode(errors="replace"))
        return 2
    params = verdict["result"].get("params")
    return _run_screened(link, [*shell, line if params is None else params["command"]])


def _run_screened(link: FilterLink, command: list[str]) -> int:
    exited, on_signal = os.pipe()
    os.set_blocking(on_signal, False)
    _signal.set_wakeup_fd(on_signal)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    # With one destination they share a pipe, so that output and errors keep their order.
    pipes = {target: os.pipe() for target in ((1,) if os.path.sameopenfile(1, 2) else (1, 2))}
    pid = start(command, {1: pipes[1][1], 2: pipes.get(2, pipes[1])[1]})
    streams = Streams(link, {source: target for target, (source, _) in pipes.items()})
    for _, end in pipes.values():
        os.close(end)
    while not (waited := os.waitpid(pid, os.WNOHANG))[0]:
        if streams.pump(exited):
            os.read(exited, 64)
    streams.catch_up()
    if streams.open and os.fork() == 0:  # what the command left running would die of a closed pipe
        streams.pump_to_end()
    return exit_code(waited[1])


class Streams:
    """A command's outputs. `targets` gives, for each descriptor that is read, the one that is written."""

    def __init__(self, link: FilterLink, targets: dict[int, int]) -> None:
        self.open = {source: _Stream(link, target) for source, target in targets.items()}

    def pump(self, *others: int) -> bool:
        """Waits for output, or for one of `others` to be readable. Returns whether one is."""
        holding = any(stream.held for stream in self.open.values())
        readable = select([*self.open, *others], [], [], GATHER_S / 2 if holding else None)[0]
        for source in readable:
            if source in self.open:
                self._take(source)
        for stream in self.open.values():
            stream.send_due()
        return any(other in readable for other in others)

    def catch_up(self) -> None:
        """Sends all that a command which has ended wrote."""
        for _ in range(2):  # what is left; then its end, unless another process holds it open
            for source in select(list(self.open), [], [], 0)[0]:
                self._take(source)
        for stream in self.open.values():
            stream.send_all()

    def pump_to_end(self) -> None:
        while self.open:
            self.pump()

    def _take(self, source: int) -> None:
        if data := os.read(source, BATCH_BYTES):
            self.open[source].add(data)
        else:
            self.open.pop(source).send_all()


class _Stream:
    def __init__(self, link: FilterLink, target: int) -> None:
        self._link, self._target = link, target
        self.held = bytearray()
        self._first_at = self._last_at = 0.0

    def add(self, data: bytes) -> None:
        self._last_at = monotonic()
        if not self.held:
            self._first_at = self._last_at
        self.held += data

    def send_due(self) -> None:
        if monotonic() - self._last_at > UNFINISHED_S or len(self.held) > MAX_HELD_BYTES:
            self.send_all()
        elif monotonic() - self._first_at > GATHER_S or len(self.held) > BATCH_BYTES:
            self._send(self._finished_bytes())

    def send_all(self) -> None:
        self._send(len(self.held))

    def _finished_bytes(self) -> int:
        end = self.held.rfind(b"\n") + 1
        begin = self.held.rfind(b"-----BEGIN ", 0, end)
        is_open = begin > self.held.rfind(b"-----END ", 0, end)
        return self.held.rfind(b"\n", 0, begin) + 1 if is_open else end

    def _send(self, count: int) -> None:
        data, self._first_at = bytes(self.held[:count]), monotonic()
        del self.held[:count]
        if not data:
            return
        text = data.decode(errors="replace")
        try:
            shown = self._link.events().screen(TOOL, text)
        except Exception as error:
            shown = unchecked("tool_result_persist", str(error))["reason"]
        if shown != text:
            data = (shown.removesuffix("\n") + "\n" if text.endswith("\n") else shown).encode(errors="replace")
        write_all(self._target, data)
