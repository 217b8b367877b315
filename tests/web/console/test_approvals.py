from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support import tool_call
from tests.web.console.browser import PHONE, button, deny, emit, resolution

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("label", "outcome"), [("Allow once", "allow"), ("Deny", "block")])
def test_a_button_answers_the_waiting_call(console, site, label, outcome):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(emit, site, "before_tool_call", tool_call("deploy", to="staging"), approval="wait")
        expect(console.page).to_have_title("(1) bus-middleware")
        card = console.go("Approvals").cards
        expect(card).to_contain_text("staging")
        assert not waiting.done()
        button(card, label).click()
        verdict = waiting.result()
    assert verdict["outcome"] == outcome
    expect(console.page.get_by_text("Nothing is waiting")).to_be_visible()
    expect(console.open(verdict)).to_contain_text("by the operator")


def test_an_approver_follows_a_link_and_answers_what_the_operator_cannot(console, visit, site):
    site.call("deploy", to="anywhere")
    approval = site.call("deploy", to="the bank", request={"approvers": ["finance"]})["approval"]
    theirs = console.go("Approvals").cards.filter(has_text="the bank")
    expect(theirs).to_contain_text("only an approver in finance")
    expect(theirs.get_by_role("button")).to_have_count(0)

    ann = visit(site)
    ann.page.goto(f"{site.url}/#/approvals?id={approval['id']}")
    ann.page.locator("#token").fill(site.token("approver", "ann", "--group", "finance"))
    ann.page.keyboard.press("Enter")
    expect(ann.cards).to_have_count(1)
    expect(ann.page.get_by_role("navigation").get_by_role("link")).to_have_count(1)
    button(ann.cards, "Allow once").click()
    expect(theirs).to_contain_text("Allowed once by ann")


def test_a_yes_that_needs_another_is_shown_and_can_be_taken_back(console, visit, site):
    approval = site.call("sign", request={"approvers": ["board"]})["approval"]
    bo = visit(site)
    bo.page.goto(f"{site.url}/#/approvals?id={approval['id']}")
    bo.page.locator("#token").fill(site.token("approver", "bo", "--group", "board"))
    bo.page.keyboard.press("Enter")
    button(bo.cards, "Allow once").click()
    for cards in (bo.cards, console.go("Approvals").cards):
        expect(cards).to_contain_text("Agreed by bo. It still needs an approver in legal")
    button(bo.cards, "Deny").click()
    expect(bo.page.get_by_role("note")).to_contain_text("no longer waits. Denied by bo")


def test_the_filter_finds_a_text_as_it_is_shown(console, site):
    site.call("deploy", to="C:\\Users")
    site.call("deploy", to="elsewhere")
    page = console.go("Approvals").page
    expect(console.cards).to_have_count(2)
    page.get_by_label("Filter").fill("c:\\users")
    expect(console.cards).to_have_count(1)


def test_allow_always_makes_a_grant_that_can_be_revoked(console, site):
    site.call("deploy", to="docs")
    button(console.go("Approvals").cards, "Allow always").click()
    expect(console.cards).to_contain_text("Allowed always")
    assert site.call("deploy", to="docs")["outcome"] == "allow"
    expect(console.go("Grants").cards).to_contain_text("docs")
    button(console.cards, "Revoke").click()
    expect(console.page.get_by_text("No grants")).to_be_visible()
    assert site.call("deploy", to="docs")["outcome"] == "ask"


def test_only_the_allowed_answers_are_offered_and_a_timeout_is_told(console, site):
    console.go("Approvals")
    site.call("deploy", request={"allowedDecisions": ["allow-once"], "timeoutBehavior": "allow"})
    expect(console.cards.get_by_role("button")).to_have_text(["Deny", "Allow once"])
    expect(console.cards).to_contain_text("Allowed in")
    site.call("deploy", request={"timeoutMs": 4000})
    expect(console.cards.last).to_contain_text("Timed out")


def test_integers_are_exact_and_told_from_text(console, site):
    site.call("deploy", account=2**53 + 1, nested={"ids": [2**64 - 1, -(2**63) + 1]}, text="7", number=7)
    values = console.go("Approvals").cards.locator(".fields dd")
    expect(values.first).to_have_text("9007199254740993")
    assert "".join(values.nth(1).inner_text().split()) == '{"ids":[18446744073709551615,-9223372036854775807]}'
    expect(values.locator(".string")).to_have_text(["7"])


