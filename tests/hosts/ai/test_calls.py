"""The path and name cases of cases/calls.yaml, through the Node package."""

import json
import subprocess

import pytest

from bus_middleware.tools.links import UNSTABLE_REWRITE
from tests.hosts.ai.support import NODE
from tests.hosts.test_calls import is_right, world

__all__ = ["world"]
pytestmark = pytest.mark.slow


def outcomes_of(world, project, adapter, calls):
    machine, workspace, _ = world
    command = [NODE, project / "calls.mjs", adapter, workspace]
    return json.loads(subprocess.check_output(command, input=json.dumps(calls), text=True, env=machine.env))


@pytest.mark.parametrize("adapter", ["connect", "generateText", "streamText"])
def test_every_case_has_its_outcome(world, project, adapter):
    calls = [*(case[:2] for case in world[2]), ("write_file", {"path": "wander"})]
    *outcomes, wandering = outcomes_of(world, project, adapter, calls)
    assert [(case, got) for case, got in zip(world[2], outcomes, strict=True) if not is_right(case, got)] == []
    assert wandering == UNSTABLE_REWRITE


def test_an_mcp_tool_needs_an_absolute_path(world, project):
    inside = {"path": str(world[1] / "a")}
    relative, absolute = outcomes_of(world, project, "dynamic", [("write_file", {"path": "a"}), ("write_file", inside)])
    assert "absolute path" in relative and absolute == inside
