"""What the bus adds to a shell call in each real coding agent. Needs a network with only loopback: see make/bench.mk.

Each agent runs with no hooks, with hooks that do nothing, as installed, and as installed where there is no standby.
What the last two add to the second is ours.
"""

import re
import shlex
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from bus_middleware.hosts.agents.wiring import FRONT
from tests.agents.rig import Rig

KINDS = ("claude-code", "codex", "gemini", "copilot")
CALLS, ROUNDS = 15, 3
HOOK_FILES = (".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json", ".copilot/hooks/busmw.json")
OTHER_FILES = (".claude/busmw/shell", ".codex/busmw/bash-env", ".gemini/extensions/busmw/hooks/hooks.json")
COMMAND = re.compile(r'"(command|bash)": "[^"]*busmw-hook(?:[^"\\]|\\.)*"')


def call_ms(rig: Rig) -> list[float]:
    """From one request to the model to the next."""
    if rig.kind == "codex":
        rig.trust_codex_hooks()
    plan = rig.run([rig.agent.shell(f"echo {number}") for number in range(CALLS + 1)])
    assert str(CALLS) in plan.shown[-1], rig.printed
    return [(after - before) * 1000 for before, after in pairwise(plan.times[1:])]


def measure(rig: Rig) -> list[float]:
    """Median milliseconds of the four. They take turns, so that noise falls on all."""
    bare, idle, installed, alone = [], [], [], []
    for _ in range(ROUNDS):
        rig.busmw("install", rig.agent.host)
        installed += call_ms(rig)
        files = {path: path.read_text() for name in HOOK_FILES + OTHER_FILES if (path := rig.home / name).exists()}
        for path, text in files.items():
            path.write_text(text.replace(f"{shlex.join(FRONT)} ", ""))
        alone += call_ms(rig)
        rig.busmw("install", rig.agent.host, "--remove")
        bare += call_ms(rig)
        path, text = next(iter(files.items()))
        with rig.file(path, COMMAND.sub(r'"\1": "read -r x; :"', text).replace("CLAUDE_CODE_SHELL_PREFIX", "UNUSED")):
            idle += call_ms(rig)
    return [median(times) for times in (bare, idle, installed, alone)]


def main() -> None:
    print(f"{'agent':<14}{'a call, ms':>12}{'its hooks add':>15}{'we add':>9}{'with no standby':>18}")
    for kind in sys.argv[1:] or KINDS:
        with tempfile.TemporaryDirectory() as folder:
            rig = Rig(kind, Path(folder))
            try:
                rig.start_bus(rewriter=False)
                bare, idle, installed, alone = measure(rig)
            finally:
                rig.close()
        print(f"{kind:<14}{bare:>12.0f}{idle - bare:>15.0f}{installed - idle:>9.0f}{alone - idle:>18.0f}", flush=True)


if __name__ == "__main__":
    main()
