import pytest

from tests.hosts.ai.support import ROOT, make_project
from tests.integrations.conftest import bus, shared

__all__ = ["bus", "shared"]


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("ai"), ROOT / "examples/vercel_ai_agent.mts")
