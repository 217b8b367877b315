import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema_rs
import pytest

from bus_middleware.web import app
from bus_middleware.web.endpoints import ENDPOINTS, MAX_EMIT_BYTES
from bus_middleware.web.gate import Gate
from tests.support import tool_call, until

EMIT = "/v1/hooks/before_tool_call"


def send(site, head, body=b""):
    """Starts a request on a socket of its own, and leaves it open."""
    url = httpx.URL(site.url)
    connection = socket.create_connection((url.host, url.port), timeout=30)
    authorization = site.host.headers["authorization"]
    start = f"POST {EMIT} HTTP/1.1\r\nhost: {url.host}\r\nauthorization: {authorization}\r\n"
    connection.sendall(f"{start}{head}".encode() + body)
    return connection


def test_an_event_gets_its_verdict(site):
    assert site.call("write")["outcome"] == "allow"
    verdict = site.call("rm")
    assert (verdict["outcome"], verdict["reason"]) == ("block", "not today")
    assert [step["handler"] for step in verdict["steps"]] == ["judge"]


def test_a_client_that_asks_for_http_2_is_told_what_to_set(site):
    body, upgrade = json.dumps({"event": tool_call()}), "connection: Upgrade\r\nupgrade: h2c\r\n"
    with send(site, f"{upgrade}content-length: {len(body)}\r\n\r\n", body.encode()) as connection:
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        assert reply.status == 400 and b"set your client to HTTP/1.1" in reply.read()


def test_requests_sent_end_to_end_get_their_own_verdicts_in_order_until_one_says_close(site):
    def request(tool, more=""):
        body = json.dumps({"event": tool_call(tool)})
        head = f"host: localhost\r\nauthorization: {site.host.headers['authorization']}\r\n{more}"
        return f"POST {EMIT} HTTP/1.1\r\n{head}content-length: {len(body)}\r\n\r\n{body}"

    url = httpx.URL(site.url)
    with socket.create_connection((url.host, url.port), timeout=30) as connection, connection.makefile("rb") as replies:
        connection.sendall((request("rm") + request("write") + request("rm", "connection: close\r\n")).encode())
        names = []
        for outcome in ("block", "allow", "block"):
            assert replies.readline() == b"HTTP/1.1 200 OK\r\n"
            headers = http.client.parse_headers(replies)
            assert json.loads(replies.read(int(headers["content-length"])))["outcome"] == outcome
            names.append(headers.keys())
        assert replies.read() == b""
    assert {*names[0], "connection"} == {*names[2]}


def test_status_and_the_home_give_the_address(site):
    assert site.machine.status()["http"] == site.url
    assert json.loads((site.machine.home / "host.json").read_text()) == {
        "url": site.url,
        "token": site.token("host"),
        "hooks": ["before_tool_call"],
    }


def test_large_integers_and_text_survive_a_rewrite(site):
    params = {"id": 2**63 + 1, "low": -(2**63), "text": "日期 🎉"}
    assert site.call("echo", **params)["result"]["params"].items() >= params.items()


def test_a_large_event_is_decided_apart_and_logged_in_its_place(site):
    rows = [{"text": "é" * 300}] * 2000
    verdicts = [site.call("echo"), site.call("echo", rows=rows), site.call("rm", rows=rows), site.call("rm")]
    assert verdicts[1]["result"]["params"]["rows"] == rows
    assert [verdict["outcome"] for verdict in verdicts] == ["allow", "allow", "block", "block"]
    ids = [verdict["id"] for verdict in verdicts]
    assert ids[0][:12] != ids[1][:12]  # an id starts with its coordinator's
    until(lambda: site.operator.get(f"/v1/log/{ids[-1]}").is_success)
    assert [record["id"] for record in site.machine.json("log", "-n", "4")] == ids


def test_a_traceparent_header_reaches_the_handler(site):
    parent = f"00-{'a' * 32}-{'b' * 16}-01"
    verdict = site.host.post(EMIT, json={"event": tool_call("echo"), "ctx": None}, headers={"traceparent": parent})
    assert verdict.json()["result"]["params"]["traceparent"] == parent


