import pytest

from bus_middleware.tools.globs import ToolGlobs
from bus_middleware.tools.names import spellings
from bus_middleware.tools.table import TABLE, built_in_entry


@pytest.mark.parametrize(
    "name",
    [
        "pay-now",
        "mcp__My-bank_v2__pay-now",  # Claude Code
        "mcp__My_bank_v2__pay_now",  # Codex
        "mcp_My-bank.v2_pay-now",  # Gemini CLI
        "My-bank-v2__pay-now",  # OpenClaw
    ],
)
def test_a_rule_for_a_tool_applies_under_each_hosts_name_for_it(name):
    assert ToolGlobs(["pay-now"]).match_any_spelling(name)
    assert ToolGlobs(["mcp__my-bank.v2__pay*"]).match_any_spelling(name) == (name != "pay-now")
    assert not ToolGlobs(["pay", "mcp__other__pay-now"]).match_any_spelling(name)


@pytest.mark.parametrize(
    "name", ["mcp__a__b__pay", "mcp__bank___pay", "mcp_a__b_pay", "mcp__pay", "mcp_pay", f"{'a' * 9000}__pay", " PAY "]
)
def test_no_name_of_a_server_hides_its_tool(name):
    assert "pay" in spellings(name)


@pytest.mark.parametrize(
    ("written", "reported"),
    [
        ("bash", "exec"),
        ("cron", "automations"),
        ("automations", "cron"),
        ("apply-patch", "apply_patch"),
        ("exec_command", "Bash"),
        ("spawn_agent", "collaborationspawn_agent"),
        ("collaboration.*", "collaborationspawn_agent"),
        ("search_file_content", "grep_search"),
        ("mcp__@corp/bank__pay+tip", "mcp___corp_bank__pay_tip"),
    ],
)
def test_an_alias_makes_a_rule_apply_but_permits_nothing(written, reported):
    assert ToolGlobs([written]).match_any_spelling(reported)
    assert not ToolGlobs([written]).match_exactly(reported)


@pytest.mark.parametrize("name", ["repay", "pay_later", "bank_pay", "mcp__pay__refund", "collaboration_pay", "查询"])
def test_other_tools_are_left_alone(name):
    assert not ToolGlobs(["pay", "支付"]).match_any_spelling(name)


def test_what_permits_ignores_only_letter_case():
    globs = ToolGlobs(["run_tests", "lint-[a-c]"])
    assert globs.match_exactly("Run_Tests") and globs.match_exactly("lint-b")
    assert not any(map(globs.match_exactly, ["mcp__other__run_tests", "run-tests", "lint_b"]))


def test_the_table_gives_the_entry_of_the_longest_name_that_it_knows():
    assert all(built_in_entry(name) is entry is built_in_entry(f"mcp_a_b_{name}") for name, entry in TABLE.items())
