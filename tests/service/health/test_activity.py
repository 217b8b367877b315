from bus_middleware.service.health.activity import MAX_HOSTS
from tests.support import until
from tests.web.clients import Site


def emit(site, hook, host, tool="exec", call=None, session=None):
    event = {"toolName": tool} | ({"toolCallId": call} if call else {})
    ctx = {"host": host, "sessionKey": session}
    assert site.host.post(f"/v1/hooks/{hook}_tool_call", json={"event": event, "ctx": ctx}).is_success


def hosts(site):
    return {host["name"]: host for host in site.operator.get("/v1/status").json()["hosts"]}


def flagged_up_to(site, last):
    """Runs the tool `last` unguarded, and returns all that is flagged once that is."""
    emit(site, "after", "laptop", last, last)
    until(lambda: last in hosts(site).get("laptop", {}).get("unguarded", ()))
    return {(name, tool) for name, host in hosts(site).items() for tool in host["unguarded"]}


def test_only_a_tool_that_ran_unguarded_is_flagged_with_two_services_and_after_a_restart(machine):
    machine.nats()
    one, two = (Site(machine, machine.serve()) for _ in range(2))
    for number in range(20):
        emit(one, "before", "laptop", call=f"call-{number}")
        emit(two, "after", "laptop", call=f"call-{number}")
    emit(one, "after", "laptop", "overtaken", "x")
    emit(two, "before", "laptop", "overtaken", "x")
    emit(one, "before", "server", "nameless")
    emit(two, "after", "server", "nameless", "y")
    emit(one, "before", "laptop", "slow", "z")
    emit(one, "before", "server", "exec", "guarded")
    emit(two, "after", "server", "exec", "call-1")
    until(lambda: hosts(one).get("server", {}).get("unguarded"))
    assert flagged_up_to(one, "first") == {("server", "exec"), ("laptop", "first")}
    laptop = hosts(two)["laptop"]
    assert laptop["hooks"].keys() == {"before_tool_call", "after_tool_call"}
    assert laptop["lastSeen"] == laptop["hooks"]["after_tool_call"]

    one.process.kill()
    two.process.kill()
    three = Site(machine, machine.serve())
    emit(three, "after", "laptop", "slow", "z")
    assert flagged_up_to(three, "second") == {("server", "exec"), ("laptop", "first"), ("laptop", "second")}
    status = machine.status()
    assert not status["ok"]
    assert any(problem.startswith("host server ran exec with no before_tool_call") for problem in status["problems"])


def test_without_ids_a_call_in_one_session_does_not_vouch_for_another(machine):
    site = Site(machine, machine.up())
    for tool, before, after in [("same", "a", "a"), ("early", "a", None), ("late", None, "a"), ("other", "a", "b")]:
        emit(site, "before", "laptop", tool, session=before)
        emit(site, "after", "laptop", tool, session=after)
    assert flagged_up_to(site, "last") == {("laptop", "other"), ("laptop", "last")}


def test_the_list_of_hosts_is_bounded_and_keeps_the_latest(machine):
    site = Site(machine, machine.up())
    for number in range(MAX_HOSTS + 5):
        emit(site, "before", f"{number}-" + "x" * 1000)
    until(lambda: len(hosts(site)) == MAX_HOSTS)
    emit(site, "before", None)
    until(lambda: "unnamed" in hosts(site))
    assert len(hosts(site)) == MAX_HOSTS
    assert max(map(len, hosts(site))) == 64


def test_each_check_clears_one_call_and_a_refusal_clears_none(machine):
    site = Site(machine, machine.up("validators: {no: {use: rule, with: {deny: event.params.n == 0}}}"))

    def send(hook, tool, n, call=None, **fields):
        event = {"toolName": tool, "params": {"n": n}, "toolCallId": call, **fields}
        site.host.post(f"/v1/hooks/{hook}_tool_call", json={"event": event, "ctx": {"host": "laptop"}})

    steps = {
        "twice": [("before", 1), ("after", 1), ("after", 1)],
        "each": [("before", 1), ("after", 1), ("before", 0), ("before", 2), ("before", 2), ("after", 2), ("after", 2)],
        "refused": [("before", 1), ("before", 0), ("after", 0)],
        "refused-by-id": [("before", 0, "a"), ("after", 0, "a")],
        "allowed-later": [("before", 0, "b"), ("before", 1, "b"), ("after", 1, "b")],
    }
    for tool, events in steps.items():
        for hook, *rest in events:
            send(hook, tool, *rest)
    send("before", "reported", 0, "c")
    send("after", "reported", 0, "c", error="blocked")
    assert {tool for _, tool in flagged_up_to(site, "last")} == {"twice", "refused", "refused-by-id", "last"}
    said = {problem["kind"]: problem["text"] for problem in machine.status()["problemDetails"]}
    assert "twice" in said["unguarded-tool"] and "refused" not in said["unguarded-tool"]
    assert "refused-by-id" in said["refused-tool-ran"]


def test_a_call_that_people_denied_or_have_yet_to_allow_clears_no_result(machine):
    policy = """
    validators:
      anyone: {use: approval, tools: [denied, allowed, prompted]}
      named: {use: approval, tools: [early], with: {approvers: [finance]}}
    """
    site = Site(machine, machine.up(policy))
    for tool, decision in {"denied": "deny", "allowed": "allow-once", "prompted": None, "early": None}.items():
        body = {"event": {"toolName": tool, "toolCallId": tool}, "ctx": {"host": "laptop"}}
        asked = site.host.post("/v1/hooks/before_tool_call", json=body).json()
        if decision:
            site.operator.post(f"/v1/approvals/{asked['id']}/resolve", json={"decision": decision})
        emit(site, "after", "laptop", tool, tool)
    assert {tool for _, tool in flagged_up_to(site, "last")} == {"denied", "early", "last"}
