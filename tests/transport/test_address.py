"""Finding a NATS and proving who we are, without ever showing the proof."""

import base64
import json
import secrets
import subprocess

import nkeys
import pytest

from bus_middleware.errors import BusError, UnavailableError
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.transport.roles import User
from bus_middleware.transport.server import free_port
from bus_middleware.transport.subjects import Subjects

SECRET = "hush" + "hush4711"


async def reaches_nats():
    async with open_link(locate("operator")) as link:
        return link.down_since is None


@pytest.mark.parametrize(
    "url",
    [
        f"nats://me:{SECRET}@127.0.0.1:PORT",
        f"nats://{SECRET}@127.0.0.1:PORT,nats://{SECRET}@127.0.0.1:PORT",
        f"me:{SECRET}/#?@x@127.0.0.1:PORT",
        f"nats://me:{SECRET},more@127.0.0.1:PORT",
        f"nats://{SECRET},more@127.0.0.1:PORT",
        f"http://me:{SECRET}@",
    ],
)
async def test_a_login_in_the_url_is_in_no_error(monkeypatch, url):
    monkeypatch.setattr("bus_middleware.transport.connection.CONNECT_S", 0.1)
    monkeypatch.setenv("BUSMW_URL", url.replace("PORT", str(free_port())))
    with pytest.raises(BusError, match="BUSMW_URL") as raised:
        await reaches_nats()
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    ("login", "flags"), [(f"me:{SECRET}%40", ["--user", "me", "--pass"]), (f"{SECRET}%40", ["--auth"])]
)
async def test_a_login_in_the_url_is_used(machine, monkeypatch, login, flags):
    machine.nats(*flags, f"{SECRET}@")
    monkeypatch.setenv("BUSMW_URL", f"nats://{login}@127.0.0.1:{machine.nats_port}")
    assert await reaches_nats()
    assert SECRET not in repr(locate("operator"))


@pytest.mark.parametrize("content", [f'{{"password": "{SECRET}"', f'{{"password": "{SECRET}"}}', f'["{SECRET}"]', ""])
@pytest.mark.parametrize("as_path", [True, False])
def test_broken_credentials_get_one_line_that_does_not_quote_them(machine, monkeypatch, content, as_path):
    monkeypatch.setenv("BUSMW_CREDS", str(machine.write("creds", content)) if as_path else content or "absent")
    with pytest.raises(BusError, match="neither a file from" if as_path else "must name a file") as raised:
        locate("host", url="nats://127.0.0.1:1")
    assert SECRET not in str(raised.value)


def test_up_shows_no_password_and_is_known_to_be_gone_once_killed(machine):
    up = machine.up("validators: {s: {use: secrets}}")
    passwords = [json.loads(path.read_text())["password"] for path in (machine.home / "roles").glob("*.json")]
    commands = subprocess.run(["ps", "-A", "-ww", "-o", "args"], capture_output=True, text=True, check=True).stdout
    assert str(machine.home) in commands
    shown = commands + up.output + machine.run("status", "--json").stdout
    assert [password for password in passwords if password in shown] == []
    up.kill()
    with pytest.raises(UnavailableError, match="no bus is running"):
        locate("coordinator")


def certify(folder, name, *signer):
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "90",
    ]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *signer]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return str(folder / f"{name}.pem")


async def test_tls_checks_both_ends_and_is_never_given_up(machine, monkeypatch):
    monkeypatch.setattr("bus_middleware.transport.connection.CONNECT_S", 0.7)
    usage = ["-addext", "keyUsage=keyCertSign"]
    ca, stranger = certify(machine.folder, "ca", *usage), certify(machine.folder, "stranger", *usage)
    leaf = certify(machine.folder, "leaf", "-CA", ca, "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    machine.nats("--tlsverify", "--tlscert", leaf, "--tlskey", "leaf.key", "--tlscacert", ca)
    machine.env |= {"BUSMW_TLS_CA": ca, "BUSMW_TLS_CERT": leaf, "BUSMW_TLS_KEY": str(machine.folder / "leaf.key")}
    machine.serve()
    status = machine.run("status", "--json")
    assert [problem["kind"] for problem in json.loads(status.stdout)["problemDetails"]] == ["nothing-checks"]
    assert not status.stderr

    machine.use(monkeypatch)
    monkeypatch.setenv("BUSMW_TLS_CA", stranger)
    with pytest.raises(UnavailableError, match="certificate verify failed"):
        await reaches_nats()
    monkeypatch.setenv("BUSMW_TLS_KEY", ca)
    with pytest.raises(BusError, match="BUSMW_TLS_KEY must name"):
        await reaches_nats()

    machine.nats("-sd", machine.folder / "plain")
    machine.use(monkeypatch)
    with pytest.raises(UnavailableError, match="secure connection"):
        await reaches_nats()


def key(kind):
    return nkeys.from_seed(nkeys.encode_seed(secrets.token_bytes(32), kind))


def jwt(issuer, subject, **claims):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": {"version": 2, **claims}}
    signed = b".".join(encode(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, body))
    return (signed + b"." + encode(issuer.sign(signed))).decode()


def test_a_nats_creds_file_works_with_the_inbox_that_its_permissions_name(machine):
    operator = key(nkeys.PREFIX_BYTE_OPERATOR)
    account, system = key(nkeys.PREFIX_BYTE_ACCOUNT), key(nkeys.PREFIX_BYTE_ACCOUNT)
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = unlimited | dict.fromkeys(["conn", "disk_storage", "streams", "consumer"], -1)
    config = {
        "operator": str(machine.write("operator.jwt", jwt(operator, operator, type="operator"))),
        "system_account": system.public_key.decode(),
        "resolver": "MEMORY",
        "resolver_preload": {
            account.public_key.decode(): jwt(operator, account, type="account", limits=limits),
            system.public_key.decode(): jwt(operator, system, type="account", limits=unlimited),
        },
    }
    machine.nats("-c", machine.write("nats.conf", json.dumps(config, indent=2)))

    def credentials(user):
        own, grants = key(nkeys.PREFIX_BYTE_USER), user.permissions(Subjects())
        token = jwt(account, own, type="user", pub=grants["publish"], sub=grants["subscribe"], **unlimited)
        blocks = {"NATS USER JWT": token, "USER NKEY SEED": own.seed.decode()}
        text = "".join(f"-----BEGIN {name}-----\n{body}\n------END {name}------\n\n" for name, body in blocks.items())
        return {"BUSMW_CREDS": str(machine.write(f"{user.identity}.creds", text))}

    machine.serve(env=credentials(User("service")))
    machine.env |= credentials(User("operator", "night-shift"))
    assert [problem["kind"] for problem in machine.status()["problemDetails"]] == ["nothing-checks"]
