import re
import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from bus_middleware.cli.common import user_name
from tests.support import tool_call
from tests.web.console.browser import PHONE, button, deny, emit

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
    every_call = [f"call {number}." for number in reversed(range(130))]
    expect(console.rows.locator(".call")).to_have_text(every_call)
    expect(console.go("Hosts").rows).to_have_count(0)
    expect(console.go("Decisions").rows.locator(".call")).to_have_text(every_call)
    expect(console.page.get_by_label("Tool", exact=True)).to_have_value("many")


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
    console.page.wait_for_url("**text=typed")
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


def test_the_log_is_searched_by_text_id_and_time(visit, site):
    console = visit(site, timezone_id="Asia/Tokyo").sign_in()
    page, wanted = console.page, site.call("sought", note="a Needle here")
    site.call("sought", note="hay")
    for text in ("needle", wanted["id"]):
        page.get_by_label("Search").fill(text)
        page.wait_for_url(f"**text={text}")
        expect(console.rows).to_have_text([re.compile("Needle")])
    in_an_hour = datetime.fromtimestamp(time.time() + 10 * 3600, UTC).strftime("%Y-%m-%dT%H:%M")  # Tokyo is UTC+9
    page.get_by_label("From").fill(in_an_hour)
    expect(page.get_by_text("No decision matches")).to_be_visible()
    page.reload()
    expect(page.get_by_label("From")).to_have_value(in_an_hour)
    page.get_by_label("Until").fill(in_an_hour)
    page.get_by_label("From").fill("")
    expect(console.rows).to_have_count(1)


def test_a_filter_that_the_service_turns_down_is_no_outage(console, site):
    console.page.goto(f"{site.url}/#/decisions?outcome=blocked")
    expect(console.page.locator(".feed")).to_contain_text(re.compile("cannot be used.*outcome"))
    expect(console.page.get_by_role("alert")).to_be_empty()


def test_a_decision_that_cannot_be_read_says_so_and_can_be_closed(console, site):
    site.call("unreadable")
    row = console.rows.filter(has_text="unreadable")
    row.hover()
    console.page.route("**/v1/**", lambda route: route.abort())
    row.click()
    expect(console.decision).to_contain_text("Cannot read this decision")
    console.decision.get_by_role("link", name="Close").click()
    expect(console.decision).to_be_hidden()


def test_a_row_of_another_day_has_its_date_and_its_time(visit, site):
    site.call("dated")
    console = visit(site)

    def as_of_yesterday(route):
        page = route.fetch().json()
        route.fulfill(json=page | {"records": [each | {"at": each["at"] - 86_400_000} for each in page["records"]]})

    console.page.route("**/v1/log?*", as_of_yesterday)
    expect(console.sign_in().rows.first.locator("time")).to_have_text(re.compile(r"^\d+ \w+.* \d\d:\d\d:\d\d$"))
    console.page.unroute_all(behavior="ignoreErrors")


def test_a_failed_tool_is_told_from_one_that_worked(console, site):
    for code in (0, 2):
        emit(site, "after_tool_call", tool_call("build") | {"result": {"exitCode": code}})
    expect(console.rows.filter(has_text="build").locator(".badge")).to_have_text(["failed", "seen"])


def test_a_rewrite_deep_in_a_long_value_or_inside_a_secret_is_not_two_equal_texts(console, site):
    decision = console.open(site.call("mail", body="word " * 9000 + "a@example.com" + " word" * 9000))
    expect(decision.locator("mark")).to_have_text(["a@example.com", "[address]"])
    expect(decision.locator("ins .skipped")).to_have_count(2)
    console.open(site.call("leak", key="ghp_" + "a1B2c3D4e5F6" * 3))
    expect(decision).to_contain_text("The change cannot be shown")
    expect(decision.locator(".diff")).to_have_count(0)


def test_a_handlers_whole_name_is_shown(console, site):
    name = console.open(site.call("slow")).locator(".step .name").filter(has_text="differs_at_its_end")
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth")


def test_a_phones_rows_have_the_reason_and_the_agent(visit, site):
    emit(site, "before_tool_call", tool_call("rm", refuse="out of bounds"), {"agentId": "intern"})
    phone = visit(site, PHONE).sign_in()
    row = phone.rows.filter(has_text="intern")
    expect(row.locator(".agent")).to_be_visible()
    expect(row.locator(".why")).to_be_visible()
    button(phone.page, "Filters").tap()
    expect(phone.page.get_by_label("Until")).to_be_visible()
    assert not phone.overflows()


def test_a_session_pairs_results_without_ids_and_follows_an_approval(console, site):
    ctx = {"sessionKey": f"story {MARKUP}"}
    for name in ("first", "second"):
        emit(site, "before_tool_call", tool_call("read", path=name), ctx)
    for name in ("second", "first"):
        emit(site, "after_tool_call", tool_call("read", path=name) | {"result": f"{MARKUP} of {name}"}, ctx)
    asked = emit(site, "before_tool_call", tool_call("deploy"), ctx)
    console.open(asked).get_by_role("link", name=MARKUP).click()
    expect(console.story).to_contain_text([f"{MARKUP} of first", f"{MARKUP} of second", "Answer it"])
    deny(site, asked)
    expect(console.story.last).to_contain_text("Denied by the operator")
    expect(console.story).to_have_count(3)
    assert console.page.get_by_role("main").locator("img, script").count() == 0
