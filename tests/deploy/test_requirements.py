"""What deploy/ and pyproject.toml ask of other projects."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from bus_middleware.telemetry.export import exporters
from tests.deploy.support import ROOT

UNITS = {path.name: path.read_text() for path in (ROOT / "deploy/systemd").glob("*.service")}
IN_SYSTEMD_247 = """
    After CapabilityBoundingSet Conflicts Description DynamicUser Environment EnvironmentFile ExecStart KillMode
    KillSignal LimitNOFILE LoadCredential PrivateDevices ProtectHome ProtectProc Restart RestartSec
    RestrictAddressFamilies StartLimitIntervalSec StateDirectory TimeoutStopSec WantedBy Wants %i %S
"""


@pytest.mark.parametrize("name", sorted(UNITS))
def test_a_unit_uses_only_what_systemd_247_has(name):
    assert set(re.findall(r"^\w+(?==)|%\w", UNITS[name], re.MULTILINE)) <= set(IN_SYSTEMD_247.split())


def test_the_node_takes_its_port_from_debians_own_server():
    for setting in ("Conflicts", "After"):
        assert re.search(rf"^{setting}=.*\bnats-server\.service", UNITS["busmw-nats.service"], re.MULTILINE)
    assert "systemctl mask --now nats-server" in (ROOT / "docs/operations.md").read_text()


def test_the_image_has_a_node_that_runs_scripts_built_for_its_own_debian():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    needed = re.search(r"Node\.js (\d+)\.\d+ or later", (ROOT / "docs/validators/scripts.md").read_text())[1]
    major, debian = re.search(r"^COPY --from=node:(\d+)-(\w+)-slim /usr/local/bin/node ", dockerfile, re.M).groups()
    assert int(major) > int(needed)
    assert set(re.findall(r"^FROM python:\S+-(\w+)", dockerfile, re.MULTILINE)) == {debian}
    assert "nodejs" not in dockerfile


def test_compose_sends_jaeger_traces_and_no_metrics(monkeypatch):
    stack = YAML(typ="safe").load(ROOT / "deploy/compose.yaml")
    monkeypatch.setattr(os, "environ", stack["services"]["service-1"]["environment"])
    assert (len(exporters("traces")), exporters("metrics")) == (1, [])
    assert os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"].endswith(":4318/v1/traces")  # it is used as it stands


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize("system", ["apple-darwin", "manylinux_2_28"])
@pytest.mark.parametrize("processor", ["aarch64", "x86_64"])
def test_installing_needs_no_compiler(processor, system, python):
    """On macOS 14, and on Linux with glibc 2.28: the newest releases that we allow are ones with wheels."""

    def resolved(*options):
        command = [Path(sys.executable).with_name("uv"), "pip", "compile", ROOT / "pyproject.toml", "--no-header"]
        command += ["--python-platform", f"{processor}-{system}", "--python-version", python, *options]
        env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    assert resolved() == resolved("--only-binary", ":all:", "--no-binary", "nkeys")  # nkeys is plain Python
