"""busmw-hook and the OpenClaw plugin, through deploy/proxy.conf, with the certificates of `busmw roles`."""

import json
import subprocess
from pathlib import Path

import pytest

from bus_middleware.transport import tls_files
from bus_middleware.transport.server import free_port
from chaos.cluster import fetch
from tests.deploy.support import NGINX, ROOT
from tests.hosts.openclaw.support import HERE, isolated
from tests.support import BUSMW, Machine, tool_call, until

pytestmark = pytest.mark.slow

OUTAGE = "Validator outage, not a policy decision"
POLICY = "validators: {shell: {use: shell}}"
SLOW = """
    import asyncio

    from bus_middleware import Plugin

    plugin = Plugin("slow")

    @plugin.on("before_tool_call")
    async def wait(event, ctx):
        if event.params["command"] == "ls slow":
            await asyncio.sleep(4)  # longer than an adapter waits before it asks whether the service is alive
"""


def start_proxy(machine, folder, service_port):
    port = free_port()
    text = (ROOT / "deploy/proxy.conf").read_text().replace("0.0.0.0:7443", f"127.0.0.1:{port}")
    text = text.replace(":7411", f":{service_port}").replace("/tmp/", f"{machine.folder / folder}/")
    machine.spawn(*NGINX, "-c", machine.write(f"{folder}/proxy.conf", text))
    until(lambda: fetch(port, "/")[0] == 400, "the proxy to turn down plain HTTP")
    return f"https://localhost:{port}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("https")) as machine:
        machine.up(POLICY)
        machine.worker(machine.write("slow.py", SLOW))
        machine.run("install", "openclaw", env=isolated(machine.folder)).check_returncode()
        for folder in ("roles", "stranger"):
            machine.run("roles", folder, "--tls").check_returncode()
        local = json.loads((machine.home / "host.json").read_text())
        machine.service_port = local["url"].rpartition(":")[2]
        machine.remote = {
            "BUSMW_HOME": str(machine.folder / "elsewhere"),
            "BUSMW_HTTP_URL": start_proxy(machine, "roles", machine.service_port),
            "BUSMW_TOKEN": local["token"],
            "BUSMW_TLS_CA": str(machine.folder / "roles/ca.pem"),
        }
        yield machine


def answer(site, command, text, env):
    env = site.env | site.remote | env
    done = subprocess.run(command, input=text + "\n", env=env, cwd=site.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) or {}


def hook(site, params, **env):
    """The reason for the refusal, if there is one."""
    call = {"hook_event_name": "PreToolUse", "cwd": str(site.folder), "tool_name": "Bash", "tool_input": params}
    said = answer(site, [Path(BUSMW).with_name("busmw-hook"), "claude-code"], json.dumps(call), env)
    if said:
        assert said["hookSpecificOutput"]["permissionDecision"] == "deny"
        return said["hookSpecificOutput"]["permissionDecisionReason"]
    return None


def openclaw(site, params, **env):
    api = json.dumps({"pluginConfig": {"timeoutMs": 30_000}, "runtime": {"version": "2026.9.6"}})
    command = ["node", HERE / "fake_host.mjs", site.folder / "state/busmw-plugin", api]
    said = answer(site, command, json.dumps(["run", "before_tool_call", tool_call("exec", **params)]), env)
    return said["blockReason"] if said.get("block") else None


@pytest.fixture(params=[hook, openclaw])
def refusal(request, site):
    return lambda command, note="", **env: request.param(site, {"command": command, "description": note}, **env)


def test_a_good_call_passes_and_a_bad_one_is_refused(refusal):
    assert refusal("ls") is None
    assert OUTAGE not in refusal("rm -rf /")


def test_a_large_call_and_a_slow_verdict_get_through(refusal):
    assert refusal("ls", "x " * 2_000_000) is None
    assert refusal("ls slow") is None


@pytest.mark.parametrize("authority", ["stranger/ca.pem", "missing.pem", "busmw.yaml", ""])
def test_without_the_right_authority_a_good_call_is_refused(refusal, authority):
    assert OUTAGE in refusal("ls", BUSMW_TLS_CA=authority)


def test_a_certificate_for_another_name_is_turned_down(site, refusal, monkeypatch):
    monkeypatch.setattr(tls_files, "_LOOPBACK", set())
    (folder := site.folder / "misnamed").mkdir(exist_ok=True)
    tls_files.write_certificates(folder, site.folder / "misnamed.key", ["bus.example"])
    url = start_proxy(site, "misnamed", site.service_port)
    reason = refusal("ls", BUSMW_HTTP_URL=url, BUSMW_TLS_CA=str(folder / "ca.pem"))
    assert OUTAGE in reason
    assert "match" in reason


def test_a_proxy_with_no_service_behind_it_refuses(site, refusal):
    assert "502" in refusal("ls", BUSMW_HTTP_URL=start_proxy(site, "roles", free_port()))