def params(text):
    return b'{"event": {"toolName": "echo", "params": %s}}' % text


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "event: is required"),
        (b"{", 400, "not valid JSON"),
        (b"[]", 400, "must be a JSON object"),
        (b"\xff{}", 400, "not valid JSON"),
        (b'{"event": {}}', 400, "event.toolName: is required"),
        (b'{"event": {"toolName": "a"}, "ctx": 1}', 400, "ctx"),
        (b'{"event": {"toolName": "\\ud800"}}', 400, "event.toolName"),
        (b'{"event": {"toolName": "a", "\\ud800": 1}}', 400, "event"),
        (params(b'{"a": 1, "a": 2}'), 400, "the key 'a' appears twice"),
        (params(b'{"\\ud800": 1, "\\ud801": 2}'), 400, "lone surrogates"),
        (params(b'{"a": NaN}'), 400, "NaN is not a JSON number"),
        (params(b'{"a": 1e999}'), 400, "inf is not JSON"),
        (params(b"[" * 100_000), 413, "limit of 64 levels"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_body_gets_one_clear_line(site, body, status, words):
    response = site.host.post(EMIT, content=body)
    assert response.status_code == status
    assert words in response.json()["error"]


@pytest.mark.parametrize(("value", "limit"), [(b"[" * 70 + b"]" * 70, "64 levels"), (b"9" * 30, "64 bits")])
def test_an_event_past_a_limit_is_refused_by_name(site, value, limit):
    verdict = site.host.post(EMIT, content=params(b'{"a": %s}' % value)).json()
    assert verdict["outcome"] == "block"
    assert limit in verdict["reason"]


def test_a_lone_surrogate_in_text_is_checked_as_the_replacement_character(site):
    verdict = site.host.post(EMIT, content=params(b'{"a": "cut \\ud83c"}')).json()
    assert verdict["result"]["params"]["a"] == "cut \ufffd"


def test_an_unknown_hook_is_named_with_the_nearest(site):
    response = site.host.post("/v1/hooks/before_tool_cal", json={"event": {}})
    assert response.status_code == 400
    assert "did you mean before_tool_call" in response.json()["error"]


def test_a_body_past_the_limit_is_refused_before_it_is_sent(site):
    with send(site, f"content-length: {MAX_EMIT_BYTES + 1}\r\n\r\n") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_body_of_unstated_length_is_refused_at_the_limit(site):
    chunk = b"100000\r\n" + b" " * 0x100000 + b"\r\n"
    with send(site, "transfer-encoding: chunked\r\n\r\n", chunk * (MAX_EMIT_BYTES // 0x100000 + 1)) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_endless_headers_are_refused(site):
    with send(site, "padding: " + "x" * 66_000) as connection:
        assert b"headers are past the limit" in connection.recv(1000)


@pytest.mark.parametrize("size", [0, 1_100_000])
def test_hanging_up_cancels_the_handler(site, size):
    event = tool_call("hold", name=f"dropped-{size}", text="x" * size)
    body = json.dumps({"event": event, "deadlineMs": 600_000}).encode()
    with send(site, f"content-length: {len(body)}\r\n\r\n", body):
        until((site.machine.folder / f"dropped-{size}.started").exists)
    until((site.machine.folder / f"dropped-{size}.ended").exists)


@pytest.mark.parametrize("endpoint", [e for e in ENDPOINTS if e.roles], ids=lambda e: f"{e.method} {e.path}")
def test_no_data_or_action_without_a_valid_token(site, endpoint):
    near = site.operator.headers["authorization"][:-1]
    with site.client() as client:
        for headers in ({}, {"authorization": near}, {"authorization": "Bearer é".encode()}):
            assert client.request(endpoint.method, endpoint.path, headers=headers).status_code == 401


def test_a_host_token_opens_only_what_a_host_needs(site):
    opened = {e.path for e in ENDPOINTS if e.roles and site.host.request(e.method, e.path).status_code != 403}
    assert opened == {"/v1/hooks/{hook}", "/v1/hooks", "/v1/approvals/{id}/wait", "/v1/approvals/{id}/report"}


@pytest.mark.parametrize("path", ["/", "/v1/status"])
@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "localhost.example:80"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
    ids=str,
)
def test_other_names_and_origins_are_refused_even_with_the_token(site, path, headers):
    assert site.operator.get(path, headers=headers).status_code == 403


def test_its_own_origin_is_served(site):
    response = site.operator.get("/v1/status", headers={"origin": site.url})
    assert response.json()["plugins"][0]["name"] == "desk"


def test_probes_need_no_token(site):
    with site.client() as client:
        assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_only_the_login_link_shows_a_token(site):
    link = f"console: {site.url}/#token={site.token('operator')}"
    assert link in site.process.output
    assert "busmw_" not in site.process.output.replace(link, "")


def test_hooks_that_the_bus_needs_are_wanted_without_handlers(site):
    hooks = site.host.get("/v1/hooks").json()["hooks"]
    for name in ("after_tool_call", "agent_turn_prepare", "before_reset"):
        assert (hooks[name]["wanted"], hooks[name]["handlers"], hooks[name]["wantsConversation"]) == (True, 0, False)
    assert not hooks["llm_input"]["wanted"]


def test_a_waiting_host_knows_of_a_new_handler_when_its_worker_is_ready(site):
    site.machine.write(
        "late.py",
        """
        from bus_middleware import Plugin
        plugin = Plugin("late")
        plugin.on("before_message_write", name="reads")(lambda event, ctx: None)
        """,
    )
    stale = site.host.get("/v1/hooks").headers["etag"]
    assert site.host.get("/v1/hooks?wait=0.01", headers={"if-none-match": stale}).status_code == 304
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.host.get, "/v1/hooks?wait=30", headers={"if-none-match": stale})
        site.machine.worker("late.py")
        assert waiting.done()
    assert waiting.result().json()["hooks"]["before_message_write"]["wantsConversation"]
    assert "before_message_write" in json.loads((site.machine.home / "host.json").read_text())["hooks"]
    assert site.host.post(EMIT, json={"event": tool_call()}, headers={"if-match": stale}).status_code == 412


def test_the_log_is_filtered_and_read_by_id(site):
    verdict = site.call("rm", path="logged")
    found = until(lambda: site.operator.get(f"/v1/log/{verdict['id']}").json().get("event"))
    assert found["params"] == {"path": "logged"}
    site.call("write")
    [newest] = site.operator.get("/v1/log?outcome=block&limit=1").json()["records"]
    assert newest["id"] == verdict["id"]
    assert site.operator.get("/v1/log/none").status_code == 404


@pytest.mark.parametrize(("query", "words"), [("limit=many", "query.limit"), ("tol=rm", "did you mean tool")])
def test_a_bad_query_is_explained(site, query, words):
    response = site.operator.get(f"/v1/log?{query}")
    assert response.status_code == 400
    assert words in response.json()["error"]


def test_the_openapi_document_describes_real_requests_and_answers(site):
    document = site.host.get("/openapi.json").json()

    def fits(value, part):
        schema = part["content"]["application/json"]["schema"]
        return jsonschema_rs.is_valid(schema | {"components": document["components"]}, value)

    assert document["paths"].keys() >= {endpoint.path for endpoint in ENDPOINTS}
    names = [operation["operationId"] for path in document["paths"].values() for operation in path.values()]
    assert len(names) == len(set(names))
    emit = document["paths"][EMIT]["post"]
    assert fits({"event": tool_call()}, emit["requestBody"])
    assert not fits({"event": {"params": {}}}, emit["requestBody"])
    assert fits(site.call("rm"), emit["responses"]["200"])
    assert not fits(site.call("rm") | {"steps": [{}]}, emit["responses"]["200"])
    for path in ("/v1/hooks", "/v1/stats"):
        assert fits(site.operator.get(path).json(), document["paths"][path]["get"]["responses"]["200"])


async def test_the_console_is_served_under_a_strict_policy_and_nothing_beside_it(machine, monkeypatch):
    machine.write("beside.txt", "private")
    monkeypatch.setattr(app, "CONSOLE", machine.write("console/index.html", "<p>hello").parent)
    transport = httpx.ASGITransport(app.build_app(None, Gate(None, "127.0.0.1")))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        page = await client.get("/")
        assert (page.text, page.headers["content-type"]) == ("<p>hello", "text/html; charset=utf-8")
        assert page.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
        for path in ("/%2e%2e/beside.txt", "/%00", "/v1/none"):
            assert (await client.get(path)).status_code == 404
