import json
import shutil
import sys
from datetime import timedelta

import pytest

from bus_middleware import Plugin
from bus_middleware.errors import PluginError, PolicyError
from bus_middleware.policy import load_policy
from bus_middleware.testing import local_bus
from tests.policy.support import call, judge, policy_bus, write
from tests.support import tool_call

DATES = "validators:\n  dates:\n    use: timestamp\n    with: {fields: [日期], past: 30d}\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("# nothing\n", "is empty"),
        ("validators:\n", "would check nothing"),
        ("log: {maxAge: 1d}", "would check nothing"),
        ("[1]", "must be a mapping"),
        ("validator: {}", "validator: unknown key (did you mean validators?)"),
        (DATES.replace("30d", "30 dais"), 'validators.dates.with.past: "30 dais" is not a duration (try 30d, 12h or'),
        (DATES.replace("fields", "feilds"), "validators.dates.with.feilds: unknown key (did you mean fields?)"),
        (DATES.replace("timestamp", "timestmp"), "did you mean timestamp?"),
        (DATES + "    onEror: log", "validators.dates.onEror: unknown key (did you mean onError?)"),
        (DATES + "    onError: ignore", "validators.dates.onError: must be 'reject', 'warn' or 'log'"),
        (DATES + "    tools: []", "validators.dates.tools: must not be empty"),
        (DATES + "    tools: deploy, publish", '"deploy, publish" needs brackets: [deploy, publish] if several'),
        (DATES + "    tools:\n      deploy\n      publish", 'validators.dates.tools: "deploy publish" needs brackets'),
        (DATES.replace("[日期]", '"due, 日期"'), 'with.fields: "due, 日期" needs brackets: [due, 日期]'),
        ("validators: {a: {use: sequence, with: {after: a, never: 'b, c'}}}", 'never: "b, c" needs brackets'),
        ("validators: {a: {use: provenance, with: {guard: {send: 'to,cc'}}}}", '"to,cc" needs brackets: [to, cc]'),
        ("validators: {a: {use: provenance, with: {guard: {a|b: to}}}}", "'a|b' would match no tool because of '|'"),
        ("toolValidationHooks: {Bash|Edit: {before: a.js}}", "would match no tool"),
        (DATES + "tools: {'a,b': {command: [run]}}", "would match no tool"),
        (DATES + "    tools:", "validators.dates.tools: has no value"),
        (DATES + "    tools: [*]", "not YAML: line 5"),
        (DATES + "    hooks: [before_tool_cal]", "did you mean before_tool_call?"),
        (DATES + "    hooks: [message_sending]", "only on before_tool_call"),
        (DATES + "    when: evnt.toolName == 'a'", "validators.dates: when is not valid CEL"),
        (DATES + "    when: !has(ctx.agentId)", "starts with ! in quotes"),
        (DATES + "    when: ! has(ctx.agentId)", "starts with ! in quotes"),
        (DATES + DATES, "line 5: the key 'validators' appears twice"),
        (DATES + "log: {maxBytes: lots}", 'log.maxBytes: "lots" is not a size'),
        (
            "plugins: {entries: {pii: {hooks: {timeoutMS: 5}}}}",
            "pii.hooks.timeoutMS: unknown key (did you mean timeoutMs",
        ),
        ("toolValidationHooks: {exec: {onError: warn}}", "toolValidationHooks.exec: checks nothing"),
        ("toolValidationHooks: {exec: {before: check.sh}}", "'check.sh' is not a .js"),
        pytest.param(BOMB, "aliases expand past the limit", id="bomb"),
        ("a: &a [*a]", "nested deeper than the limit"),
        pytest.param("#" * 600_000, "larger than the limit of 512 KiB", id="large"),
    ],
)
def test_a_fault_is_one_line_with_the_file_and_the_key(tmp_path, text, message):
    path = write(tmp_path, text, "busmw.yaml")
    with pytest.raises(PolicyError) as raised:
        load_policy(path)
    assert str(raised.value).startswith(f"{path}: ")
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("comment", ["", "// json5\n"])
def test_json_refuses_a_repeated_key(tmp_path, comment):
    with pytest.raises(PolicyError, match="'validators' appears twice"):
        load_policy(write(tmp_path, comment + '{"validators": {}, "validators": {}}'))


def test_the_version_depends_on_what_is_enforced_and_not_on_its_spelling_or_place(tmp_path):
    def version(data, name="busmw.yaml"):
        (tmp_path / name).write_bytes(data.encode())
        return load_policy(tmp_path / name).overrides.policy_version

    as_json5 = '{validators: {dates: {use: "timestamp", with: {fields: ["日期"], past: "30d"},}}} // note'
    assert version(DATES) == version("\ufeff" + DATES.replace("\n", "\r\n")) == version(as_json5, "other.json")
    assert version(DATES) != version(DATES.replace("30d", "31d"))


