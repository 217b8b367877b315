import pytest

from tests.support import Machine
from tests.web.clients import PLUGIN, Site


@pytest.fixture(scope="module")
def desk():
    return PLUGIN


@pytest.fixture(scope="module")
def site(tmp_path_factory, desk):
    """One `busmw up` with the plugin `desk`, for a whole module."""
    with Machine(tmp_path_factory.mktemp("site")) as machine:
        machine.write("desk.py", desk)
        process = machine.up()
        machine.worker("desk.py")
        yield Site(machine, process)
