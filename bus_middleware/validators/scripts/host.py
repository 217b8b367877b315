"""Hosts one Python validator: `python host.py SCRIPT FD`. process.py describes the lines on FD."""

import json
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any, BinaryIO

MAX_TEXT = 4000
MAX_THREADS = 64


def load(script: Path, source: bytes) -> Any:
    sys.path.append(str(script.parent))  # last, so that a neighbour named secrets.py hides no standard module
    module = sys.modules["validator"] = ModuleType("validator")
    module.__file__ = str(script)
    exec(compile(source, script, "exec"), vars(module))
    return getattr(module, "validate", None)


def answer(outcome: Callable[[], object]) -> dict[str, Any]:
    try:
        result = outcome()
        if not (isinstance(result, dict) and isinstance(result.get("valid"), bool)):
            return {"failure": "returned no boolean `valid`"}
        return {"valid": result["valid"]} | {key: text(result.get(key) or "") for key in ("error", "suggestion")}
    except BaseException as error:  # sys.exit() too: the socket would close before the exit code is known
        return {"failure": f"raised {type(error).__name__}: {text(error)}"}


def text(value: object) -> str:
    return str(value)[:MAX_TEXT]


class RunningCalls:
    """A call runs in the thread that loaded the script if that is free, or else in another. Coroutines share a loop."""

    def __init__(self, out: BinaryIO) -> None:
        self._out, self._sending = out, threading.Lock()
        self._main_is_free = threading.Lock()
        self._for_main: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._others = ThreadPoolExecutor(MAX_THREADS)
        self._loop: Any = None
        self._latest = 0

    def send(self, *message: object) -> None:
        with self._sending:
            self._out.write(json.dumps(message).encode() + b"\n")
            self._out.flush()

    def serve(self, validate: Callable[..., Any], lines: Iterator[bytes]) -> None:
        threading.Thread(target=self._read, args=(validate, lines), daemon=True).start()
        while True:
            self._for_main.get()()

    def _read(self, validate: Callable[..., Any], lines: Iterator[bytes]) -> None:
        for line in lines:
            if latest := self._latest:
                self._latest = 0
                self.send(latest)  # it has begun; the last to begin is taken to have done so
            match json.loads(line):
                case [number, arguments, _]:
                    self._latest = number
                    if self._main_is_free.acquire(blocking=False):
                        self._for_main.put(partial(self._run, number, validate, arguments, self._main_is_free.release))
                    else:
                        self._others.submit(self._run, number, validate, arguments, lambda: None)
                case _ if self._loop:
                    self._loop.call_soon_threadsafe(self.send)
                case _:
                    self.send()
        os._exit(0)

    def _run(self, number: int, validate: Callable[..., Any], arguments: list[Any], free: Callable[[], None]) -> None:
        outcome: Future[Any] = Future()
        try:
            outcome.set_result(result := validate(*arguments))
            if isinstance(result, Coroutine):
                outcome = self._start(result)
        except BaseException as error:
            outcome.set_exception(error)
        free()
        outcome.add_done_callback(lambda done: self._finish(number, answer(done.result)))

    def _finish(self, number: int, result: dict[str, Any]) -> None:
        if self._latest == number:
            self._latest = 0
        self.send(number, result)

    def _start(self, work: Coroutine[Any, Any, Any]) -> Future[Any]:
        import asyncio

        with self._sending:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._run_loop, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _run_loop(self) -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # the call that raised it has it as its failure
                self._loop.run_forever()


def main(script: Path, fd: int) -> None:
    os.set_inheritable(fd, False)
    with open(fd, "rb") as lines, open(fd, "wb", closefd=False) as out:
        calls = RunningCalls(out)
        try:
            validate = load(script, json.loads(next(lines)).encode("latin-1"))
        except BaseException as error:
            return calls.send(0, {"failure": f"cannot be loaded: {type(error).__name__}: {text(error)}"})
        if not callable(validate):
            return calls.send(0, {"failure": "defines no validate(tool_name, params, context)"})
        calls.send(0, {})
        return calls.serve(validate, lines)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
