import subprocess
import sys
from pathlib import Path

import pytest

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hosts.agents.known import agent_names, load_agent
from bus_middleware.hosts.own_verdicts import unchecked

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("script", "file"),
    [("hooks_doc.py", "docs/hooks.md"), ("openclaw_catalog.py", "bus_middleware/hosts/openclaw/plugin/catalog.js")],
)
def test_a_generated_file_is_what_the_catalog_gives(script, file):
    generated = subprocess.check_output([sys.executable, ROOT / "scripts" / script], text=True)
    assert generated == (ROOT / file).read_text(), "run `make generated`"


@pytest.mark.parametrize("agent", agent_names())
def test_in_an_outage_an_agents_hooks_refuse_as_the_catalog_says(agent):
    emitted = {"tool_result_persist", *load_agent(agent).events.values()}
    refused = {hook for hook in emitted if unchecked(hook, "it is down")["outcome"] == "block"}
    assert refused == {hook for hook in emitted if HOOKS[hook].guarding}
