"""A slow external check: asks a reputation service about each site that the agent is about to fetch.

    REPUTATION_URL=https://reputation.example/lookup busmw worker reputation.py

The service answers `GET ?host=NAME` with `{"risk": 0 to 100}`. If it is down, or slower than the budget, the handler
fails and the fetch is refused as an outage: there is nothing to catch here.
"""

import json
import os
from urllib.parse import urlencode
from urllib.request import urlopen

from ada_url import URL  # reads a URL as browsers and Node do, so this judges the host that is really fetched

from bus_middleware import Plugin

SERVICE = os.environ["REPUTATION_URL"]
BUDGET_S = 5

plugin = Plugin("reputation")


# A plain `def` runs in a thread, so it may block. The low priority lets quick checks refuse first.
@plugin.on("before_tool_call", tools=["web_fetch"], priority=-10, timeout_ms=BUDGET_S * 1000)
def site(event, ctx):
    try:
        host = URL(str(event.params.get("url"))).hostname
    except ValueError:
        return {"block": True, "blockReason": "url must be a whole URL, such as https://example.com/"}
    with urlopen(f"{SERVICE}?{urlencode({'host': host})}", timeout=BUDGET_S) as response:
        risk = json.load(response)["risk"]
    if risk >= 80:
        return {"block": True, "blockReason": f"{host} is known to be harmful; use another source"}
    if risk >= 50:
        return {"requireApproval": {"title": f"Fetch from {host}?", "description": f"Its risk is {risk} of 100."}}
    return None
