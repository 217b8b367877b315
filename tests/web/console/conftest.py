import pytest
from playwright.sync_api import expect

from tests.support import PATIENCE_S
from tests.web.console.browser import DESKTOP, Console, chromium

PLUGIN = """
    import asyncio
    from bus_middleware import Plugin

    plugin = Plugin("desk")

    @plugin.on("before_tool_call", priority=50, tools=["mail"])
    async def redact(event, ctx):
        await asyncio.sleep(0.02)
        return {"params": {"body": event.params["body"].replace("a@example.com", "[address]")}}

    @plugin.on("before_tool_call", priority=100)
    async def judge(event, ctx):
        if "refuse" in event.params:
            return {"block": True, "blockReason": event.params["refuse"]}
        if event.tool_name == "crash":
            raise RuntimeError("broken")
        if event.tool_name == "deploy" or "request" in event.params:
            return {"requireApproval": {"title": "Deploy?"} | event.params.get("request", {})}

    @plugin.on("before_tool_call", priority=50, tools=["sign"])
    async def second_opinion(event, ctx):
        return {"requireApproval": {"title": "Sign?", "approvers": ["legal"]}}

    @plugin.on("before_tool_call", priority=50, tools=["slow"])
    async def a_handler_with_a_long_name_that_only_differs_at_its_end(event, ctx):
        await asyncio.sleep(0.2)

    @plugin.on("before_tool_call", priority=50, tools=["leak"])
    async def swap(event, ctx):
        return {"params": {"key": event.params["key"].replace("a1", "z9")}}

    @plugin.on("message_sending")
    async def soften(event, ctx):
        return {"content": event.content.replace("never", "seldom")}
"""


@pytest.fixture(scope="module")
def desk():
    return PLUGIN


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_S * 1000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a window on a site. A script's error, a breach of the CSP or a request elsewhere fails the test."""
    consoles = []

    def visit(site, window=DESKTOP, **options):
        consoles.append(Console(browser.new_context(**window, **options).new_page(), site))
        return consoles[-1]

    yield visit
    for console in consoles:
        console.page.context.close()
    assert [fault for console in consoles for fault in console.faults] == []


@pytest.fixture
def console(visit, site):
    """Signed in, with no approval or grant left from another test."""
    for approval in site.operator.get("/v1/approvals").json()["approvals"]:
        site.operator.post(f"/v1/approvals/{approval['id']}/resolve", json={"decision": "deny"})
    for grant in site.operator.get("/v1/grants").json()["grants"]:
        site.operator.delete(f"/v1/grants/{grant['id']}")
    return visit(site).sign_in()
