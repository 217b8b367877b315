"""Named approvers, named hosts and the webhook, on two services."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bus_middleware import connect
from bus_middleware.protocol.operations import NAMED_TOKEN
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import Machine, tool_call, until
from tests.web.clients import Site

pytestmark = [pytest.mark.restarts, pytest.mark.xdist_group("approvers")]

POLICY = """
approvals: {notify: $CHAT_WEBHOOK}
validators:
  money: {use: approval, tools: [refund, contract], with: {approvers: [finance, board]}}
  law: {use: rule, tools: [contract], with: {ask: true, approvers: legal}}
  veto: {use: approval, tools: [publish], with: {approvers: [legal], timeoutBehavior: allow}}
  anyone: {use: approval, tools: [deploy]}
  only-ci: {use: rule, tools: [release], with: {deny: "ctx.?verifiedHost.orValue('') != 'ci'"}}
  rate: {use: limit, tools: [mail], with: {calls: 1, per: 1h, by: [host]}}
"""
KEY = "ghp_" + "a1B2c3D4e5F6" * 3


class Chat(ThreadingHTTPServer):
    def __init__(self):
        self.texts, self.status = [], 200
        chat = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                text, status = json.loads(self.rfile.read(int(self.headers["content-length"])))["text"], chat.status
                chat.texts += [text] if status == 200 else []
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def about(self, approval, number):
        until(lambda: sum(approval["id"] in text for text in self.texts) >= number, "a post")
        return [text for text in self.texts if approval["id"] in text]


@pytest.fixture(scope="module")
def chat():
    with Chat() as chat:
        yield chat
        chat.shutdown()


@pytest.fixture(scope="module")
def sites(tmp_path_factory, chat):
    with Machine(tmp_path_factory.mktemp("approvers")) as machine:
        machine.env["CHAT_WEBHOOK"] = f"http://127.0.0.1:{chat.server_port}/hooks/hunter2"
        machine.write("busmw.yaml", POLICY)
        machine.nats()
        sites = [Site(machine, machine.serve("busmw.yaml")) for _ in range(2)]
        machine.worker("busmw.yaml")
        assert any("nobody is in legal" in problem for problem in machine.status()["problems"])
        yield sites


@pytest.fixture
def site(sites):
    return sites[0]


@pytest.fixture(scope="module")
def people(sites):
    """Each has a client of the second service, which did not take the call."""

    def person(name, *groups):
        token = sites[0].token("approver", name, *(f"--group={group}" for group in groups))
        client = sites[1].client(token)
        until(lambda: client.get("/v1/approvals").status_code == 200)
        client.token = token
        return client

    return {"ann": person("ann", "finance"), "lee": person("lee", "legal"), "new": person}


def ask(site, tool, mode="ask", client=None, **params):
    body = {"event": tool_call(tool, **params), "approval": mode}
    return (client or site.host).post("/v1/hooks/before_tool_call", json=body).json()


def resolve(client, approval, decision, **more):
    return client.post(f"/v1/approvals/{approval['id']}/resolve", json={"decision": decision, **more})


def as_host(site, approval, verb, **body):
    return site.host.post(f"/v1/approvals/{approval['id']}/{verb}", json={"token": approval["token"], **body}).json()


def listed(client):
    return {each["id"]: each for each in client.get("/v1/approvals").json()["approvals"]}


def audited(site, subject):
    records = site.operator.get("/v1/log", params={"limit": 500}).json()["records"]
    events = [record["event"] for record in records if record["hook"] == "audit"]
    return [(event["action"], event["by"]) for event in events if event["subject"] == subject]


def test_only_a_member_of_the_group_can_answer_and_the_name_comes_from_the_token(site, people):
    approval = ask(site, "refund")["approval"]
    assert listed(site.operator)[approval["id"]]["allowedDecisions"] == []
    assert approval["id"] not in listed(people["lee"])
    for client in (site.operator, people["lee"]):
        assert [resolve(client, approval, each).status_code for each in ("allow-once", "deny")] == [409, 409]
    assert resolve(people["lee"], approval, "allow-once", approverToken=people["ann"].token).status_code == 409
    for decision in ("allow-once", "allow-always"):
        reply = as_host(site, approval, "report", decision=decision, by="ann")
        assert (reply["allowed"], reply["resolution"]) == (False, None)

    assert resolve(people["ann"], approval, "allow-once", by="the chief").status_code == 200
    assert as_host(site, approval, "wait").items() >= {"allowed": True, "by": "ann"}.items()
    assert until(lambda: audited(site, approval["id"])) == [("approval-resolved", "ann")]


def test_an_approvers_token_opens_nothing_else(site, people):
    approval = ask(site, "deploy")["approval"]
    assert resolve(people["ann"], approval, "allow-once").status_code == 409
    assert people["ann"].get("/v1/approvals", params={"id": approval["id"]}).status_code == 409
    assert {people["ann"].get(path).status_code for path in ("/v1/log", "/v1/status", "/v1/grants", "/metrics")} == {
        403
    }
    assert "may not do this" in ask(site, "ls", client=people["ann"])["error"]


def test_a_host_cannot_get_a_lenient_timeout_by_reporting_one(site, people):
    reply = as_host(site, ask(site, "publish")["approval"], "report", decision="timeout")
    assert (reply["resolution"], reply["allowed"]) == ("cancelled", False)


@pytest.mark.parametrize(("second", "resolution"), [("allow-once", "allow-once"), ("deny", "deny")])
def test_each_askers_group_must_agree(site, people, second, resolution):
    approval = ask(site, "contract", second=second)["approval"]
    for _ in range(2):
        reply = resolve(people["ann"], approval, "allow-always").json()
        assert (reply["resolution"], reply["waitsFor"]) == (None, "an approver in legal")
    assert as_host(site, approval, "wait")["resolution"] is None
    assert resolve(people["lee"], approval, second).json()["resolution"] == resolution
    assert ask(site, "contract", second=second)["outcome"] == "ask"
    until(lambda: ("approval-answered", "ann") in audited(site, approval["id"]))


def test_a_grant_and_its_revocation_are_records(site, people):
    approval = ask(site, "refund", amount=5)["approval"]
    resolve(people["ann"], approval, "allow-always")
    grant = ask(site, "refund", amount=5)["approval"]["grant"]
    until(lambda: audited(site, grant))
    assert site.operator.delete(f"/v1/grants/{grant}", params={"by": "omar"}).status_code == 200
    assert audited(site, grant) == [("grant-made", "ann"), ("grant-revoked", "omar")]


async def test_a_rotated_or_revoked_token_answers_nothing_and_its_yes_lapses(site, people, monkeypatch):
    site.machine.use(monkeypatch)
    old, approval = people["new"]("kim", "finance"), ask(site, "contract", by="kim")["approval"]
    assert resolve(old, approval, "allow-once").status_code == 200
    assert "has a token already" in site.machine.run("token", "approver", "kim", "--group", "finance").stderr
    async with open_link(locate("operator")) as link:
        await link.call(NAMED_TOKEN, {"role": "approver", "name": "kim", "rotate": True})
        assert resolve(old, approval, "deny").status_code in (401, 409)
        await link.call(NAMED_TOKEN, {"role": "approver", "name": "kim", "revoke": True})
    assert resolve(people["lee"], approval, "allow-once").json()["waitsFor"] == "an approver in board or finance"
    assert "kim" not in [holder["name"] for holder in site.machine.json("token", "--list")]
    assert [action for action, _ in audited(site, "kim")] == ["token-made", "token-rotated", "token-revoked"]


async def test_an_approver_answers_in_a_terminal_and_a_python_hosts_yes_does_not_count(site, people, monkeypatch):
    site.machine.use(monkeypatch)
    env = {"BUSMW_TOKEN": people["ann"].token, "BUSMW_HTTP_URL": site.url, "BUSMW_URL": "nats://127.0.0.1:1"}
    async with connect() as bus:
        verdict = await bus.emit("before_tool_call", tool_call("refund"), approval="ask")
        assert (await bus.report_approval(verdict, "allow-once")).outcome == "ask"
        assert verdict.id in site.machine.run("approvals", "list", env=env).stdout
        assert "is not valid" in site.machine.run("approvals", "list", env=env | {"BUSMW_TOKEN": "mistyped"}).stderr
        assert site.machine.run("approvals", "resolve", verdict.id, "deny", "--by", "x", env=env).returncode == 0
        assert "denied by ann" in (await bus.wait_for_approval(verdict)).reason


def test_a_restored_token_has_lapsed_and_stays_listed_until_it_is_rotated(site, people, tmp_path):
    assert site.machine.run("backup", tmp_path / "backup").returncode == 0
    with Machine(tmp_path) as other:
        assert other.run("restore", "backup").returncode == 0
        restored = Site(other, other.up())
        assert restored.client(people["ann"].token).get("/v1/approvals").status_code == 401
        assert {"name": "ann", "lapsed": True}.items() <= other.json("token", "--list")[0].items()
        assert restored.client(restored.token("approver", "ann", "--rotate")).get("/v1/approvals").status_code == 200


def test_a_yes_counts_only_for_the_token_and_the_groups_that_gave_it(site, people):
    approval, dee = ask(site, "contract", by="dee")["approval"], people["new"]("dee", "finance")
    resolve(dee, approval, "allow-once")
    assert site.machine.run("token", "approver", "dee", "--group", "legal").returncode == 0
    assert resolve(people["ann"], approval, "allow-once").json()["waitsFor"] == "an approver in legal"

    approval = ask(site, "contract", by="dee again")["approval"]
    resolve(dee, approval, "allow-once")
    site.token("approver", "dee", "--rotate")
    assert resolve(people["ann"], approval, "allow-once").json()["waitsFor"] == "an approver in legal"
    assert resolve(people["lee"], approval, "allow-once").json()["by"] == "ann and lee"


def test_a_grant_lapses_with_its_givers_token(site, people):
    resolve(people["new"]("eve", "finance"), ask(site, "refund", by="eve")["approval"], "allow-always")
    grant = ask(site, "refund", by="eve")["approval"]["grant"]
    assert site.machine.run("token", "approver", "eve", "--revoke").returncode == 0
    assert ask(site, "refund", by="eve")["outcome"] == "ask"
    assert [each["lapsed"] for each in site.machine.json("approvals", "grants") if each["id"] == grant] == [True]


def test_a_host_cannot_get_a_lenient_timeout_by_having_nobody_to_ask(site, people):
    assert ask(site, "publish", "nobody")["outcome"] == "block"


@pytest.mark.parametrize("word", ["description", "approvers", "timeoutBehavior", "financeboard", "requireApproval"])
def test_a_secret_that_holds_one_of_the_buss_words_changes_no_question(site, people, word):
    verdict = ask(site, "refund", url=f"postgres://u:Xy7{word}9Qz@db/x")
    assert verdict["result"]["requireApproval"]["approvers"] == ["board", "finance"]
    record = until(lambda: site.operator.get(f"/v1/log/{verdict['id']}").json().get("result"))
    assert record["requireApproval"].keys() == verdict["result"]["requireApproval"].keys()


def test_the_log_tells_a_name_on_a_token_from_one_that_was_typed(site, people):
    typed, proven = ask(site, "deploy")["approval"], ask(site, "refund")["approval"]
    resolve(site.operator, typed, "deny", by="ann")
    resolve(people["ann"], proven, "deny")
    for approval, by_token in ((typed, False), (proven, True)):
        query = {"hook": "audit", "subject": approval["id"]}
        [record] = until(lambda query=query: site.operator.get("/v1/log", params=query).json()["records"])
        assert (record["event"]["by"], record["event"]["byToken"]) == ("ann", by_token)


def test_a_restore_is_logged_and_revives_no_call(site, people, tmp_path):
    approval = ask(site, "deploy", before="the backup")["approval"]
    assert site.machine.run("backup", tmp_path / "backup").returncode == 0
    with Machine(tmp_path) as other:
        assert other.run("restore", "backup", "--keep-access").returncode == 0
        restored = Site(other, other.up(POLICY.replace("approvals: {notify: $CHAT_WEBHOOK}", "")))
        assert "gone back in time" in resolve(restored.operator, approval, "allow-once").json()["error"]
        assert until(lambda: audited(restored, "backup"))[0][0] == "backup-restored"


def test_a_named_host_cannot_be_spoken_for(site):
    ci = site.client(site.token("host", "ci"))
    until(lambda: ci.get("/v1/hooks").status_code == 200)

    def outcome(client, tool, **ctx):
        return client.post("/v1/hooks/before_tool_call", json={"event": tool_call(tool), "ctx": ctx}).json()

    claims = {"host": "ci", "verifiedHost": "ci", "verified_host": "ci"}
    assert outcome(site.host, "release", **claims)["outcome"] == "block"
    assert outcome(ci, "release", verifiedHost="other")["outcome"] == "allow"
    assert [outcome(client, "mail", **claims)["outcome"] for client in (site.host, ci, ci)] == [
        "allow",
        "allow",
        "block",
    ]
    as_host(site, outcome(site.host, "deploy", **claims)["approval"], "report", decision="allow-always")
    assert outcome(site.host, "deploy", **claims)["outcome"] == "allow"
    assert outcome(ci, "deploy", **claims)["outcome"] == "ask"


def test_a_call_that_only_the_hosts_prompt_decides_takes_no_answer(site, people):
    approval = ask(site, "deploy", "prompt", by="prompt")["approval"]
    assert listed(site.operator)[approval["id"]]["allowedDecisions"] == []
    assert "only the prompt" in resolve(site.operator, approval, "deny").json()["error"]
    assert as_host(site, approval, "report", decision="allow-once")["allowed"]
    assert resolve(people["ann"], ask(site, "refund", "prompt")["approval"], "deny").status_code == 200


def test_a_call_ends_at_its_hosts_deadline_and_is_not_allowed_by_that(site):
    body = {"event": tool_call("publish"), "approval": "poll", "deadlineMs": 2500}
    approval = site.host.post("/v1/hooks/before_tool_call", json=body).json()["approval"]
    [shown] = site.operator.get("/v1/approvals", params={"id": approval["id"]}).json()["approvals"]
    assert shown["expiresAt"] - shown["createdAt"] <= 2600 and shown["timeoutBehavior"] == "deny"
    reply = as_host(site, approval, "wait", waitMs=20_000)
    assert not reply["allowed"] and "deadline passed" in reply["reason"]


def test_a_call_ends_once_its_host_has_gone(site):
    gone, patient = (ask(site, "deploy", mode, by="silence")["approval"] for mode in ("poll", "ask"))
    until(lambda: gone["id"] not in listed(site.operator), "the host's silence to be noticed")
    assert "its host has gone" in resolve(site.operator, gone, "allow-once").json()["error"]
    assert patient["id"] in listed(site.operator)


def test_the_webhook_is_told_once_of_a_call_and_of_its_end_with_nothing_that_could_act(site, people, chat):
    approval = ask(site, "refund", note=f"{KEY} <!channel> @here ``` <https://evil.example|ok>")["approval"]
    [text] = chat.about(approval, 1)
    assert f"/#/approvals?id={approval['id']}" in text and "an approver in board or finance" in text
    assert [each for each in (KEY, "<", "@here", approval["token"], "busmw_") if each in text] == []
    assert text.count("```") == 2
    resolve(people["ann"], approval, "deny")
    chat.about(approval, 2)
    chat.about(ask(site, "deploy", later=True)["approval"], 1)
    _, ending = chat.about(approval, 2)
    assert "was denied" in ending and "by: ann" in ending


def test_a_failing_webhook_is_a_problem_and_delays_no_decision_and_is_tried_again(site, chat):
    def problems():
        return [text for text in site.operator.get("/v1/status").json()["problems"] if "webhook" in text]

    chat.status = 503
    approval = ask(site, "deploy", during="outage")["approval"]
    [problem] = until(problems)
    assert "answers 503" in problem and "hunter2" not in problem
    assert resolve(site.operator, approval, "allow-once").status_code == 200
    chat.status = 200
    assert len(chat.about(approval, 2)) == 2
    until(lambda: not problems())


def test_a_new_grant_releases_the_waiting_calls_that_it_covers_once_every_group_has_agreed(site, people):
    first, twin = (ask(site, "contract", of="release")["approval"] for _ in range(2))
    other = ask(site, "contract", of="something else")["approval"]
    resolve(people["ann"], first, "allow-always")
    assert as_host(site, twin, "wait", waitMs=1000)["resolution"] is None
    resolve(people["lee"], first, "allow-always")
    released = as_host(site, twin, "wait", waitMs=30_000)
    assert (released["allowed"], released["by"]) == (True, "ann and lee")
    assert as_host(site, other, "wait")["resolution"] is None
    grants = {grant["id"]: grant for grant in site.operator.get("/v1/grants").json()["grants"]}
    assert grants[released["grant"]]["approval"] == first["id"]


def test_a_new_grant_leaves_a_call_that_only_its_hosts_prompt_can_answer(site):
    prompted = ask(site, "deploy", "prompt", to="prompted")["approval"]
    first, twin = (ask(site, "deploy", to="prompted")["approval"] for _ in range(2))
    resolve(site.operator, first, "allow-always")
    assert as_host(site, twin, "wait", waitMs=30_000)["allowed"]
    assert as_host(site, prompted, "wait", waitMs=500)["resolution"] is None
