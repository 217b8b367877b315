import asyncio
import re

import pytest

from bus_middleware.errors import PolicyError
from bus_middleware.policy import Policy, load_policy
from bus_middleware.policy.watch import watch_policy
from bus_middleware.testing import local_bus
from tests.support import tool_call


def denying(tool, more=""):
    return f"validators:\n  no-{tool}: {{use: rule, tools: [{tool}], with: {{deny: true}}{more}}}\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


async def decide(path, *calls):
    async with load_policy(path).running() as plugin, local_bus(plugin) as bus:
        return [await bus.emit("before_tool_call", event, ctx) for event, ctx in calls]


async def test_included_files_add_their_checks_under_their_stems(write):
    write("base/company.yaml", "include: more.yaml\n" + denying("drop"))
    write("base/more.yaml", "toolValidationHooks: {pay: {before: ./no.py}}")
    write("base/no.py", "def validate(tool, params, context):\n    return {'valid': False, 'error': 'never'}")
    main = write("busmw.yaml", "include: [base/company.yaml]\n" + denying("drop", ", priority: -1"))
    drop, pay, other = await decide(main, *((tool_call(tool), {}) for tool in ("drop", "pay", "ls")))
    assert drop.reason.startswith("company.no-drop: ")
    assert "base/company.yaml: validators.no-drop" in drop.steps[-1].detail
    assert pay.reason == "company.more.no.py: never"
    assert other


async def test_the_conditions_of_an_include_and_of_its_validator_must_both_hold(write):
    write("data.yaml", denying("drop", ", when: event.params.table == 'users'"))
    main = write("busmw.yaml", "include: [{path: data.yaml, when: \"ctx.agentId.startsWith('data-')\"}]")
    calls = [
        (tool_call("drop", table=table), {"agentId": agent}) for agent in ("data-1", "web") for table in ("users", "x")
    ]
    verdicts = await decide(main, *calls, (tool_call("drop"), {"agentId": "web"}), (calls[0][0], {}))
    assert [verdict.allowed for verdict in verdicts] == [False, True, True, True, True, False]


@pytest.mark.parametrize(
    ("outer", "own", "status"), [("log", "reject", "log"), ("warn", "log", "log"), ("warn", "reject", "warn")]
)
async def test_an_include_softens_what_is_below_it(write, outer, own, status):
    write("inner.yaml", denying("drop", f", onError: {own}"))
    write("team.yaml", "include: [inner.yaml]")
    [verdict] = await decide(
        write("busmw.yaml", f"include: [{{path: team.yaml, onError: {outer}}}]"), (tool_call("drop"), {})
    )
    assert verdict.allowed and [step.status for step in verdict.steps] == [status]


async def test_an_included_files_tools_cannot_blind_the_main_policy_but_it_inherits_those_of_the_main(write):
    write("team.yaml", "tools: {Bash: {}}\nvalidators: {own: {use: shell, with: {deny: [ls]}}}")
    main = write("busmw.yaml", "include: team.yaml\ntools: {go: {command: [it]}}\nvalidators: {main: {use: shell}}")
    calls = tool_call("Bash", command="git push --force"), tool_call("go", it="ls")
    pushed, listed = await decide(main, *((call, {"cwd": "/w"}) for call in calls))
    assert pushed.reason.startswith("main: ") and listed.reason.startswith("team.own: ")
    assert "team.yaml: validators.own.with.deny" in listed.steps[-1].detail


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (None, "team.yaml: cannot be read"),
        ("", "team.yaml: is empty"),
        ("validators:\n", "team.yaml: would check nothing"),
        ("plugins: {entries: {policy: {hooks: {timeoutMs: 1}}}}", "team.yaml: plugins: an included file can only add"),
        ("log: {maxAge: 1s}\n" + denying("x"), "team.yaml: log: an included file can only add"),
        ("validators: {x: {use: limt}}", "team.yaml: validators.x.use: "),
        ("validators: {x: {use: limit, with: {calls: 1, per: soon}}}", "team.yaml: validators.x.with.per: "),
        ("include: [busmw.yaml]", "busmw.yaml: includes itself"),
        ("include: [{path: a.yaml, when: 1 +}]", "team.yaml: include.0: when is not valid CEL"),
        ("include: [{path: a.yaml, when: }]", "team.yaml: include.0.when: has no value"),
        ("include: [{path: a.yaml, wen: x}]", "did you mean when"),
        ("include: [a.yaml, sub/a.yaml]", "give one include a `name`"),
        (denying("x"), "team.yaml: validators.no-x: is named team.no-x, as validators.team.no-x is"),
    ],
)
def test_a_fault_in_an_included_file_names_it(write, text, fault):
    write("a.yaml", denying("a"))
    write("sub/a.yaml", denying("a"))
    if text is not None:
        write("team.yaml", text)
    with pytest.raises(PolicyError, match=re.escape(fault)):
        load_policy(write("busmw.yaml", "include: [team.yaml]\nvalidators: {team.no-x: {use: approval}}"))


def test_every_term_of_an_include_is_part_of_the_policys_version(write):
    terms = ["", ", name: other", ", onError: log", ", when: 'true'"]
    versions = set()
    for tool in ("a", "b"):
        write("team.yaml", denying(tool))
        for term in terms:
            versions.add(
                load_policy(write("busmw.yaml", f"include: [{{path: team.yaml{term}}}]")).overrides.policy_version
            )
    assert len(versions) == 8


async def test_an_included_file_is_watched_even_while_it_is_missing_or_broken(write):
    changes = watch_policy(load_policy(write("busmw.yaml", denying("a"))))
    edits = [
        ("busmw.yaml", "include: [team.yaml]"),
        ("team.yaml", "{"),
        ("team.yaml", denying("b")),
        ("team.yaml", denying("c")),
    ]
    seen = []
    for name, text in edits:
        write(name, text)
        change = await asyncio.wait_for(anext(changes), 30)
        seen.append(change.entries[0].name if isinstance(change, Policy) else None)
    assert seen == [None, None, "team.no-b", "team.no-c"]
