"""A session of the real Claude Code, as its operator follows it."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.agents.rig import KEY, Rig
from tests.support import until

pytestmark = pytest.mark.slow


@pytest.fixture
def rig(tmp_path):
    with closing(Rig("claude-code", tmp_path)) as rig:
        rig.start_bus(rewriter=False)
        rig.install()
        yield rig


def test_a_real_agents_session_reads_as_one_story(visit, rig):
    link = until(lambda: (rig.home / "up.log").read_text().partition("console: ")[2]).split()[0]
    console = visit(SimpleNamespace(url=link.partition("/#")[0]))
    page, agent = console.page, rig.agent
    page.goto(link)
    rig.command("busmw", "doctor")
    expect(console.go("Hosts").cards).to_have_count(1)
    expect(console.cards).to_contain_text("claude-code is installed and has never sent a tool call")

    commands = ["echo $((6 * 7))-worked", "ls no-such-file", "touch forbidden", "cat key.txt"]
    rig.run([agent.shell(command) for command in commands])
    expect(console.cards.get_by_role("heading")).to_have_text(["claude-code"])
    expect(console.cards).to_contain_text("after_tool_call")

    console.go("Decisions").rows.filter(has_text="touch forbidden").click()
    expect(console.decision.locator(".rule")).to_contain_text('take "touch forbidden*" out of')
    console.decision.locator(".facts > div").filter(has_text="Session").get_by_role("link").click()
    calls = console.story.filter(has_text="Bash")
    expect(calls).to_contain_text(commands)
    expect(calls).to_have_count(4)
    worked, failed, refused, secret = calls.all()
    expect(worked.get_by_text("42-worked")).to_be_visible()
    expect(worked.locator(".badge")).to_have_text(["allow"])
    expect(failed.locator(".badge")).to_have_text(["allow", "failed"])
    expect(failed).to_contain_text("No such file")
    expect(refused.locator(".badge")).to_have_text(["block"])
    expect(secret).to_contain_text("[REDACTED]")
    expect(secret).to_contain_text("rewritten before the model saw it")
    assert KEY not in page.content()
