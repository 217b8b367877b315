import pytest

from tests.support import tool_call, until
from tests.web.console.browser import emit, login_link, resolution
from tests.web.console.firefox import firefox

pytestmark = pytest.mark.slow


def test_firefox_shows_every_view_and_approves(site, machine):
    call = tool_call("deploy", account=2**53 + 1, note="a\u202eb \u2764\ufe0f")
    verdict = emit(site, "before_tool_call", call, {"sessionKey": "in-firefox"})
    with firefox(machine) as page:
        page.goto(login_link(site.process))
        page.wait_for_text("Healthy")
        page.click("//ol//a[contains(., 'deploy')]")
        page.wait_for_text("Tier 100")
        page.click("//aside//a[. = 'in-firefox']")
        page.wait_for_text("Each call with its result")
        page.click("//a[contains(., 'Answer it')]")
        page.wait_for_text("if nobody answers")
        page.wait_for_text("9007199254740993")
        assert page.evaluate("[...document.querySelectorAll('.unseen')].map((each) => each.textContent)") == ["U+202E"]
        page.click("//fieldset[not(@disabled)]/button[. = 'Allow always']")
        assert until(lambda: resolution(site, verdict)) == "allow-always"
        for view, sign in [("Grants", "in any session"), ("Hosts", "unnamed"), ("Plugins", "judge")]:
            page.click(f"//nav/a[contains(., '{view}')]")
            page.wait_for_text(sign)
        page.click("//button[contains(., 'Disable')]")
        page.wait_for_text("Disable desk?")
