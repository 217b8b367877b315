import asyncio

from bus_middleware.errors import UnavailableError
from bus_middleware.runtime.retrying import repeat
from tests.support import eventually


async def test_a_chore_outlives_its_faults_and_logs_each_spell_once(caplog):
    faults = [UnavailableError(), KeyError(), KeyError(), None, KeyError(), None]

    async def chore():
        if faults and (fault := faults.pop(0)):
            raise fault

    repeating = asyncio.ensure_future(repeat(chore, 0))
    await eventually(lambda: not faults)
    assert repeating.cancel()
    assert [record.exc_info[0] for record in caplog.records] == [KeyError, KeyError]
