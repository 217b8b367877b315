import pytest

from bus_middleware.hosts.agents.gemini_commands import SlashCommand


def test_a_gemini_command_is_taken_apart_with_its_braces_balanced():
    command = SlashCommand("a.toml", "See @{ a b } {plain} and !{awk '{print}' {{args}}}!{ls}")
    assert (command.paths, command.shell) == (["a b"], ["awk '{print}' {{args}}", "ls"])


@pytest.mark.parametrize(
    ("template", "prompt", "made"),
    [
        ("Fix {{args}} in\n!{git diff}\nnow", "Fix it in\n+x\nnow\n\n/fix it", True),
        ("@{a} Explain this", "text Explain this", True),
        ("Fix {{args}} in !{git diff} now", "Please Fix it in time, now", False),
        ("Fix {{args}} in !{git diff} now", "Fix it now", False),
        ("!{git diff} {{args}}", "anything", False),
    ],
)
def test_a_gemini_command_is_recognised_by_its_own_words_in_order(template, prompt, made):
    assert SlashCommand("a.toml", template).could_make(prompt) == made
