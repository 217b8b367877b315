"""Waits for a person's answer on the bus, through restarts of the service."""

from time import monotonic, sleep

from bus_middleware.hooks.outage import outage_reason
from bus_middleware.hosts.agents.client import Client
from bus_middleware.hosts.own_verdicts import refused_call
from bus_middleware.quick_json import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus_middleware.hooks.model import Json

POLL_MS = 2_000
RETRY_S = 0.2
GRACE_S = 2
"""How long after an approval's expiry the service may take to say how it ended."""


def final_verdict(client: Client, verdict: "Json", end: float) -> "Json":
    """Takes an `ask` verdict. `end` is by `monotonic`."""
    approval, fault = verdict["approval"], "nobody answered in time"
    body = {"token": approval["token"], "waitMs": POLL_MS, "attended": True}
    end = min(end, monotonic() + verdict["result"]["requireApproval"]["timeoutMs"] / 1000 + GRACE_S)
    while monotonic() < end:
        try:
            status, reply = client.post(f"/v1/approvals/{approval['id']}/wait", body)
        except OSError as error:
            status, reply = 503, str(error).encode()
        if status != 200:
            fault = f"the bus did not say how it ended ({reply[:300].decode(errors='replace')})"
            if status < 500 and status != 401:
                break
            sleep(RETRY_S)
            client = Client(client.home)  # the bus may come back at another address
        elif (outcome := loads(reply))["resolution"]:
            return verdict | ({"outcome": "allow"} if outcome["allowed"] else refused_call(outcome["reason"]))
    return refused_call(outage_reason(f"this call needs a person's approval, but {fault}", of="Approval"))
