"""What the Node package adds to one tool call of 1 KB. `make bench-ai` runs it."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import target
from tests.hosts.ai.support import NODE, make_project
from tests.support import Machine

POLICY = """
validators:
  small: {use: rule, tools: [say], with: {deny: event.params.text == 'no'}}
"""


def main():
    script = Path(__file__).with_suffix(".mjs")
    with TemporaryDirectory() as folder, Machine(Path(folder)) as machine:
        machine.up(POLICY)
        project = make_project(machine.folder, script)
        ms = json.loads(subprocess.check_output([NODE, project / script.name], env=machine.env))
    print(f"TypeScript: a verdict over HTTP takes {ms['emit']:.2f} ms, and a call through connect {ms['call']:.2f} ms")
    target("guardTools adds to a tool call of 1 KB", ms["guardTools"] - ms["bare"], at_most=1, unit=" ms")


if __name__ == "__main__":
    main()
