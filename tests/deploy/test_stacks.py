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
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import nats
import pytest
from ruamel.yaml import YAML

from bus_middleware.transport.server import find_server
from chaos.cluster import fetch, free_ports
from tests.support import BUSMW, eventually, tool_call, until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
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
    """Each is a command, or a (port, path) to GET."""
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
    make_roles(re.search(r"busmw roles roles (.*)", (deploy / "kustomization.yaml").read_text())[1].split())
    kinds = defaultdict(dict)
    for item in YAML(typ="safe").load_all(output(machine, "kubectl", "kustomize", ".")):
        kinds[item["kind"]][item["metadata"]["name"]] = item
    scalers = kinds["HorizontalPodAutoscaler"]
    assert {scaler["spec"]["scaleTargetRef"]["name"] for scaler in scalers.values()} == kinds["Deployment"].keys()
    for name, workload in (kinds["StatefulSet"] | kinds["Deployment"]).items():
        template = workload["spec"]["template"]
        assert kinds["PodDisruptionBudget"][name]["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
        assert template["spec"]["securityContext"]["runAsNonRoot"]
        (container,), files = template["spec"]["containers"], {}
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        for volume in template["spec"]["volumes"]:
            if "secret" in volume:
                data = kinds["Secret"][volume["secret"]["secretName"]]["data"]
                data = {key: base64.b64decode(value).decode() for key, value in data.items()}
            else:
                data = kinds["ConfigMap"][volume["configMap"]["name"]]["data"] if "configMap" in volume else {}
            files |= {f"{mounts[volume['name']]}/{key}": text for key, text in data.items()}
        probes = [container[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness")]
        checks = [(p["httpGet"]["port"], p["httpGet"]["path"]) for p in probes if "httpGet" in p]
        checks += [p["exec"]["command"] for p in probes if "exec" in p]
        for replica in range(workload["spec"].get("replicas") or scalers[name]["spec"]["minReplicas"]):
            env = {entry["name"]: entry.get("value", f"{name}-{replica}") for entry in container.get("env", ())}
            for source in container.get("envFrom", ()):
                env |= kinds["ConfigMap"][source["configMapRef"]["name"]]["data"]
            command = container.get("command") or ["busmw", *container["args"]]
            yield Part(f"{name}-{replica}.{name}", command, env, files, checks, template=template)


def systemd(machine, deploy, make_roles):
    make_roles(["--plugin=extra", *(f"--peer=nats-{node}:6222" for node in (1, 2, 3))])
    shared = dict(re.findall(r"^(\w+)=(.*)", (deploy / "systemd/environment").read_text(), re.MULTILINE))
    units = sorted((deploy / "systemd").glob("*.service"))
    texts = {unit.stem: unit.read_text() for unit in units}
    programs = {"/opt/busmw/bin/busmw": BUSMW, "nats-server": find_server()}  # it checks that each one exists
    runnable = [
        machine.write(f"units/{name}.service", re.sub(r"(?<=ExecStart=)\S+", lambda m: programs[m[0]], text))
        for name, text in texts.items()
    ]
    assert output(machine, "systemd-analyze", "verify", *runnable) == ""

    for node in (1, 2, 3):
        for name, text in texts.items():
            if node > 1 and name != "busmw-nats":
                continue
            text = text.replace("%d", "/run/credentials").replace("%S", "/var/lib").replace("%i", "extra")
            env = shared | {"NATS_NAME": f"nats-{node}"}
            env |= dict(pair.split("=") for pair in re.search(r"^Environment=(.*)", text, re.MULTILINE)[1].split())
            files = {
                f"/run/credentials/{credential}": (deploy / source).read_text()
                for credential, source in re.findall(r"LoadCredential=(.*):/etc/busmw/(.*)", text)
            }
            files["/etc/busmw/policy/busmw.yaml"] = (deploy / "policy/busmw.yaml").read_text()
            files["/etc/busmw/plugins/extra.py"] = PLUGIN
            line = re.sub(r"\$\{(\w+)\}", lambda m, env=env: env[m[1]], re.search(r"ExecStart=(.*)", text)[1])
            yield Part(f"nats-{node}" if name == "busmw-nats" else name, shlex.split(line), env, files)


class Site:
    """One stack on this machine."""

    def __init__(self, machine, deploy, stack):
        self.machine, self.deploy, self.stack = machine, deploy, stack
        self.ports = defaultdict(free_ports(40).pop)  # by host and port

    def parts(self):
        """Runs the stack's `busmw roles`, and reads its files as they then are. The NATS nodes come first."""
        parts = self.stack(self.machine, self.deploy, self.make_roles)
        return sorted(parts, key=lambda part: part.command[0] != "nats-server")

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

    def passes(self, probe, host):
        if isinstance(probe, tuple):
            return fetch(self.ports[host, str(probe[0])], probe[1])[0] == 200
        return subprocess.run([self.moved(word, host) for word in probe], capture_output=True).returncode == 0

    def start(self, part):
        (self.machine.folder / part.host / "tmp").mkdir(parents=True, exist_ok=True)
        for path, text in part.files.items():
            self.machine.write(part.host + path, text)
        program, *arguments = (self.moved(word, part.host) for word in part.command)
        command = [find_server() if program == "nats-server" else BUSMW, *arguments]
        env = {name: self.moved(value, part.host) for name, value in part.env.items()}
        process = self.machine.spawn(*self.mounting(part), *command, env=env)
        return process.ready("Server is ready") if program == "nats-server" else process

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
        process.ready()
        until(lambda part=part: all(site.passes(p, part.host) for p in part.probes), f"the probes of {part.host}")

    machine.env |= {"BUSMW_URL": site.moved(parts[-1].env["BUSMW_URL"]), "BUSMW_CREDS": "deploy/roles/operator.json"}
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
    manual = (ROOT / "docs/security.md").read_text()
    step = re.search(rf"^\| {stack.__name__} \| `(.*?)`", manual, re.MULTILINE | re.IGNORECASE)[1]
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
        return await asyncio.wait_for(nats.connect(url, allow_reconnect=False, **login), 20)

    revoked = [(name, url) for name in ("host-gone", "host") for url in urls]  # `host` is made again
    clients = [await join(name, url) for name, url in revoked]
    for name in ("host-gone", "host"):
        (deploy / f"roles/{name}.json").unlink()

    for (before, process), after in zip(nodes, site.parts(), strict=False):
        if "kill -HUP" in step:
            process.signal(signal.SIGHUP)
            process.ready("Reloaded server configuration")
        elif "systemctl restart" in step or ("kubectl apply" in step and after.template != before.template):
            process.stop()
            site.start(after)

    await eventually(lambda: all(client.is_closed for client in clients), "the revoked users to be cut off")
    for name, url in revoked:
        with pytest.raises(nats.errors.Error, match="Authorization Violation"):
            await join(name, url)
    for url in urls:
        await (await join("host-kept", url)).close()


def test_the_image_is_not_root_and_copies_what_exists_and_no_credentials():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert int(re.findall(r"^USER (\d+)$", dockerfile.rpartition("\nFROM ")[2], re.MULTILINE)[-1]) > 0
    copied = {
        source for line in re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.MULTILINE) for source in line.split()
    }
    sent = re.findall(r"^!(.*)", (ROOT / "deploy/Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert copied == set(sent) <= {path.name for path in ROOT.iterdir()} - {"deploy"}
