"""What `busmw roles --tls` makes, keeps and renews."""

import ssl
import stat
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from bus_middleware.errors import BusError
from bus_middleware.transport import certificates
from bus_middleware.transport.expiry import server_ends
from bus_middleware.transport.tls_files import write_certificates
from tests.support import until

pytestmark = pytest.mark.restarts


def shake_hands(client_context, server_context, name):
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client_context.wrap_bio(down, up, server_hostname=name), server_context.wrap_bio(up, down, server_side=True)
    for end in ends * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    assert all(end.version() for end in ends)


def is_trusted(folder, file, name, client_file=None):
    """Whether a handshake passes, with the strict checks that Python 3.13 and later make."""
    client = ssl.create_default_context(cafile=folder / "ca.pem")
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.pem")
    server.load_cert_chain(folder / file)
    if client_file:
        server.verify_mode = ssl.CERT_REQUIRED
        client.load_cert_chain(folder / client_file)
    try:
        shake_hands(client, server, name)
    except ssl.SSLCertVerificationError:
        return False
    return True


def pems(folder):
    return {path.name: path.read_text() for path in folder.glob("*.pem")}


@pytest.fixture
def folder(machine):
    machine.run("roles", "--peer=one:6222", "--tls-name=*.Bus.example", "--tls-name=10.0.0.7").check_returncode()
    return machine.folder / "roles"


@pytest.fixture
def key(folder):
    return folder.with_name("roles-authority.key")


def test_peers_given_names_and_loopback_are_certified_and_nothing_else(folder):
    for file in ("nats.pem", "proxy.pem"):
        names = ["one", "a.bus.example", "10.0.0.7", "localhost", "127.0.0.1", "::1"]
        assert [name for name in [*names, "two", "10.0.0.8"] if is_trusted(folder, file, name)] == names


def test_only_a_nodes_certificate_can_open_a_route(folder):
    assert is_trusted(folder, "nats.pem", "one", "nats.pem")
    assert not is_trusted(folder, "nats.pem", "one", "proxy.pem")


def test_keys_are_private_and_the_authoritys_is_outside_the_folder(folder, key):
    assert not any(key.read_text() in path.read_text() for path in folder.iterdir())
    assert [path.name for path in [key, *folder.iterdir()] if stat.S_IMODE(path.stat().st_mode) != 0o600] == ["ca.pem"]
    assert "PRIVATE" not in (folder / "ca.pem").read_text()


def test_adding_a_user_keeps_tls_and_needs_no_key(machine, folder, key):
    before = pems(folder)
    key.unlink()
    assert "valid until" in machine.run("roles", "--host=new").stdout
    assert pems(folder) == before
    assert "cert_file" in (folder / "tls.conf").read_text()


def test_a_new_name_keeps_the_old_names_and_the_authority(machine, folder, key):
    before = pems(folder)
    machine.run("roles", "--tls-name=two", "--authority-key", key.rename(key.with_name("moved"))).check_returncode()
    assert pems(folder)["ca.pem"] == before["ca.pem"]
    assert all(is_trusted(folder, "nats.pem", name) for name in ("one", "two"))


@pytest.mark.parametrize("days_left", [300, -0.5])
def test_a_certificate_near_or_past_its_end_is_renewed(machine, folder, key, monkeypatch, days_left):
    monkeypatch.setattr(certificates, "SERVER_LIFE", timedelta(days=days_left))
    (folder / "nats.pem").unlink()
    write_certificates(folder, key, [])
    before = pems(folder)
    machine.run("roles").check_returncode()
    assert [name for name, text in pems(folder).items() if text != before[name]] == ["nats.pem"]
    assert is_trusted(folder, "nats.pem", "one")


@pytest.mark.parametrize("content", [None, "", certificates.make_authority().key_pem()], ids=["gone", "empty", "other"])
def test_without_its_key_the_authority_is_kept_and_a_user_is_still_revoked(machine, folder, key, content):
    machine.run("roles", "--host=gone")
    (folder / "host-gone.json").unlink()
    before = pems(folder)
    key.unlink() if content is None else key.write_text(content)
    done = machine.run("roles", "--tls-name=two")
    assert (done.returncode, "--authority-key" in done.stderr) == (1, True)
    assert pems(folder) == before
    assert "host-gone" not in (folder / "account.conf").read_text()


