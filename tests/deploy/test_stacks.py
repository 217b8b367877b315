"""Each stack in deploy/ passes its own tool's check, and its very commands and configs work as plain processes.

Only addresses and paths are changed, since every part runs on this one machine.
"""

import asyncio
import base64
import json
import re
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import nats
import pytest
from ruamel.yaml import YAML

from bus_middleware.transport.server import find_server
from chaos.cluster import fetch, free_ports
from tests.deploy.support import NGINX, ROOT
from tests.support import BUSMW, eventually, tool_call, until
from tests.transport.test_certificates import is_trusted

pytestmark = pytest.mark.slow

PLUGIN = """
    from bus_middleware import Plugin

    plugin = Plugin("extra")
    plugin.on("before_tool_call", name="quiet")(lambda event, ctx: None)
"""


@dataclass
class Part:
    """A container or a unit."""

    host: str
    command: list[str]
    env: dict[str, str]
    files: dict[str, str]
    """Their content, by their path there."""
    probes: list = field(default_factory=list)
    """Each is a command, or a (port, path) to GET; on 7443, over HTTPS."""
    mounts: dict[str, str] = field(default_factory=dict)
    """The files and folders that are bound in, by their path there."""
    template: dict | None = None
    """Kubernetes replaces a pod when this changes."""


