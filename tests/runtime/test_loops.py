import asyncio

from bus_middleware.errors import UnavailableError
from bus_middleware.runtime.loops import repeat
from tests.support import eventually


async def test_a_loop_outlives_its_faults_and_logs_each_run_of_them_once(caplog):
    faults = [UnavailableError(), KeyError(), KeyError(), None, KeyError(), None]

    async def step():
        if faults and (fault := faults.pop(0)):
            raise fault

    repeating = asyncio.ensure_future(repeat(step, 0))
    await eventually(lambda: not faults)
    assert repeating.cancel()
    assert [record.exc_info[0] for record in caplog.records] == [KeyError, KeyError]
