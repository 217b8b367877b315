"""`busmw worker --trial` beside what is live."""

from datetime import timedelta

import pytest

from bus_middleware import Plugin, connect
from bus_middleware.errors import PluginError
from bus_middleware.protocol.roster import Overrides
from bus_middleware.protocol.trials import trial_name
from bus_middleware.service.roster.stored import StoredRoster
from bus_middleware.testing import local_bus
from bus_middleware.worker.trial import as_trial
from tests.support import tool_call, until

CALL = "before_tool_call"
SESSION = {"sessionKey": "s"}
NEXT = """
from bus_middleware import Plugin
plugin = Plugin("fraud")

@plugin.on("before_tool_call")
def check(event, ctx):
    raise ValueError("not done yet")
"""


async def test_a_trial_shares_no_state_injects_nothing_and_says_what_it_would_have_done():
    plugin, said = Plugin("fraud"), []

    @plugin.on(CALL)
    async def check(event, ctx):
        await ctx.inject("mind the limit")
        if await ctx.state.count("calls", 1, timedelta(hours=1)):
            return {"block": True, "blockReason": "too many"}
        return {"params": {"seen": await ctx.state.update("seen", lambda seen: seen + 1, 0)}}

    async with local_bus(plugin, as_trial(plugin, "a", said.append)) as bus:
        first, second = [await bus.emit(CALL, tool_call("pay", seen=1), SESSION) for _ in range(2)]
        turn = await bus.emit("agent_turn_prepare", {}, SESSION)
    assert first.allowed and turn.result == {"prependContext": "mind the limit\n\nmind the limit"}
    assert said == [
        f"{first.id}  {CALL} pay  fraud/check would inject: mind the limit",
        f'{first.id}  {CALL} pay  fraud/check would set {{"params": {{"seen": 1}}}}',
        f"{second.id}  {CALL} pay  fraud/check would inject: mind the limit",
        f"{second.id}  {CALL} pay  fraud/check would block: too many",
    ]


@pytest.mark.parametrize("name", ["policy", "fraud"])
def test_a_trial_reads_conversations_only_if_the_operator_names_it(name):
    plugin = Plugin(name)
    plugin.on("before_prompt_build", name="reads")(lambda event, ctx: None)
    manifest, granted = as_trial(plugin, "a", print).manifest(), {"hooks": {"allowConversationAccess": True}}
    with pytest.raises(PluginError, match=f"{name}--trial-a.hooks.allowConversationAccess"):
        Overrides(entries={name: granted}).admit(manifest)
    Overrides(entries={f"{name}--trial-a": granted}).admit(manifest)


def test_a_trial_cannot_enforce_or_be_required():
    plugin = Plugin("fraud--trial-a")
    plugin.on(CALL, name="check")(lambda event, ctx: None)
    with pytest.raises(PluginError, match="must have onError: log"):
        Overrides().admit(plugin.manifest())
    assert StoredRoster(overrides=Overrides(entries={plugin.name: {"required": True}})).missing(()) == []


def test_long_names_stay_apart():
    assert len({Plugin(trial_name("p" * 63 + end, "i" * 32)).name for end in "ab"}) == 2


def states(machine):
    return {plugin["name"]: plugin["state"] for plugin in machine.status()["plugins"]}


@pytest.mark.restarts
async def test_trials_change_no_verdict_and_leave_however_they_end(machine):
    up = machine.up("validators: {no: {use: rule, with: {deny: event.params.n == 0}}}")
    machine.write("next.yaml", "validators: {once: {use: limit, priority: 0, with: {calls: 1, per: 1h}}}")
    machine.write("fraud.py", NEXT)
    one, two = (machine.start("worker", "next.yaml", "--trial-id", name) for name in "ab")
    failing = machine.start("worker", "fraud.py", "--trial")
    name = failing.ready().output.split()[-1]
    one.ready(), two.ready()
    assert states(machine) == {"policy": "live", "policy--trial-a": "trial", "policy--trial-b": "trial", name: "trial"}

    async with connect() as bus:
        assert all([await bus.emit(CALL, tool_call(n=1), SESSION) for _ in range(4)])
    found = [step for record in machine.json("log") for step in record["steps"]]
    for plugin in ("policy--trial-a", "policy--trial-b"):
        assert sorted(step["status"] for step in found if step["plugin"] == plugin) == ["log", "log", "log", "pass"]
    assert [step["status"] for step in found if step["plugin"] == name] == ["error"] * 4
    assert one.output.count("policy/once would block") == 3 and "not done yet" in failing.output
    assert machine.status()["problems"] == []

    one.stop()
    two.kill()
    until(lambda: states(machine).keys() == {"policy", name})
    up.stop()
    failing.kill()
    machine.up()
    until(lambda: states(machine) == {"policy": "live"})


@pytest.mark.restarts
def test_a_trial_under_roles_needs_a_user_of_its_own_and_guards_nothing(machine):
    machine.run("roles", "roles", "--plugin", "fraud", "--plugin", "fraud--trial-ann")
    machine.nats("-c", "roles/nats.conf")
    machine.env["BUSMW_CREDS"] = "roles"
    machine.serve()
    machine.write("fraud.py", NEXT)
    for source in ("roles", "roles/plugin-fraud.json"):
        refused = machine.run("worker", "fraud.py", "--trial", env={"BUSMW_CREDS": source})
        assert "busmw roles --plugin fraud--trial-ID" in refused.stderr
    machine.start("worker", "fraud", "--trial-id", "ann").ready()
    assert states(machine) == {"fraud--trial-ann": "trial"}
    assert [problem["text"] for problem in machine.status()["problemDetails"]] == [
        "nothing checks tool calls, so all run"
    ]
