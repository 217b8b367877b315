"""Hosts one Python validator: `python host.py SCRIPT FD`. process.py describes the lines on FD."""

import json
import os
import sys
from collections.abc import Callable, Coroutine
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

MAX_TEXT = 4000


def load(script: Path, source: bytes) -> Any:
    sys.path.append(str(script.parent))  # last, so that a neighbour named secrets.py hides no standard module
    module = sys.modules["validator"] = ModuleType("validator")
    module.__file__ = str(script)
    exec(compile(source, script, "exec"), vars(module))
    return getattr(module, "validate", None)


@cache
def event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def answer(validate: Callable[..., Any], arguments: list[Any]) -> dict[str, Any]:
    try:
        result = validate(*arguments)
        if isinstance(result, Coroutine):
            result = event_loop().run_until_complete(result)
        if not (isinstance(result, dict) and isinstance(result.get("valid"), bool)):
            return {"failure": "returned no boolean `valid`"}
        return {"valid": result["valid"]} | {key: text(result.get(key) or "") for key in ("error", "suggestion")}
    except BaseException as error:  # sys.exit() too: the socket would close before the exit code is known
        return {"failure": f"raised {type(error).__name__}: {text(error)}"}


def text(value: object) -> str:
    return str(value)[:MAX_TEXT]


def main(script: Path, fd: int) -> None:
    os.set_inheritable(fd, False)
    with open(fd, "rb") as lines, open(fd, "wb", closefd=False) as out:

        def send(*message: object) -> None:
            out.write(json.dumps(message).encode() + b"\n")
            out.flush()

        try:
            validate = load(script, json.loads(next(lines)).encode("latin-1"))
        except BaseException as error:
            return send(0, {"failure": f"cannot be loaded: {type(error).__name__}: {text(error)}"})
        if not callable(validate):
            return send(0, {"failure": "defines no validate(tool_name, params, context)"})
        send(0, {})
        for line in lines:
            match json.loads(line):
                case [number, arguments, _]:
                    send(number, answer(validate, arguments))
                case _:
                    send()
    return None


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
