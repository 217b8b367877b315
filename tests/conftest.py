import pytest
from hypothesis import settings

from tests.support import Machine

pytest_plugins = ["tests.stateful.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path) as machine:
        yield machine.use(monkeypatch)
