import pytest
from playwright.sync_api import expect

from bus_middleware.cli.common import user_name
from tests.support import tool_call
from tests.web.console.browser import button, emit

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="alert(1)"></span><script>alert(2)</script>'


def test_decisions_appear_as_they_happen_newest_first(console, site):
    site.call("read", path="notes.txt")
    expect(console.rows.first).to_contain_text("notes.txt")
    site.call("rm", refuse="not today")
    expect(console.rows.first).to_contain_text("not today")
    emit(site, "session_start", {"sessionId": "s1"})
    expect(console.rows.first.locator(".badge")).to_have_text("seen")


def test_an_audit_record_says_what_was_done_and_by_whom(console, site):
    for action in ("disable", "enable"):
        site.machine.json("plugins", action, "desk")
    console.page.get_by_label("Hook", exact=True).select_option("audit")
    expect(console.rows.locator(".what")).to_have_text(["plugin-enabled", "plugin-disabled"])
    expect(console.rows.first).to_contain_text(f"desk · by {user_name()}")
    console.rows.first.click()
    expect(console.decision).to_contain_text("What was done")
    expect(console.decision).not_to_contain_text("Decided in")


def test_each_filter_narrows_the_list_and_outlasts_a_reload(console, site):
    me = {"agentId": "filtered", "sessionKey": "one"}
    emit(site, "message_sending", {"to": "you", "content": "hi"}, me)
    emit(site, "before_tool_call", tool_call("ls"), me | {"sessionKey": "two & three"})
    for call in (tool_call("ls"), tool_call("cp"), tool_call("cp", refuse="no")):
        emit(site, "before_tool_call", call, me)
    site.call("cp")
    page = console.page
    for label, value, left in [
        ("Agent", "filtered", 5),
        ("Hook", "before_tool_call", 4),
        ("Session", "two & three", 1),
        ("Session", "one", 3),
        ("Tool", "CP", 2),
        ("Outcome", "block", 1),
    ]:
        control = page.get_by_role("search").get_by_label(label)
        control.select_option(value) if label in ("Hook", "Outcome") else control.fill(value)
        expect(console.rows).to_have_count(left)
    page.reload()
    expect(page.get_by_label("Hook", exact=True)).to_have_value("before_tool_call")
    expect(console.rows).to_have_count(1)
    page.get_by_label("Tool", exact=True).fill("nothing")
    expect(page.get_by_text("No decision matches")).to_be_visible()
    page.get_by_role("link", name="Clear").click()
    expect(console.rows.nth(5)).to_be_visible()


def test_the_list_holds_one_page_and_reads_further_back_on_request(console, site):
    for number in range(130):
        site.call("many", name=f"call {number}.")
    console.page.get_by_label("Tool", exact=True).fill("many")
    console.page.wait_for_url("**tool=many")
    expect(console.rows.first).to_contain_text("call 129.")
    expect(console.rows).to_have_count(100)
    button(console.page, "Look further back").click()
    expect(console.rows.locator(".call")).to_have_text([f"call {number}." for number in reversed(range(130))])


def test_the_list_holds_still_under_the_pointer_and_while_paused(console, site):
    page = console.page
    site.call("before")
    expect(console.rows.first).to_contain_text("before")
    console.rows.first.hover()
    site.call("during")
    expect(page.get_by_text("There are newer decisions")).to_be_visible()
    expect(console.rows.first).to_contain_text("before")
    button(page, "Held").click()
    shown = console.rows.first.inner_text()
    site.call("after")
    console.refreshed("stats")
    assert console.rows.first.inner_text() == shown
    button(page, "Paused").click()
    expect(console.rows.first).to_contain_text("after")


