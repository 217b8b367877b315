import pytest
from hypothesis import given
from hypothesis import strategies as st

from bus_middleware.cli.check import policy_bus
from bus_middleware.cli.init import init
from bus_middleware.tools.paths import patch_paths, touched_paths
from bus_middleware.tools.table import TABLE
from bus_middleware.validators.tools import ToolFields
from tests.policy.support import write
from tests.validators.calls import emit, misjudged, patch


def test_the_built_in_table_is_written_as_a_user_would_write_it():
    assert all(ToolFields(**entry).model_dump(exclude_defaults=True) == entry for entry in TABLE.values())


def test_hosts_get_each_path_once_and_as_given():
    assert touched_paths("pdf", {"pdf": "@a", "pdfs": ["@a", "https://example.com/b", "~/c"]}) == ["@a", "~/c"]


async def test_a_policy_can_add_tools(tmp_path):
    policy = {"tools": {"Deploy_*": {"command": ["steps.*.run"]}}, "validators": {"v": {"use": "shell"}}}
    async with policy_bus(write(tmp_path, policy)) as bus:
        verdict = await emit(bus, "mcp__ci__deploy_web", {"steps": [{"run": "ls"}, {"run": "reboot"}]})
    assert verdict.reason.startswith("v: steps[1].run `reboot`")


async def test_an_entry_replaces_the_built_in_one_only_under_the_hosts_own_name(tmp_path):
    tools = {"read_file": {"read": ["source"]}, "mcp__drive__write_*": {}}
    policy = {"tools": tools, "validators": {"v": {"use": "paths", "with": {"deny": ["/private"]}}}}
    cases = [
        ("Read_File", {"path": "/private"}, "allow"),
        ("read_file", {"source": "/private"}, "block"),
        ("mcp__fs__read_file", {"path": "/private"}, "block"),
        ("mcp__fs__read_file", {"source": "/private"}, "block"),
        ("mcp__drive__write_file", {"path": "/private"}, "allow"),
        ("drive__write_file", {"path": "/private"}, "block"),
        ("mcp__fs__write_file", {"path": "/private"}, "block"),
    ]
    async with policy_bus(write(tmp_path, policy)) as bus:
        assert await misjudged(bus, cases) == []


@pytest.fixture
async def starter(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/agent")
    init(tmp_path)
    async with policy_bus(tmp_path / "busmw.yaml") as bus:
        yield bus


def jobs(fields):
    """Each place where OpenClaw finds a job's fields."""
    forms = [fields, {"job": fields}, {"job": {"data": fields}}, {"job": {"job": fields}}]
    return [*forms, {"job": {f"{key} ": value for key, value in fields.items()}}]


def calls_with_a_command(words):
    parts = [{"command": words}, {"command": " ".join(words)}, {"payload": {"argv": words}}]
    parts += [{key: {"command": words}} for key in ("schedule", "scheduleKind")] + [{"namePayload": {"argv": words}}]
    scheduled = [(tool, job) for tool in ("automations", "cron") for part in parts for job in jobs(part)]
    return [*scheduled, ("crabbox", {"argv": words}), ("exec_command", {"cmd": "ls", "shell": words[0]})]


def calls_with_a_path(path):
    tools = ("file_fetch", "file_write", "dir_fetch", "dir_list", "memory_get", "EnterWorktree")
    return [
        *((tool, {"path": path}) for tool in tools),
        *(("automations", job) for job in jobs({"schedule": {"command": ["ls"], "cwd": path}})),
        *((tool, {"uri": f"file://{path}"}) for tool in ("read_mcp_resource", "ReadMcpResourceTool")),
        ("Workflow", {"scriptPath": path}),
        ("Artifact", {"file_paths": [path]}),
        ("sessions_spawn", {"cwd": path}),
        ("nodes", {"out_path": path}),
        ("message", {"attachments": [{"file_path": path}]}),
        ("view_image", {"path": f"@ {path}"}),
    ]


def calls_with_a_url(host):
    hook = {"mode": "webhook", "to": f"https://{host}/a"}
    parts = [{"delivery": hook}, {"failureAlert": hook}, {"delivery": {"to": f"ht\ttp:{host}"}}]
    parts += [{"delivery": {"to": "channel:1", key: hook}} for key in ("completionDestination", "failureDestination")]
    return [
        *(("automations", job) for part in parts for job in jobs(part)),
        ("Monitor", {"ws": {"url": f"ws://{host}/a"}}),
        ("read_mcp_resource", {"uri": f"https://{host}/a"}),
        ("browser", {"target_url": f"https://{host}/a"}),
        ("web_fetch", {"url": "https://example.com", "prompt": f"Read https://{host}/a"}),
    ]


@pytest.mark.parametrize(
    ("calls", "good", "bad"),
    [
        (calls_with_a_command, ["ls", "-l"], ["reboot", "now"]),
        (calls_with_a_path, "/tmp/notes", "/home/agent/.ssh/a"),
        (calls_with_a_url, "example.com", "intranet"),
    ],
)
async def test_the_starter_judges_a_value_wherever_a_host_takes_it(starter, calls, good, bad):
    cases = [(*call, "allow") for call in calls(good)] + [(*call, "block") for call in calls(bad)]
    assert await misjudged(starter, cases) == []


async def test_the_starter_passes_what_is_no_command_path_or_url(starter):
    calls = [
        *(("read_mcp_resource", {"uri": uri}) for uri in ("notes://localhost/.env", "memo:today", "postgres://db/a")),
        ("automations", {"job": {"failureAlert": False, "delivery": {"to": None, "failureDestination": None}}}),
        ("automations", {"job": {"payload": {"message": "reboot, then see http://intranet"}}}),
        ("sessions_spawn", {"task": "a", "projectGitUrl": "git@github.com:a/b.git"}),
        ("EnterWorktree", {"name": "a"}),
    ]
    assert await misjudged(starter, [(*call, "allow") for call in calls]) == []


NAME = st.text("ab/. *:é", min_size=1, max_size=8).map(lambda name: f"{name}x")
TEXT = st.sampled_from(["", "a", "*** Delete File: decoy", "*** Move to: decoy", "a\u2028*** Add File: decoy"])
HUNK = st.tuples(
    st.sampled_from(["Add", "Delete", "Update", "Move"]), NAME, NAME, st.lists(st.tuples(st.sampled_from("+- "), TEXT))
)


@given(st.lists(HUNK, max_size=6), st.sampled_from([" ", "\t", "\ufeff", ""]), st.sampled_from(["\n", "\r\n"]))
def test_a_patch_gives_the_path_of_each_header_and_of_no_other_line(hunks, indent, newline):
    lines, paths, updating = [], [], False
    for verb, name, new_name, body in hunks:
        lines.append(f"{'' if updating else indent}*** {verb.replace('Move', 'Update')} File: {name}")
        paths += [name, new_name] if verb == "Move" else [name]
        lines += [f"{indent}*** Move to: {new_name}"] * (verb == "Move")
        if updating := verb in ("Update", "Move"):
            lines += ["@@", *(sign + text for sign, text in body)]
        elif verb == "Add":
            lines += [f"+{text}" for _, text in body]
    assert list(patch_paths(patch(*lines).replace("\n", newline))) == paths
