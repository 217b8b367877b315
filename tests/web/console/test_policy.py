"""From the console to the policy file and back, and figures on a bus that has seen nothing else."""

import json

import pytest
from playwright.sync_api import expect

from tests.support import Machine, tool_call, until
from tests.web.clients import Site
from tests.web.console.browser import button, deny, emit

pytestmark = pytest.mark.slow

POLICY = """
validators:
  no-drops: {use: rule, tools: [drop], with: {deny: "true"}}
  on-trial: {use: rule, tools: [truncate], onError: log, with: {deny: "true"}}
  also-on-trial: {use: rule, tools: [vacuum], onError: log, with: {deny: "true"}}
  deploys: {use: approval, tools: [deploy]}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("policy")) as machine:
        yield Site(machine, machine.up(POLICY))


def test_a_refusal_leads_to_its_rule_its_lifting_and_a_test_case_that_runs(visit, site):
    console = visit(site, permissions=["clipboard-read", "clipboard-write"]).sign_in()
    decision = console.open(site.call("drop", table="orders", account=2**53 + 1))
    expect(decision.locator(".rule")).to_contain_text("Refused by policy/no-drops")
    expect(decision.locator(".rule")).to_contain_text("set `onError: warn` in validators.no-drops")
    button(decision, "Copy test case").click()
    expect(decision.get_by_role("status")).to_have_text("Copied")
    case = console.page.evaluate("navigator.clipboard.readText()")
    assert json.loads(case)["event"]["params"]["account"] == 2**53 + 1
    done = site.machine.run("test", site.machine.write("cases.jsonl", case), "-c", "busmw.yaml")
    assert "1 passed, 0 failed" in done.stdout, done.stderr


def test_a_shadow_rule_leads_to_what_it_would_have_refused(console, site):
    for tool in ("vacuum", "truncate", "read"):
        site.call(tool)
    row = console.go("Plugins").page.get_by_role("row").filter(has_text="policy/on-trial")
    row.get_by_role("link", name="What it would have refused").click()
    expect(console.rows.locator(".what")).to_have_text(["truncate"])
    console.rows.click()
    expect(console.decision).to_contain_text("would have stepped in: policy/on-trial")


def test_the_figures_are_of_decisions_and_count_a_persons_refusal_once(visit, machine, desk):
    site = Site(machine, machine.up())
    machine.worker(machine.write("desk.py", desk))
    console = visit(site).sign_in()
    for _ in range(3):
        site.call("slow")
        for hook in ("after_tool_call", "tool_result_persist"):
            emit(site, hook, tool_call("slow") | {"message": {"role": "toolResult", "content": []}})
    deny(site, site.call("deploy"))
    emit(site, "before_tool_call", tool_call("deploy", request={"timeoutMs": 1}), approval="wait")

    def tile(name):
        return console.page.locator(".tile").filter(has_text=name)

    def counted():
        stats = site.operator.get("/v1/stats").json()
        return stats["total"]["count"] == 8 and stats["total"]["refusals"] >= 2 and stats

    assert until(counted)["total"]["refusals"] == 2
    expect(tile("Refusals").locator("strong")).to_have_text("2")
    records = site.operator.get("/v1/log", params={"hook": "before_tool_call"}).json()["records"]
    median = sorted(record["ms"] for record in records)[2]

    def shown_ms():
        number, _, unit = tile("Median").locator("strong").inner_text().partition(" ")
        return float(number) * {"µs": 0.001, "ms": 1, "s": 1000}[unit]

    until(lambda: shown_ms() == pytest.approx(median, rel=0.05))
    expect(tile("Median").locator(".scale")).to_contain_text("s")
    expect(tile("Median").locator(".times")).to_contain_text("5 min ago")
    assert 1 <= tile("Median").locator("path").get_attribute("d").count("M") <= 5  # a bar only where there were calls
    tile("Refusals").get_by_role("link").click()
    expect(console.rows.locator(".what")).to_have_text(["deploy", "deploy"])