def test_a_decision_opens_as_a_waterfall_with_the_diff_of_its_rewrite(console, site):
    site.call("mail", subject="Unchanged", body="Write to a@example.com today, or a@example.com tomorrow.")
    console.rows.filter(has_text="Unchanged").click()
    decision = console.decision
    expect(decision.locator("h4")).to_have_text(["Tier 100", "Tier 50", "Tier 100 · asked again after a rewrite"])
    expect(decision.locator(".step .name")).to_have_text(["desk/judge", "desk/redact", "desk/judge"])
    expect(decision.locator(".step .badge")).to_have_text(["pass", "rewrite", "pass"])
    first, slow, again = (bar.bounding_box() for bar in decision.locator(".track .running").all())
    assert first["x"] <= slow["x"] < slow["x"] + slow["width"] <= again["x"] + 1
    expect(decision.locator(".diff dt")).to_have_text(["body"])
    expect(decision.locator("del mark")).to_have_text(["a@example.com"] * 2)
    expect(decision.locator("ins mark")).to_have_text(["[address]"] * 2)
    expect(decision.locator("ins")).to_have_text("Write to [address] today, or [address] tomorrow.")


def test_a_messages_rewrite_a_failure_and_a_missing_record_are_explained(console, site):
    decision = console.open(emit(site, "message_sending", {"to": "you", "content": "It never fails."}))
    expect(decision.locator("mark")).to_have_text(["never", "seldom"])
    console.open(site.call("crash"))
    expect(decision.locator(".callout")).to_contain_text("Validator outage")
    expect(decision.locator(".step .badge")).to_have_text("error")
    console.page.goto(f"{site.url}/#/decisions?id=none")
    expect(decision).to_contain_text("No such decision")


def test_an_open_decision_learns_how_its_approval_ended(console, site):
    verdict = site.call("deploy")
    expect(console.open(verdict)).to_contain_text("Answer it")
    site.operator.post(f"/v1/approvals/{verdict['id']}/resolve", json={"decision": "deny"})
    expect(console.decision).to_contain_text("Denied by the operator")
    expect(console.rows.first).to_contain_text("deny")


def test_markup_stays_text_in_every_view(console, site):
    ctx = dict.fromkeys(("agentId", "sessionKey", "host", "cwd"), MARKUP)
    request = {"title": MARKUP, "description": MARKUP}
    emit(site, "before_tool_call", tool_call(MARKUP, request=request, **{MARKUP: MARKUP}), ctx)
    refused = emit(site, "before_tool_call", tool_call(MARKUP, refuse=MARKUP), ctx)
    rewritten = emit(site, "before_tool_call", tool_call("mail", body=f"{MARKUP} a@example.com"), ctx)
    main = console.page.get_by_role("main")

    def is_text(within):
        expect(within).to_contain_text(MARKUP)
        assert main.locator("img, script").count() == 0

    is_text(console.rows.first)
    is_text(console.open(refused).locator(".callout"))
    is_text(console.open(rewritten).locator("ins"))
    is_text(console.go("Approvals").cards)
    button(main, "Allow always").click()
    expect(main).to_contain_text("Allowed always")
    is_text(console.go("Grants").cards)
    console.go("Hosts")
    is_text(main)


def test_values_of_odd_shapes_do_not_break_the_list(console, site):
    odd = {"__proto__": {"a": 1}, "toString": None, "nodeType": 1, "none": None, "no": False, "zero": 0, "empty": ""}
    verdict = emit(site, "before_tool_call", {"toolName": "odd", "params": odd}, {"mine": odd})
    values = console.open(verdict).locator("section .fields dd")
    expect(values).to_have_text(['{ "a": 1 }', "null", "1", "null", "false", "0", ""])
    expect(console.rows.first).to_contain_text("odd")


def test_the_keyboard_filters_opens_and_closes(console, site):
    for name in ("older", "newer"):
        site.call("typed", name=name)
    keyboard = console.page.keyboard
    keyboard.press("/")
    keyboard.type("typed")
    console.page.wait_for_url("**tool=typed")
    expect(console.rows).to_have_count(2)
    for key in ("Escape", "j", "ArrowDown", "Enter"):
        keyboard.press(key)
    expect(console.decision).to_contain_text("older")
    keyboard.press("k")
    expect(console.decision).to_contain_text("newer")
    keyboard.press("Escape")
    expect(console.decision).to_be_hidden()
    expect(console.rows.first).to_be_focused()
    keyboard.press("4")
    expect(console.page.get_by_role("heading", level=1)).to_have_text("Plugins")