def test_another_encoding_is_named_as_the_cause(tmp_path):
    (tmp_path / "p.yaml").write_bytes(DATES.encode("utf-16"))
    with pytest.raises(PolicyError, match="save it as UTF-8"):
        load_policy(tmp_path / "p.yaml")


def test_entries_alone_are_a_policy_and_the_log_has_bounds(tmp_path):
    policy = load_policy(write(tmp_path, {"plugins": {"entries": {"pii": {"required": True}}}}))
    assert policy.overrides.entry("pii").required
    assert (policy.log.max_age, policy.log.max_bytes) == (timedelta(days=30), 10**9)
    policy = load_policy(write(tmp_path, DATES + "log: {maxAge: 1h30m, maxBytes: 2GB}", "p.yaml"))
    assert (policy.log.max_age, policy.log.max_bytes) == (timedelta(minutes=90), 2 * 10**9)


async def test_yaml_anchors_merge_and_dates_stay_text(tmp_path):
    text = """
validators:
  a: &shared {use: schema, tools: a, with: {schema: {properties: {day: {const: 2027-01-02}}}}}
  b: {<<: *shared, tools: B*}
"""
    async with policy_bus(write(tmp_path, text, "p.yaml")) as bus:
        assert await call(bus, {"day": "2027-01-02"}, tool="bee")
        assert not await call(bus, {"day": "2027-01-03"}, tool="bee")


async def test_a_missing_script_stops_running_but_not_loading(tmp_path):
    policy = load_policy(write(tmp_path, {"toolValidationHooks": {"exec": {"before": "gone.js"}}}))
    assert list(policy.stamps) == [tmp_path / "busmw.json", tmp_path / "gone.js"]
    with pytest.raises(PolicyError, match=r"toolValidationHooks.exec.before: .*gone.js cannot be read"):
        async with policy.running():
            pass


async def test_an_edited_script_is_a_new_revision_and_a_moved_one_is_not(tmp_path):
    async def revision(folder):
        async with load_policy(folder / "busmw.json").running() as plugin:
            return plugin.manifest().revision

    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir()
    write(here, {"toolValidationHooks": {"exec": {"before": "v.py"}}})
    write(here, "validate = print", "v.py")
    shutil.copytree(here, there)
    assert await revision(here) == await revision(there)
    write(there, "validate = max", "v.py")
    assert await revision(here) != await revision(there)


@pytest.mark.parametrize(("ctx", "outcome"), [({"agentId": "ops"}, "ask"), ({"agentId": "x"}, "allow"), ({}, "block")])
async def test_when_selects_calls_and_its_error_is_a_failure(tmp_path, ctx, outcome):
    assert (await judge(tmp_path, "approval", None, {}, ctx, when="ctx.agentId == 'ops'")).outcome == outcome


def test_without_the_cel_library_a_condition_is_an_error_that_says_why(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "bus_middleware.validators.cel", raising=False)
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    with pytest.raises(PolicyError, match="need the package cel-expr-python"):
        load_policy(write(tmp_path, {"validators": {"v": {"use": "approval", "when": "true"}}}))


@pytest.mark.parametrize(
    "glob",
    [
        "{drop,truncate}_table",
        "deploy,publish",
        "deploy\uff0cpublish",
        "[deploy, publish]",
        "\u201cdeploy\u201d",
        "deploy ",
        "!read",
        "Bash|Edit",
        "Bash(git push:*)",
        "mcp__bank__.*",
        ".*",
        "^deploy$",
    ],
)
async def test_a_tool_glob_in_another_syntax_is_turned_down_in_a_policy_and_a_plugin(tmp_path, glob):
    with pytest.raises(PolicyError, match=r"validators.dates.tools.0: .* would match no tool"):
        load_policy(write(tmp_path, DATES + f"    tools: [{json.dumps(glob)}]", "busmw.yaml"))
    plugin = Plugin("checks")
    plugin.on("before_tool_call", tools=[glob], name="guard")(lambda event, ctx: None)
    with pytest.raises(PluginError, match=r"handler guard: tools: .* would match no tool"):
        async with local_bus(plugin):
            pass


@pytest.mark.parametrize(
    ("tools", "name"),
    [("[Search the web]", "Search the web"), ("github.*", "github.push"), ("[pay?eur?]", "pay(EUR)"), ("支払", "支払")],
)
async def test_a_tool_with_an_odd_name_can_be_guarded(tmp_path, tools, name):
    policy = load_policy(write(tmp_path, f"validators:\n  a:\n    use: approval\n    tools: {tools}", "busmw.yaml"))
    async with policy.running() as plugin, local_bus(plugin) as bus:
        assert (await bus.emit("before_tool_call", tool_call(name))).outcome == "ask"