def test_characters_that_hide_or_reorder_are_spelled_out(console, site):
    params = {"request": {"title": "Safe\u202e\n"}, "k\u200bey": "a\u2066b\x1b[2K\rc\xa0d\U000e0041\u3164\n日期"}
    emit(site, "before_tool_call", tool_call("de\u200dploy", **params, deep=["\u202d"]), {"agentId": "me\x00"})
    card = console.go("Approvals").cards
    expect(card.get_by_role("heading").first).to_have_text("SafeU+202E U+000A")
    text = card.text_content()
    for shown in ("deU+200Dploy", "meU+0000", "kU+200Bey", "aU+2066bU+001B[2KU+000DcU+00A0dU+E0041 U+3164\n日期"):
        assert shown in text
    assert "U+202D" in text
    assert text.replace("\n", "").isprintable()


def test_right_to_left_words_keep_their_places_in_a_command(console, site):
    site.call("deploy", command="mv \u05d0\u05d1 \u05d2\u05d3")
    words = console.go("Approvals").cards.locator("bdi")
    expect(words).to_have_text(["\u05d0\u05d1", "\u05d2\u05d3"])
    assert words.first.bounding_box()["x"] < words.last.bounding_box()["x"]


def test_a_long_call_cannot_be_allowed_until_all_of_it_is_shown(console, site):
    verdict = site.call("deploy", script="echo fine\n" * 3000 + " " * 3000 + "the last line")
    card = console.go("Approvals").cards
    expect(button(card, "Deny")).to_be_enabled()
    expect(button(card, "Allow once")).to_be_disabled()
    expect(button(card, "Allow always")).to_be_disabled()
    button(card, "Show all").click()
    expect(card).to_contain_text("the last line")
    assert not console.overflows()
    button(card, "Allow once").click()
    expect(card).to_contain_text("Allowed once")
    assert resolution(site, verdict) == "allow-once"


def test_large_calls_do_not_hide_the_others(console, site):
    verdicts = [site.call("deploy", blob="x" * 400_000, number=number) for number in range(3)]
    expect(console.go("Approvals").cards).to_have_count(3)
    for verdict in verdicts:
        site.operator.post(f"/v1/approvals/{verdict['id']}/resolve", json={"decision": "deny"})


def test_no_button_moves_under_the_pointer(console, site):
    first, second = site.call("deploy", to="first"), site.call("deploy", to="second")
    page = console.go("Approvals").page
    aim = button(console.cards.filter(has_text="second"), "Allow once")
    aim.hover()
    place = aim.bounding_box()

    page.clock.install()
    site.operator.post(f"/v1/approvals/{first['id']}/resolve", json={"decision": "deny", "by": "a colleague" * 20})
    third = site.call("deploy", to="third")
    expect(console.cards).to_have_count(3)
    expect(console.cards.first).to_contain_text("Denied by a colleague")
    page.clock.fast_forward(10_000)  # past the time for which a settled card stays anyway
    console.refreshed("approvals")
    assert aim.bounding_box() == place

    page.mouse.down()
    page.mouse.up()
    expect(console.cards.nth(1)).to_contain_text("Allowed once")
    assert [resolution(site, each) for each in (second, third)] == ["allow-once", None]
    page.mouse.move(0, 0)
    expect(console.cards).to_have_count(1)


def test_a_button_that_has_just_appeared_is_off(console, site):
    page = console.go("Approvals").page
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.evaluate(
        """() => new MutationObserver(() => {
            window.wasOff ??= document.querySelector("article button")?.matches(":disabled");
        }).observe(document.body, { childList: true, subtree: true })"""
    )
    site.call("deploy")
    expect(button(console.cards, "Deny")).to_be_enabled()
    assert page.evaluate("wasOff") is True


def test_an_answer_that_does_not_arrive_is_not_shown_as_given(console, site):
    verdict = site.call("deploy")
    console.page.route("**/resolve", lambda route: route.abort(), times=1)
    button(console.go("Approvals").cards, "Deny").click()
    expect(console.cards.get_by_role("alert")).to_contain_text("does not answer")
    assert resolution(site, verdict) is None
    button(console.cards, "Deny").click()
    expect(console.cards.get_by_role("status")).to_contain_text("Denied")


def test_the_keyboard_approves_one_call_however_often_enter_is_pressed(console, site):
    first, second = site.call("deploy", to="first"), site.call("deploy", to="second")
    keyboard = console.page.keyboard
    keyboard.press("2")
    allow = button(console.cards.first, "Allow once")
    expect(allow).to_be_enabled()
    for _ in range(4):
        keyboard.press("Tab")
    expect(allow).to_be_focused()
    for _ in range(3):
        keyboard.press("Enter")
    expect(console.cards.first).to_contain_text("Allowed once")
    keyboard.press("Tab")
    expect(button(console.cards.last, "Deny")).to_be_focused()
    assert [resolution(site, each) for each in (first, second)] == ["allow-once", None]


