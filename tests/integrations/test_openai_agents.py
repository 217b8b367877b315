from functools import partial

import pytest

from tests.integrations.openai_agents_support import Driver
from tests.integrations.scenario import Scenario


class TestScenario(Scenario):
    @pytest.fixture(params=["run", "sync", "streamed"])
    def agent(self, request):
        return partial(Driver, how=request.param)
