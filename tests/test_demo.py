import sys
from pathlib import Path


def test_the_demo_shows_each_kind_of_verdict(machine):
    demo = machine.spawn(sys.executable, Path(__file__).parents[1] / "examples/demo/run.py", env={"COLUMNS": "300"})
    assert demo.popen.wait() == 0, demo.output
    outcomes = [line.split()[0] for line in demo.output.splitlines()[2:] if not line.startswith(" ")]
    assert outcomes == ["allow", "block", "allow", "cancel", "block"]
    assert all(text in demo.output for text in ("Did you mean", "'count': 10", "timed out after 300 ms"))
