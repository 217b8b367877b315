import json
import subprocess
import sys

import pytest

from tests.hosts.ai.support import NODE, ROOT
from tests.test_docs import blocks

pytestmark = pytest.mark.slow
PAGE = "docs/hosts/typescript.md"


def node(project, machine, *arguments):
    server = json.dumps([sys.executable, str(ROOT / "tests/hosts/mcp/sdk_server.py")])
    env = machine.env | {"MCP_SERVER": server}
    done = subprocess.run([NODE, *arguments], cwd=project, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_what_is_particular_to_ai(project, bus):
    node(project, bus, "--test", "guard.test.mjs")


def test_the_examples_compile_and_print_what_their_page_says(project, machine):
    machine.up(blocks(PAGE, "yaml")[0])
    (project / "client.mts").write_text(blocks(PAGE, "ts")[-1])
    examples = ["vercel_ai_agent.mts", "client.mts"]
    tsc = ROOT / "workers/node/node_modules/typescript/bin/tsc"
    node(project, machine, tsc, "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", *examples)
    assert [node(project, machine, example) for example in examples] == blocks(PAGE, "text")


@pytest.mark.parametrize("mode", ["generateText", "streamText"])
def test_a_verdict_may_wait_for_the_result_of_a_call_in_the_same_step(project, machine, mode):
    machine.up("""
validators:
  tested: {use: sequence, timeoutMs: 25000, with: {first: run_tests, then: [ship], wait: 20s}}
  live: {use: approval, tools: [ship], when: "event.params.to == 'live'"}
""")
    assert node(project, machine, "sequence.mjs", mode, "staging").split() == ["run_tests", "ship"]
    assert node(project, machine, "sequence.mjs", mode, "live").split() == ["run_tests", "again"]


def test_text_streams_at_once_where_no_handler_reads_it(project, machine):
    machine.up("validators: {large: {use: approval, tools: [pay]}}")
    assert node(project, machine, "live.mjs") == "Well,\n"
