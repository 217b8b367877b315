"""The console in headless Chromium, while the bus decides 5,000 calls a second."""

import asyncio
import time
from itertools import cycle, islice
from statistics import median

from benchmarks.stage import stage
from benchmarks.timing import emitter, target, workload
from tests.web.console.browser import DESKTOP, chromium, login_link

RATE = 5000
BATCH = 100
CLICKS = 10

# The browser's own measure, from an input to the next paint. It reports only those of 16 ms or more.
OBSERVE = """() => {
    window.inputs = new Map();
    new PerformanceObserver((list) => list.getEntries().forEach(({ interactionId: id, duration }) => {
        if (id) inputs.set(id, Math.max(duration, inputs.get(id) ?? 0));
    })).observe({ type: "event", durationThreshold: 16 });
}"""


def use(link, decided):
    """Watches the live list, and opens and closes a decision every other second."""
    with chromium() as browser:
        page = browser.new_page(**DESKTOP)
        page.goto(link)
        row = page.locator(".rows a").nth(3)
        row.wait_for()
        page.evaluate(OBSERVE)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        started, before, shown = time.monotonic(), decided(), set()
        for _ in range(CLICKS):
            page.wait_for_timeout(1500)
            shown.add(row.get_attribute("href"))
            row.click()
            page.locator(".waterfall").wait_for()
            page.get_by_role("link", name="Close").click()
            page.mouse.move(0, 0)
        seconds = time.monotonic() - started
        metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
        inputs = ([16] * 2 * CLICKS + sorted(page.evaluate("[...inputs.values()]")))[-2 * CLICKS :]
        target("decisions a second", (decided() - before) / seconds, at_least=0.98 * RATE, unit="")
        target("looks that found new rows", len(shown), at_least=CLICKS, unit="")
        target("click to paint, median", median(inputs), at_most=100, unit=" ms")
        target("click to paint, slowest", max(inputs), at_most=200, unit=" ms")
        target("the page's main thread, busy", 100 * metrics["TaskDuration"] / seconds, at_most=20, unit="%")
        print(f"  heap {metrics['JSHeapUsedSize'] / 2**20:.0f} MB after {seconds:.0f} s")


async def console():
    """The console at 5,000 decisions a second. Needs chromium on PATH."""
    async with stage("one") as (machine, bus):
        decide, events, decided = emitter(bus), cycle(workload("one")), 0
        user = asyncio.ensure_future(asyncio.to_thread(use, login_link(machine.processes[0]), lambda: decided))
        due = time.monotonic()
        while not user.done():
            await asyncio.gather(*(decide(event) for event, _ in islice(events, BATCH)))
            decided += BATCH
            due = max(due + BATCH / RATE, time.monotonic() - 0.5)
            await asyncio.sleep(due - time.monotonic())
        await user
