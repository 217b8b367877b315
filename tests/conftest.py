import pytest
from hypothesis import settings

from bus_middleware.masking import name_personal_data
from tests.support import Machine

pytest_plugins = ["tests.stateful.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path) as machine:
        yield machine.use(monkeypatch)


@pytest.fixture(autouse=True)
def no_personal_data_from_other_tests():
    name_personal_data("file", ())
    name_personal_data("roster", ())