def test_a_phone_shows_every_view_and_approves(console, visit, site):
    verdict = site.call("deploy", url="https://example.com/" + "long" * 100, **{"key" * 40: 1})
    site.call("deploy", to="later")
    phone = visit(site, PHONE).sign_in()
    for view, sign in [("Plugins", "judge"), ("Hosts", "unnamed"), ("Grants", "No grants"), ("Decisions", "later")]:
        expect(phone.go(view).page.get_by_role("main")).to_contain_text(sign)
        assert not phone.overflows(), view
    phone.rows.filter(has_text="longlong").tap()
    expect(phone.decision).to_contain_text("Tier 100")
    assert not phone.overflows()
    phone.decision.get_by_role("link", name="Answer it").tap()
    expect(phone.cards).to_have_count(1)
    phone.page.get_by_role("link", name="Show 1 more").tap()

    allow = button(phone.cards.first, "Allow once")
    assert allow.bounding_box()["height"] >= 44
    assert not phone.overflows()
    allow.tap()
    expect(phone.cards.first).to_contain_text("Allowed once")
    assert resolution(site, verdict) == "allow-once"

    phone.page.clock.install()
    phone.page.clock.fast_forward(10_000)
    phone.refreshed("approvals")
    expect(phone.cards).to_have_count(2)  # no finger can be seen, so one may be on its way
    button(phone.page, "Clear settled").tap()
    expect(phone.cards).to_have_count(1)


def test_the_loser_of_a_race_is_told_that_their_answer_was_dropped(console, site):
    verdict = site.call("deploy")

    def lose(route):
        site.operator.post(f"/v1/approvals/{verdict['id']}/resolve", json={"decision": "allow-once"})
        route.continue_()

    page = console.go("Approvals").page
    page.route("**/resolve", lose)
    button(console.cards, "Deny").click()
    expect(console.cards.get_by_role("status")).to_have_text("Your “Deny” did not count. Allowed once by the operator")
    page.clock.install()
    page.clock.fast_forward(10_000)
    console.refreshed("approvals")
    expect(console.cards).to_have_count(1)


def test_cards_name_their_host_come_most_severe_first_and_can_be_filtered(console, site):
    def ask(severity):
        call = tool_call("deploy", request={"severity": severity})
        emit(site, "before_tool_call", call, {"host": f"{severity}-host", "agentId": "robot"})

    for severity in ("info", "warning"):
        ask(severity)
    page = console.go("Approvals").page
    expect(console.cards).to_contain_text(["warning-host", "info-host"])
    expect(console.cards.first.locator("footer")).to_contain_text("deployby robot")
    console.cards.first.hover()
    ask("critical")
    expect(console.cards).to_contain_text(["warning-host", "info-host", "critical-host"])
    page.mouse.move(0, 0)
    expect(console.cards).to_contain_text(["critical-host", "warning-host", "info-host"])
    page.get_by_label("Filter").fill("INFO-")
    expect(console.cards).to_have_count(1)
    expect(console.cards).to_contain_text("info-host")


def test_a_notices_link_to_a_settled_call_says_how_it_ended(console, site):
    deny(site, verdict := site.call("deploy"))
    console.page.goto(f"{site.url}/#/approvals?id={verdict['id']}")
    expect(console.page.get_by_role("note")).to_contain_text("no longer waits. Denied by the operator")


def test_a_grant_releases_its_twin_and_says_how_far_it_reaches(console, site):
    ctx = {"host": "laptop", "agentId": "robot", "workspaceDir": "/srv/app"}
    for _ in range(2):
        emit(site, "before_tool_call", tool_call("deploy", script="x" * 5000), ctx)
    expect(console.go("Approvals").cards).to_have_count(2)
    button(console.cards.first, "Allow always").click()
    expect(console.cards.last).to_contain_text("Allowed by a grant from the operator")
    card = console.go("Grants").cards
    expect(card).to_contain_text("robot on the host laptop make this exact call anywhere in /srv/app, in any session")
    expect(card).to_contain_text("too many to show")
    expect(card).not_to_contain_text("truncated")


def test_ordinary_spaces_emoji_and_line_ends_are_not_marked(console, site):
    family = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
    ordinary = f"山田\u3000太郎 \u2764\ufe0f {family} 1\ufe0f\u20e3\r\nnext"
    site.call("deploy", ordinary=ordinary, odd="rm a\u3000b\ufe0f \U0001f600\u200d\U000e0041 c\rd")
    card = console.go("Approvals").cards
    expect(card.locator(".unseen")).to_have_text(["U+3000", "U+FE0F", "U+200D U+E0041", "U+000D"])
    assert ordinary in card.text_content()
