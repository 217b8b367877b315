from pathlib import Path

import pytest

from tests.support import Machine

POLICY = Path(__file__).with_name("busmw.yaml")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("bus")) as machine:
        machine.start("up", POLICY, "--port", "0").ready()
        yield machine


@pytest.fixture
def bus(shared, monkeypatch):
    return shared.use(monkeypatch)