def output(machine, *command, **env):
    done = subprocess.run(command, cwd=machine.folder / "deploy", env=machine.env | env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


@pytest.fixture
def deploy(machine):
    return Path(shutil.copytree(ROOT / "deploy", machine.folder / "deploy", ignore=shutil.ignore_patterns("roles")))


def roles_options(text):
    return shlex.split(re.search(r"busmw roles roles ([^`\n]*)", text.replace("\\\n", ""))[1])


def documented_options(heading):
    return roles_options((ROOT / "docs/operations.md").read_text().partition(f"### {heading}\n")[2])


def compose(machine, deploy, make_roles):
    stack = json.loads(
        output(machine, "docker-compose", "--profile", "tools", "config", "--format", "json", BUSMW_USER="1000:1000")
    )
    services = stack["services"]
    make_roles(services["roles"]["command"][2:])
    for name, service in services.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        if "profiles" in service or name == "traces":
            continue
        mounts = {volume["target"]: volume["source"] for volume in service["volumes"] if volume["type"] == "bind"}
        for secret in service["secrets"]:
            mounts[str(Path("/run/secrets", secret["target"]))] = stack["secrets"][secret["source"]]["file"]
        probe = service["healthcheck"]["test"][1:]
        if address := re.search(r"http://127.0.0.1:(\d+)(/\w+)", probe[-1]):
            probe = address.groups()
        command = ["busmw"] * ("build" in service) + service["command"]
        for replica in range(service.get("deploy", {}).get("replicas", 1)):
            yield Part(name + "+" * replica, command, service["environment"], {}, [probe], mounts)


def kubernetes(machine, deploy, make_roles):
    options = documented_options("Kubernetes")
    assert options == roles_options((deploy / "kustomization.yaml").read_text().replace("\n#", "\n"))
    make_roles(options)
    kinds = defaultdict(dict)
    for item in YAML(typ="safe").load_all(output(machine, "kubectl", "kustomize", ".")):
        kinds[item["kind"]][item["metadata"]["name"]] = item
    scalers = kinds["HorizontalPodAutoscaler"]
    assert {scaler["spec"]["scaleTargetRef"]["name"] for scaler in scalers.values()} == kinds["Deployment"].keys()
    for name, workload in (kinds["StatefulSet"] | kinds["Deployment"]).items():
        template = workload["spec"]["template"]
        assert kinds["PodDisruptionBudget"][name]["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
        assert template["spec"]["securityContext"]["runAsNonRoot"]
        for container in template["spec"]["containers"]:
            files = {}
            mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
            for volume in template["spec"]["volumes"]:
                if volume["name"] not in mounts:
                    continue
                if "secret" in volume:
                    data = kinds["Secret"][volume["secret"]["secretName"]]["data"]
                    data = {key: base64.b64decode(value).decode() for key, value in data.items()}
                else:
                    data = kinds["ConfigMap"][volume["configMap"]["name"]]["data"] if "configMap" in volume else {}
                files |= {f"{mounts[volume['name']]}/{key}": text for key, text in data.items()}
            probes = [container.get(f"{kind}Probe", {}) for kind in ("startup", "readiness", "liveness")]
            checks = [(p["httpGet"]["port"], p["httpGet"]["path"]) for p in probes if "httpGet" in p]
            checks += [p["exec"]["command"] for p in probes if "exec" in p]
            for replica in range(workload["spec"].get("replicas") or scalers[name]["spec"]["minReplicas"]):
                env = {entry["name"]: entry.get("value", f"{name}-{replica}") for entry in container.get("env", ())}
                for source in container.get("envFrom", ()):
                    env |= kinds["ConfigMap"][source["configMapRef"]["name"]]["data"]
                command = container.get("command") or ["busmw", *container["args"]]
                yield Part(f"{name}-{replica}.{name}", command, env, files, checks, template=template)


def systemd(machine, deploy, make_roles):
    make_roles(["--plugin=extra", *documented_options("systemd")])
    shared = dict(re.findall(r"^(\w+)=(.*)", (deploy / "systemd/environment").read_text(), re.MULTILINE))
    units = sorted((deploy / "systemd").glob("*.service"))
    texts = {unit.stem: unit.read_text().replace("\\\n", "") for unit in units}
    programs = {"/usr/bin/env": "/usr/bin/env", "nginx": shutil.which("nginx")}  # it checks that each one exists
    runnable = [
        machine.write(f"units/{name}.service", re.sub(r"(?<=ExecStart=)\S+", lambda m: programs[m[0]], text))
        for name, text in texts.items()
    ]
    assert output(machine, "systemd-analyze", "verify", *runnable) == ""

    for node in (1, 2, 3):
        for name, text in texts.items():
            if node > 1 and name != "busmw-nats":
                continue
            text = text.replace("${CREDENTIALS_DIRECTORY}", "/run/credentials")
            text = text.replace("%S", "/var/lib").replace("%i", "extra")
            env = shared | {"NATS_NAME": f"nats-{node}"}
            env |= dict(re.findall(r"^Environment=(\w+)=(\S+)$", text, re.MULTILINE))
            files = {
                f"/run/credentials/{credential}": (deploy / source).read_text()
                for credential, source in re.findall(r"LoadCredential=(.*):/etc/busmw/(.*)", text)
            }
            files["/etc/busmw/policy/busmw.yaml"] = (deploy / "policy/busmw.yaml").read_text()
            files["/etc/busmw/plugins/extra.py"] = PLUGIN
            line = re.sub(r"\$\{(\w+)\}", lambda m, env=env: env[m[1]], re.search(r"ExecStart=(.*)", text)[1])
            env |= dict(re.findall(r" (\w+)=(\S+)", line))
            command = [word for word in shlex.split(line) if "=" not in word and word != "/usr/bin/env"]
            host = {"busmw-nats": f"nats-{node}", "busmw-proxy": "busmw-service"}.get(name, name)
            yield Part(host, command, env, files, [(7443, "/readyz")] if name == "busmw-proxy" else [])


class Site:
    """One stack on this machine."""

    def __init__(self, machine, deploy, stack):
        self.machine, self.deploy, self.stack = machine, deploy, stack
        self.ports = defaultdict(free_ports(40).pop)  # by host and port

    def parts(self):
        """Runs the stack's `busmw roles`, and reads its files as they then are. NATS comes first, then proxies."""
        parts = self.stack(self.machine, self.deploy, self.make_roles)
        return sorted(parts, key=lambda part: {"nats-server": 0, "nginx": 1}.get(part.command[0], 2))

    def moved(self, text, host=""):
        """Every address becomes one on loopback, and every path one in the part's own folder."""

        def address(found):
            own = found[1] in ("0.0.0.0", "127.0.0.1")
            return f"127.0.0.1:{self.ports[host if own else found[1], found[2]]}"

        text = re.sub(r"([\w.-]+):(\d{4})\b", address, text)
        text = re.sub(r"(?<!\S)/(?=data|etc|run|tmp|var)", f"{self.machine.folder}/{host}/", text)
        return {"0.0.0.0": "127.0.0.1", "7411": str(self.ports[host, "7411"])}.get(text, text)

    def make_roles(self, options):
        assert self.machine.run("roles", self.deploy / "roles", *map(self.moved, options)).returncode == 0

    def trust(self):
        return ssl.create_default_context(cafile=self.deploy / "roles/ca.pem")

    def passes(self, probe, host):
        if isinstance(probe, tuple) and probe[0] == 7443:
            with suppress(httpx.TransportError):
                return httpx.get(
                    f"https://127.0.0.1:{self.ports[host, '7443']}{probe[1]}", verify=self.trust()
                ).is_success
            return False
        if isinstance(probe, tuple):
            return fetch(self.ports[host, str(probe[0])], probe[1])[0] == 200
        return subprocess.run([self.moved(word, host) for word in probe], capture_output=True).returncode == 0

    def start(self, part):
        (self.machine.folder / part.host / "tmp").mkdir(parents=True, exist_ok=True)
        for path, text in part.files.items():
            self.machine.write(part.host + path, self.moved(text, part.host) if path.endswith("proxy.conf") else text)
        program, *arguments = (self.moved(word, part.host) for word in part.command)
        command = [*{"nats-server": [find_server()], "nginx": NGINX}.get(program, [BUSMW]), *arguments]
        env = {name: self.moved(value, part.host) for name, value in part.env.items()}
        process = self.machine.spawn(*self.mounting(part), *command, env=env)
        return process.ready("Server is ready") if program == "nats-server" else process

    def put_in_force(self, nodes):
        """Runs `busmw roles` again, then the manual's step on each (part, process)."""
        manual = (ROOT / "docs/security.md").read_text()
        step = re.search(rf"^\| {self.stack.__name__} \| `(.*?)`", manual, re.MULTILINE | re.IGNORECASE)[1]
        for (before, process), after in zip(nodes, self.parts(), strict=False):
            if "kill -HUP" in step:
                process.signal(signal.SIGHUP)
                process.ready("Reloaded server configuration")
            elif "systemctl restart" in step or ("kubectl apply" in step and after.template != before.template):
                process.stop()
                self.start(after)

    def mounting(self, part):
        """The words that run a command in a mount namespace of its own, with the part's bind mounts."""
        script = ""
        for path, source in part.mounts.items():
            target = self.machine.folder / (part.host + path)
            target.parent.mkdir(parents=True, exist_ok=True)
            (target.mkdir if Path(source).is_dir() else target.touch)(exist_ok=True)
            script += shlex.join(["mount", "--bind", source, str(target)]) + " && "
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", script + 'exec "$@"', "sh"] if script else []


@pytest.mark.parametrize("stack", [compose, kubernetes, systemd])
def test_the_stack_decides_and_logs_and_outlives_a_nats_node(machine, deploy, stack):
    site = Site(machine, deploy, stack)
    parts = site.parts()
    assert [part.command[0] for part in parts].count("nats-server") == 3
    processes = [site.start(part) for part in parts]
    for part, process in zip(parts, processes, strict=True):
        if part.command[0] != "nginx":  # it prints nothing
            process.ready()
        until(lambda part=part: all(site.passes(p, part.host) for p in part.probes), f"the probes of {part.host}")

    machine.env |= {"BUSMW_URL": site.moved(parts[-1].env["BUSMW_URL"]), "BUSMW_CREDS": "deploy/roles/operator.json"}
    machine.env["BUSMW_TLS_CA"] = "deploy/roles/ca.pem"
    calls = [{"hook": "before_tool_call", "event": tool_call("exec", command=c)} for c in ("ls", "rm -rf /")]

    def outcomes():
        return [verdict["outcome"] for verdict in machine.json("check", input="\n".join(map(json.dumps, calls)))]

    assert outcomes() == ["allow", "block"]
    until(lambda: len(machine.json("log")) == 2, "both records")
    assert machine.run("token", "host").stdout.startswith("busmw_host_")
    processes[0].kill()
    assert outcomes() == ["allow", "block"]


@pytest.mark.parametrize("stack", [compose, kubernetes, systemd])
async def test_the_documented_step_cuts_off_a_revoked_user_for_good(machine, deploy, stack):
    site = Site(machine, deploy, stack)
    site.make_roles(["--host=gone", "--host=kept"])
    parts = site.parts()
    urls = site.moved(parts[-1].env["BUSMW_URL"]).split(",")
    nodes = [(part, site.start(part)) for part in parts[:3]]
    logins = {
        name: json.loads((deploy / f"roles/{name}.json").read_text()) for name in ("host-gone", "host", "host-kept")
    }

    async def join(name, url):
        login = {key: logins[name][key] for key in ("user", "password")}
        return await asyncio.wait_for(nats.connect(url, allow_reconnect=False, tls=site.trust(), **login), 20)

    revoked = [(name, url) for name in ("host-gone", "host") for url in urls]  # `host` is made again
    clients = [await join(name, url) for name, url in revoked]
    for name in ("host-gone", "host"):
        (deploy / f"roles/{name}.json").unlink()

    site.put_in_force(nodes)

    await eventually(lambda: all(client.is_closed for client in clients), "the revoked users to be cut off")
    for name, url in revoked:
        with pytest.raises(nats.errors.Error, match="Authorization Violation"):
            await join(name, url)
    for url in urls:
        await (await join("host-kept", url)).close()


def shown_to_a_client(site, host):
    """The node's certificate. Its greeting is the one line that is not encrypted."""
    with socket.create_connection(("127.0.0.1", site.ports[host, "4222"]), 10) as plain:
        assert json.loads(plain.makefile("rb").readline().removeprefix(b"INFO"))["tls_required"]
        with site.trust().wrap_socket(plain, server_hostname="localhost") as secure:
            return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True))


