"""What the bus adds to a shell call in each real coding agent. Needs a network with only loopback: see make/bench.mk.

Each agent runs with no hooks, with hooks that do nothing, and as installed. The difference of the last two is ours.
"""

import re
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from tests.agents.rig import Rig

KINDS = ("claude-code", "codex", "gemini", "copilot")
CALLS, ROUNDS = 15, 3
HOOK_FILES = (".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json", ".copilot/hooks/busmw.json")
COMMAND = re.compile(r'"(command|bash)": "[^"]*busmw-hook(?:[^"\\]|\\.)*"')


def call_ms(rig: Rig) -> list[float]:
    """From one request to the model to the next."""
    plan = rig.run([rig.agent.shell(f"echo {number}") for number in range(CALLS + 1)])
    assert str(CALLS) in plan.shown[-1], rig.printed
    return [(after - before) * 1000 for before, after in pairwise(plan.times[1:])]


def measure(rig: Rig) -> list[float]:
    """Median milliseconds of the three. They take turns, so that noise falls on all."""
    bare, idle, installed = [], [], []
    for _ in range(ROUNDS):
        rig.install()
        installed += call_ms(rig)
        hooks = {path: path.read_text() for name in HOOK_FILES if (path := rig.home / name).exists()}
        rig.busmw("install", rig.agent.host, "--remove")
        bare += call_ms(rig)
        [(path, text)] = hooks.items()
        with rig.file(path, COMMAND.sub(r'"\1": "read -r x; :"', text).replace("CLAUDE_CODE_SHELL_PREFIX", "UNUSED")):
            if rig.kind == "codex":
                rig.trust_codex_hooks()
            idle += call_ms(rig)
    return [median(times) for times in (bare, idle, installed)]


def main() -> None:
    print(f"{'agent':<14}{'a call, ms':>12}{'its hooks add':>15}{'we add':>9}")
    for kind in sys.argv[1:] or KINDS:
        with tempfile.TemporaryDirectory() as folder:
            rig = Rig(kind, Path(folder))
            try:
                rig.start_bus(rewriter=False)
                bare, idle, installed = measure(rig)
            finally:
                rig.close()
        print(f"{kind:<14}{bare:>12.0f}{idle - bare:>15.0f}{installed - idle:>9.0f}", flush=True)


if __name__ == "__main__":
    main()
