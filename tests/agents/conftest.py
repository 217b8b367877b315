import pytest

from tests.agents.rig import Rig


@pytest.fixture(scope="session")
def rigs(tmp_path_factory):
    """Gives the rig of an agent, installed and with its bus up. Each is made once."""
    made = {}

    def find(kind):
        if kind not in made:
            made[kind] = Rig(kind, tmp_path_factory.mktemp(kind))
            made[kind].start_bus()
            made[kind].install()
        return made[kind]

    yield find
    for rig in made.values():
        rig.close()


@pytest.fixture
def rig(rigs, kind):
    return rigs(kind)