@pytest.mark.parametrize("stack", [compose, kubernetes, systemd])
def test_clients_and_routes_need_tls_and_the_documented_step_renews_it(machine, deploy, stack):
    site = Site(machine, deploy, stack)
    nodes = [(part, site.start(part)) for part in site.parts()[:3]]
    hosts, file = [part.host for part, _ in nodes], deploy / "roles/nats.pem"
    old = shown_to_a_client(site, hosts[0])
    file.unlink()
    site.put_in_force(nodes)

    def peers(host):
        return {route["remote_id"] for route in json.loads(fetch(site.ports[host, "8222"], "/routez")[1])["routes"]}

    for host in hosts:
        assert file.read_text().startswith(shown_to_a_client(site, host))
        until(lambda host=host: len(peers(host)) == 2, f"the routes of {host}")
        cluster = json.loads(fetch(site.ports[host, "8222"], "/varz")[1])["cluster"]
        assert (cluster["tls_required"], cluster["tls_verify"]) == (True, True)
    assert old not in file.read_text()


@pytest.mark.parametrize("stack", [compose, kubernetes, systemd])
def test_every_name_in_use_is_certified_and_each_key_goes_only_where_it_is_needed(machine, deploy, stack):
    roles = deploy / "roles"
    parts = list(stack(machine, deploy, lambda options: machine.run("roles", roles, *options).check_returncode()))
    names = set(re.findall(r"@([\w.-]+):", (roles / "routes.conf").read_text()))
    for part in parts:
        mounted = [file for source in map(Path, part.mounts.values()) for file in [source, *source.rglob("*")]]
        given = "".join([*part.files.values(), *(file.read_text() for file in mounted if file.is_file())])
        assert (deploy / "roles-authority.key").read_text() not in given
        if part.command[0] not in ("nats-server", "nginx"):
            assert "PRIVATE KEY" not in given
            for url in part.env["BUSMW_URL"].split(","):
                names.add(re.fullmatch(r"tls://(.*):4222", url)[1])
    names |= {"nats-2.nats.busmw"} if stack is kubernetes else set()
    assert [name for name in names if not is_trusted(roles, "nats.pem", name)] == []
    for name in {kubernetes: ["service.busmw"], systemd: ["nats-1"]}.get(stack, ()):
        assert is_trusted(roles, "proxy.pem", name)
    assert "roles-authority.key" in (deploy / ".gitignore").read_text().split()


def test_the_image_is_not_root_and_copies_what_exists_and_no_credentials():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert int(re.findall(r"^USER (\d+)$", dockerfile.rpartition("\nFROM ")[2], re.MULTILINE)[-1]) > 0
    copied = {
        source for line in re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.MULTILINE) for source in line.split()
    }
    sent = re.findall(r"^!(.*)", (ROOT / "deploy/Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert copied == set(sent) <= {path.name for path in ROOT.iterdir()} - {"deploy"}
