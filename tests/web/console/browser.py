"""The system's Chromium, kept off the network, and the console as a person finds their way in it."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH; `make test-console` gets it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


def login_link(process):
    return process.ready("#token=").output.split("console: ")[1].split()[0]


class Console:
    def __init__(self, page, site):
        self.page = page
        self.site = site
        self.faults = []
        self.rows = page.get_by_role("list", name="Decisions").get_by_role("link")
        self.decision = page.get_by_role("complementary", name="Decision")
        self.story = page.get_by_role("list", name="Calls").get_by_role("listitem")
        self.cards = page.get_by_role("article")
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: self.faults.append(dialog.message))
        page.on("request", lambda request: request.url.startswith(site.url) or self.faults.append(request.url))
        page.on("console", lambda line: line.text.startswith("Failed to load") or self.faults.append(line.text))

    def sign_in(self):
        self.page.goto(login_link(self.site.process))
        return self

    def go(self, view):
        tab = self.page.get_by_role("navigation").get_by_role("link", name=view)
        tab.click()
        expect(tab).to_have_attribute("aria-current", "page")  # until then, the last view's cards are still there
        return self

    def open(self, verdict):
        self.page.goto(f"{self.site.url}/#/decisions?id={verdict['id']}")
        self.decision.get_by_text(verdict["id"], exact=True).wait_for()
        return self.decision

    def refreshed(self, name):
        """Waits until the page has asked for `name`, and has dealt with the answer."""
        for _ in range(2):
            self.page.wait_for_event("request", lambda request: f"/v1/{name}?" in request.url)

    def overflows(self):
        return self.page.evaluate(
            """width => [...document.querySelectorAll("html, main, aside, article, .fields > div, td")]
                .some((box) => box.scrollWidth > box.clientWidth + 1 || box.clientWidth > width)""",
            self.page.viewport_size["width"],
        )


def button(within, name):
    return within.get_by_role("button", name=name)


def emit(site, hook, event, ctx=None, **options):
    response = site.host.post(f"/v1/hooks/{hook}", json={"event": event, "ctx": ctx, **options})
    assert response.status_code == 200, response.text
    return response.json()


def deny(site, verdict):
    site.operator.post(f"/v1/approvals/{verdict['id']}/resolve", json={"decision": "deny"})


def resolution(site, verdict):
    return site.operator.get("/v1/approvals", params={"id": verdict["id"]}).json()["approvals"][0]["resolution"]
