"""Signing in, the roster's views, and the console's word on the bus's health."""

import signal

import pytest
from playwright.sync_api import expect

from tests.support import tool_call, until
from tests.web.clients import PLUGIN, Site
from tests.web.console.browser import button, emit, login_link

pytestmark = pytest.mark.slow


def test_without_the_operators_token_there_is_no_data(visit, site):
    site.call("deploy", to="confidential")
    page = visit(site).page
    answers = []
    page.on("response", lambda response: "/v1/" in response.url and answers.append(response.status))
    page.goto(f"{site.url}/#/approvals")
    expect(button(page, "Sign in")).to_be_visible()
    assert answers == []
    for wrong in ("guess", site.token("host")):
        page.get_by_label("Token or link").fill(wrong)
        button(page, "Sign in").click()
        expect(page.get_by_role("alert")).to_contain_text("not the operator's token")
    assert set(answers) == {401, 403}
    assert "confidential" not in page.content()

    page.get_by_label("Token or link").fill(site.token("operator"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_contain_text("confidential")
    button(page, "Sign out").click()
    assert "confidential" not in page.content()
    page.reload()
    expect(button(page, "Sign in")).to_be_visible()


def test_the_links_token_leaves_the_address_and_lasts_for_the_tab_alone(console):
    page = console.page
    expect(page.get_by_text("Healthy")).to_be_visible()
    assert "token" not in page.url
    page.reload()
    expect(page.get_by_text("Healthy")).to_be_visible()
    assert "busmw_" not in str(page.context.storage_state())


def test_a_page_of_another_origin_can_neither_read_nor_approve_even_with_the_token(browser, site):
    verdict = site.call("deploy")
    with browser.new_page() as page:
        page.goto(site.url.replace("127.0.0.1", "localhost") + "/healthz")
        attempt = """([url, options]) => fetch(url, options).then((response) => response.status, () => "refused")"""
        options = {"headers": {"authorization": f"Bearer {site.token('operator')}"}}
        assert page.evaluate(attempt, ["/v1/approvals", options]) == 200
        assert page.evaluate(attempt, [f"{site.url}/v1/approvals", options]) == "refused"
        options |= {"method": "POST", "body": '{"decision": "allow-once"}'}
        assert page.evaluate(attempt, [f"{site.url}/v1/approvals/{verdict['id']}/resolve", options]) == "refused"
    assert verdict["id"] in site.operator.get("/v1/approvals").text


def test_plugins_are_listed_by_tier_with_their_latency(console, site):
    site.call("mail", body="hello")
    table = console.go("Plugins").page.get_by_role("table").filter(has_text="before_tool_call")
    expect(table.locator("tbody th")).to_contain_text(["Tier 100", "desk/judge", "Tier 50", "desk/redact"])
    expect(console.cards).to_contain_text("1 replica")
    row = table.get_by_role("row").filter(has_text="redact")
    expect(row).to_contain_text(" ms")
    expect(row.locator("path.note")).to_have_count(1)


def test_hosts_are_listed_with_when_they_were_seen(console, site):
    emit(site, "before_tool_call", tool_call(), {"host": "my-agent"})
    host = console.go("Hosts").cards.filter(has_text="my-agent")
    expect(host).to_contain_text("before_tool_call")
    expect(host).to_contain_text("Seen")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_until_it_is_switched(visit, site, scheme):
    page = visit(site, color_scheme=scheme).sign_in().page

    def theme():
        red = page.evaluate(r"getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)[0]")
        return "light" if int(red) > 128 else "dark"

    assert theme() == scheme
    button(page, "light and dark").click()
    page.reload()
    assert theme() != scheme


def test_a_new_bus_says_what_to_do_and_then_what_has_broken(visit, machine):
    site = Site(machine, machine.up())
    console = visit(site).sign_in()
    page = console.page
    for view, advice in [
        ("Decisions", "busmw check"),
        ("Approvals", "use: approval"),
        ("Grants", "Allow always"),
        ("Hosts", "busmw install"),
        ("Plugins", "busmw init"),
    ]:
        expect(console.go(view).page.locator(".empty")).to_contain_text(advice)

    worker = machine.worker(machine.write("desk.py", PLUGIN))
    expect(console.cards).to_contain_text("live")
    worker.kill()
    expect(page.get_by_role("link", name="1 problem")).to_be_visible()
    expect(page.get_by_role("main")).to_contain_text("desk has no live replica")

    assert site.call()["outcome"] == "block"
    expect(console.cards).to_contain_text("its calls are refused")
    expect(page.locator("td[data-label=Refusals]")).to_have_text("1")

    site.process.signal(signal.SIGSTOP)
    expect(page.get_by_role("link", name="Offline")).to_be_visible()
    site.process.signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_empty()

    site.process.stop()
    expect(page.get_by_role("link", name="Offline")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("Not up to date")
    machine.start("up", "--port", site.url.rpartition(":")[2]).ready()
    expect(page.get_by_role("alert")).to_be_empty()

    site.token("operator", "--rotate")
    expect(button(page, "Sign in")).to_be_visible()
    assert "desk" not in page.content()


def test_a_pasted_login_link_signs_in_and_leads_to_the_shared_address(visit, site):
    verdict = site.call("rm", refuse="shared")
    for in_the_form in (True, False):
        console = visit(site)
        console.page.goto(f"{site.url}/#/decisions?tool=rm&id={verdict['id']}")
        if in_the_form:
            console.page.get_by_label("Token or link").fill(login_link(site.process))
            console.page.keyboard.press("Enter")
        else:
            console.sign_in()
        expect(console.decision).to_contain_text("shared")
        expect(console.page.get_by_label("Tool", exact=True)).to_have_value("rm")


def test_a_plugin_is_disabled_and_enabled_only_after_a_confirmation(console, site):
    page = console.go("Plugins").page
    dialog = page.get_by_role("dialog", name="Disable desk?")
    button(console.cards, "Disable").click()
    button(dialog, "Cancel").click()
    assert site.call(refuse="no")["outcome"] == "block"
    button(console.cards, "Disable").click()
    button(dialog, "Disable").click()
    expect(console.cards).to_contain_text("the calls that it would refuse are allowed")
    expect(page.locator("#health .bad")).to_contain_text("problem")
    until(lambda: site.call(refuse="no")["outcome"] == "allow")
    button(console.cards, "Enable").click()
    button(page.get_by_role("dialog"), "Enable").click()
    expect(page.get_by_text("Healthy")).to_be_visible()
    until(lambda: site.call(refuse="no")["outcome"] == "block")
