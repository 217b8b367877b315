import json
import re
import subprocess

import pytest

from tests.sdks.conftest import WORKERS
from tests.support import tool_call

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("language", ["js", "go"])
def test_the_manuals_example_enforces_its_limit(machine, node_project, busmw_node, language):
    manual = (WORKERS.parent / "docs/workers.md").read_text()
    name, source = re.search(rf"```{language}\n// (\S+)\n(.*?)```", manual, re.DOTALL).groups()
    (node_project / name).write_text(source)
    if language == "go":
        subprocess.run([WORKERS / "debian-go", "build", name], cwd=node_project, check=True)
    machine.up()
    machine.spawn(*([node_project / "main"] if language == "go" else [busmw_node, node_project / name])).ready()
    lines = [json.dumps({"hook": "before_tool_call", "event": tool_call("pay", amount=n)}) for n in (5, 1000.5, 2**60)]
    verdicts = machine.json("check", input="\n".join(lines))
    assert [verdict["reason"] for verdict in verdicts] == [None, *["amount must be 1000 or less"] * 2]