def test_the_authority_is_replaced_only_when_both_its_files_are_gone(machine, folder, key):
    (folder / "ca.pem").unlink()
    assert "put that certificate back" in machine.run("roles").stderr
    assert "cert_file" in (folder / "tls.conf").read_text()
    key.unlink()
    machine.run("roles").check_returncode()
    assert is_trusted(folder, "nats.pem", "one")


def test_an_expired_authority_says_how_to_replace_it(tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "AUTHORITY_LIFE", timedelta(hours=-1))
    (tmp_path / "roles").mkdir()
    with pytest.raises(BusError, match="has expired; delete"):
        write_certificates(tmp_path / "roles", tmp_path / "key", [])


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--tls-name=https://bus", "no port or scheme"),
        ("--tls-name=bus:7443", "no port or scheme"),
        ("--tls-name=büs", "in ASCII"),
        ("--authority-key=roles/ca.key", "must lie outside"),
        ("--authority-key=missing/ca.key", "cannot write"),
    ],
)
def test_a_bad_option_makes_no_certificate(machine, option, complaint):
    done = machine.run("roles", option)
    assert (done.returncode, complaint in done.stderr) == (1, True)
    assert pems(machine.folder / "roles") == {}


def test_a_folder_without_tls_gains_it_only_when_asked_and_keeps_its_passwords(machine):
    machine.run("roles", "--peer=one:6222")
    folder = machine.folder / "roles"
    before = {path: path.read_text() for path in folder.iterdir() if path.name != "tls.conf"}
    assert pems(folder) == {}
    machine.run("roles", "--tls")
    assert {path: path.read_text() for path in before} == before
    assert is_trusted(folder, "nats.pem", "one")


def test_up_works_on_a_folder_that_has_certificates(machine):
    machine.run("roles", machine.home / "roles", "--tls").check_returncode()
    machine.up()
    assert machine.status()


def test_roles_without_tls_does_not_import_cryptography():
    code = "import sys, bus_middleware.cli.roles; sys.exit('cryptography' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("life", ["SERVER_LIFE", "AUTHORITY_LIFE"])
def test_a_certificate_that_ends_soon_is_a_problem_until_its_remedy_is_followed(machine, monkeypatch, life):
    folder, key = machine.folder / "roles", machine.folder / "roles-authority.key"
    monkeypatch.setattr(certificates, life, timedelta(days=20))
    folder.mkdir()
    ends = write_certificates(folder, key, [])
    tls = ["--tls", "--tlscert", folder / "nats.pem", "--tlskey", folder / "nats.pem"]
    server = machine.nats(*tls)
    machine.env["BUSMW_TLS_CA"] = str(folder / "ca.pem")
    service = machine.serve()

    def problems():
        return [each for each in machine.status()["problemDetails"] if each["kind"] == "certificate-expiring"]

    [problem] = problems()
    assert f"expires on {ends['nats.pem']:%Y-%m-%d}" in problem["text"]
    assert problem["text"] in " ".join(machine.run("doctor", env={"HOME": str(machine.folder)}).stdout.split())
    assert ("delete ca.pem" in problem["remedy"]) == (life == "AUTHORITY_LIFE")
    if life == "AUTHORITY_LIFE":
        service.stop()
        (folder / "ca.pem").unlink()
        key.unlink()
    machine.run("roles").check_returncode()
    server.stop()
    machine.nats(*tls, port=machine.nats_port)
    if life == "AUTHORITY_LIFE":
        machine.serve()
    until(lambda: machine.run("status", "--json").stdout)
    assert not problems()


def test_an_expired_certificate_is_told_from_a_node_that_is_away(machine, monkeypatch):
    folder = machine.folder / "roles"
    monkeypatch.setattr(certificates, "SERVER_LIFE", timedelta(hours=-1))
    folder.mkdir()
    write_certificates(folder, machine.folder / "key", [])
    server = machine.nats("--tls", "--tlscert", folder / "nats.pem", "--tlskey", folder / "nats.pem")
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    assert server_ends(machine.env["BUSMW_URL"], context).server <= datetime.now(UTC)
    server.kill()
    assert server_ends(machine.env["BUSMW_URL"], context) is None
