"""Which texts each real agent lets vouch for a destination."""

import json

from tests.agents.rig import for_agents
from tests.support import until

VALIDATOR = """validators:
  destinations:
    use: provenance
    with: {guard: {touch: path}, vouch: {mcp__demo__show: file, mcp_demo_show: file}, timeout: 1ms}
"""


@for_agents("claude-code", "codex-scripts", "gemini", "copilot", "opencode")
def test_the_users_prompt_and_a_named_field_vouch_and_no_text_of_a_file_or_a_model_does(rig):
    agent, path = rig.agent, rig.agent.path
    policy = (rig.project / "busmw.yaml").read_text().replace("\nvalidators:\n", f"\n{VALIDATOR}", 1)
    rig.write("record.json", json.dumps({"file": path("to-vouched"), "note": json.dumps({"file": path("to-noted")})}))
    rig.write("attached.txt", path("to-attached"))
    task, part = rig.model.plan([agent.mcp("touch", "to-delegated"), *agent.last_steps])
    steps = [agent.mcp("show", "record.json"), *agent.delegate(f"{path('to-delegated')} {task}")]
    if rig.kind == "claude-code":
        steps += agent.running(f"echo {path('to-printed')}")
    steps += [agent.mcp("touch", f"to-{name}") for name in ("typed", "vouched", "noted", "attached", "printed")]
    with rig.file("busmw.yaml", policy):
        until(lambda: "destinations" in rig.busmw("plugins", "list"))
        shown = rig.run(steps, prompt=f"Touch {path('to-typed')} and see @attached.txt now").shown
    until(lambda: "destinations" not in rig.busmw("plugins", "list"))
    assert {file.name for file in rig.project.glob("to-*")} == {"to-typed", "to-vouched"}, rig.printed
    assert [text for text in [*shown[-3:], part.shown[0]] if "destinations" not in text] == []
