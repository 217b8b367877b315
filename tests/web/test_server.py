import http.client
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.support import PATIENCE_S, until
from tests.web.clients import PLUGIN, Site


def test_tokens_are_shared_by_services_outlast_them_and_can_be_rotated(machine):
    machine.nats()
    first = Site(machine, machine.serve())
    token = first.token("host")
    first.process.kill()
    sites = [Site(machine, machine.serve()) for _ in range(2)]

    def statuses(token):
        return [site.client(token).get("/v1/hooks").status_code for site in sites]

    assert statuses(token) == [200, 200]
    rotated = first.token("host", "--rotate")
    until(lambda: statuses(token) == [401, 401])
    assert statuses(rotated) == [200, 200]
    until(lambda: rotated in (machine.home / "host.json").read_text())


def test_a_port_that_is_taken_gets_one_line(machine):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = machine.run("up", "--port", port)
    assert done.returncode == 1
    assert done.stderr == f"busmw: port {port} is taken: stop what uses it, or give --port (0 picks a free one)\n"


def test_stopping_ends_long_polls_and_lets_decisions_finish(machine):
    machine.write("desk.py", PLUGIN)
    site = Site(machine, machine.up())
    machine.worker("desk.py")
    have = {"if-none-match": site.host.get("/v1/hooks").headers["etag"]}
    with ThreadPoolExecutor() as pool:
        polling = pool.submit(site.host.get, "/v1/hooks?wait=60", headers=have)
        deciding = pool.submit(site.call, "hold", name="last")
        until((machine.folder / "last.started").exists)
        site.process.signal(signal.SIGTERM)
        assert polling.result().status_code == 503
        (machine.folder / "last.released").touch()
        assert deciding.result()["outcome"] == "allow"
    assert site.process.popen.wait(PATIENCE_S) == 0


def test_an_incomplete_roster_is_not_ready_and_a_listed_name_is_served(machine):
    machine.nats()
    machine.write("busmw.yaml", "plugins: {entries: {absent: {required: true}}}")
    site = Site(machine, machine.serve("busmw.yaml", env={"BUSMW_HTTP_HOSTS": "bus.example"}))
    assert site.host.get("/healthz", headers={"host": "bus.example:443"}).status_code == 200
    assert site.host.get("/readyz").status_code == 503
    listing = site.host.get("/v1/hooks").json()
    assert not listing["complete"]
    assert all(hook["wanted"] for hook in listing["hooks"].values() if hook["guarding"])
    assert '"hooks": null' in (machine.home / "host.json").read_text()


def test_a_connection_that_shows_no_token_is_closed_and_one_that_has_is_kept(machine):
    site = Site(machine, machine.up())
    url = site.host.base_url
    known = http.client.HTTPConnection(url.host, url.port)
    known.request("GET", "/v1/hooks", headers={"authorization": site.host.headers["authorization"]})
    known.getresponse().read()
    with socket.create_connection((url.host, url.port), 30) as silent, closing(known):
        assert silent.recv(1) == b""
        known.request("GET", "/healthz")
        assert known.getresponse().status == 200
