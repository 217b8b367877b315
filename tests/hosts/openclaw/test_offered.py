import json
import subprocess

import pytest

from tests.hosts.openclaw.support import HERE, NODE_24, OPENCLAW, isolated
from tests.tools.offered import text_parameters, unjudged


@pytest.mark.slow
def test_every_tool_of_openclaw_and_its_bundled_plugins_is_in_the_table_or_harmless(tmp_path):
    printed = subprocess.check_output([NODE_24, HERE / "offered.mjs", OPENCLAW], env=isolated(tmp_path), cwd=tmp_path)
    tools = {name: text_parameters(schema) for name, schema in json.loads(printed).items()}
    assert "command" in tools["exec"] and "path" in tools["file_fetch"]
    assert unjudged("openclaw", tools) == []
