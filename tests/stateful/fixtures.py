import secrets

import pytest

from bus_middleware import connect
from bus_middleware.policy import load_policy
from bus_middleware.testing import local_bus
from tests.stateful import plugins
from tests.stateful.support import PASSWORD, POLICY, operator_link
from tests.support import Machine


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """`busmw up`, a second replica of its policy, and two workers of the tests' plugins."""
    with Machine(tmp_path_factory.mktemp("stateful")) as machine:
        machine.env["BANK_PASSWORD"] = PASSWORD
        machine.up(POLICY)
        for worker in [machine.start("worker", target) for target in ("busmw.yaml", *[plugins.__file__] * 2)]:
            worker.ready()
        yield machine


@pytest.fixture
async def live(running, monkeypatch):
    running.use(monkeypatch)
    async with connect() as bus:
        yield bus


@pytest.fixture
async def operator(running, monkeypatch):
    running.use(monkeypatch)
    async with operator_link() as ask:
        yield ask


@pytest.fixture
async def local(tmp_path, monkeypatch):
    monkeypatch.setenv("BANK_PASSWORD", PASSWORD)
    (tmp_path / "busmw.yaml").write_text(POLICY)
    policy = load_policy(tmp_path / "busmw.yaml")
    others = plugins.gate, plugins.notes, plugins.muted
    async with policy.running() as plugin, local_bus(plugin, *others, overrides=policy.overrides) as bus:
        yield bus


@pytest.fixture(params=["live", "local"])
def bus(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def ctx():
    """An agent and a session that no other test uses."""
    return {"agentId": secrets.token_hex(4), "sessionKey": f"agent:{secrets.token_hex(4)}:主"}
