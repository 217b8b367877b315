import os
import signal

import pytest

from tests.cli.test_up import children
from tests.hosts.agents.test_command_hook import call, denial, finish, start
from tests.hosts.agents.test_standby import held, standing_by
from tests.hosts.support import ask, pending
from tests.support import until

pytestmark = pytest.mark.restarts

POLICY = """
validators:
  anyone: {use: approval, when: "event.params.text == 'plain'"}
  money: {use: approval, when: "event.params.text == 'costly'", with: {approvers: [finance]}}
"""


def test_the_hook_waits_through_a_restart_and_a_killed_hooks_call_ends(machine):
    up = machine.up(POLICY)
    hook = start("codex", call("codex", "plain"))
    [approval] = until(lambda: pending("plain"))
    up.kill()
    machine.up()
    ask("resolve", id=approval["id"], decision="allow-once")
    assert finish(hook) == {}

    with start("codex", call("codex", "plain")) as hook:
        until(lambda: pending("plain"))
        hook.kill()
    until(lambda: not pending("plain"))


def test_an_approval_ends_when_the_standby_that_waited_for_it_is_killed(machine, tmp_path):
    machine.up(POLICY)
    (home := tmp_path / "other").mkdir()
    with standing_by(machine, home) as standby:
        hook = held(home, call("claude-code", "plain", permission_mode="dontAsk"), lambda: pending("plain"))
        for pid in children(standby.pid):
            os.kill(pid, signal.SIGKILL)
        with hook:
            assert hook.wait(60) == 2
    until(lambda: not pending("plain"))


def test_claude_codes_own_prompt_is_not_shown_for_a_call_with_named_approvers(machine):
    machine.up(POLICY)
    token = ask("named-token", role="approver", name="ann", groups=["finance"])["token"]
    hook = start("claude-code", call("claude-code", "costly"))
    ask("resolve", id=until(lambda: pending("costly"))[0]["id"], decision="deny", approverToken=token)
    assert "denied by ann" in denial("claude-code", finish(hook))
