from hypothesis import given
from hypothesis import strategies as st

from bus_middleware.cli.check import policy_bus
from bus_middleware.tools.paths import patch_paths, touched_paths
from bus_middleware.tools.table import TABLE
from bus_middleware.validators.tools import ToolFields
from tests.policy.support import write
from tests.validators.calls import emit, patch


def test_the_built_in_table_is_written_as_a_user_would_write_it():
    assert all(ToolFields(**entry).model_dump(exclude_defaults=True) == entry for entry in TABLE.values())


def test_hosts_get_each_path_once_and_as_given():
    assert touched_paths("pdf", {"pdf": "@a", "pdfs": ["@a", "https://example.com/b", "~/c"]}) == ["@a", "~/c"]


async def test_a_policy_can_add_tools(tmp_path):
    policy = {"tools": {"Deploy_*": {"command": ["steps.*.run"]}}, "validators": {"v": {"use": "shell"}}}
    async with policy_bus(write(tmp_path, policy)) as bus:
        verdict = await emit(bus, "mcp__ci__deploy_web", {"steps": [{"run": "ls"}, {"run": "reboot"}]})
    assert verdict.reason.startswith("v: steps[1].run `reboot`")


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
