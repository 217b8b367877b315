"""The path and name cases of cases/calls.yaml, through the Node package."""

import json
import subprocess

import pytest

from bus_middleware.tools.links import UNSTABLE_REWRITE
from tests.hosts.ai.support import NODE
from tests.hosts.test_calls import is_right, world

__all__ = ["world"]
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("adapter", ["connect", "generateText", "streamText"])
def test_every_case_has_its_outcome(world, project, adapter):
    machine, workspace, cases = world
    calls = json.dumps([*(case[:2] for case in cases), ("write_file", {"path": "wander"})])
    command = [NODE, project / "calls.mjs", adapter, workspace]
    *outcomes, wandering = json.loads(subprocess.check_output(command, input=calls, text=True, env=machine.env))
    assert [(case, got) for case, got in zip(cases, outcomes, strict=True) if not is_right(case, got)] == []
    assert wandering == UNSTABLE_REWRITE
