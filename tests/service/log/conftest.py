from types import SimpleNamespace

import pytest

from bus_middleware.errors import RequestError
from bus_middleware.protocol.codec import pack
from bus_middleware.service.log.chain import parse_links
from bus_middleware.service.log.log import Log
from bus_middleware.service.log.store import LogStore
from bus_middleware.service.log.verify import verify
from bus_middleware.service.roster.stored import StoredRoster
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import Machine


async def no_approval(approval_id):
    raise RequestError(f"there is no approval {approval_id}")


class Logs:
    """The log's part of any number of services, in this process, on a real NATS."""

    def __init__(self, link):
        self.link, self.js, self.sent = link, link.client.jetstream(), 0

    def start(self, policy=None):
        store = LogStore(self.link, SimpleNamespace(stored=StoredRoster()), SimpleNamespace(current=policy))
        return Log(self.link, store, no_approval)

    async def write(self, log, outcome="allow", more=None):
        self.sent += 1
        event_id = f"event{self.sent}"
        entries = [pack([[event_id, self.sent, 0.0, outcome, None, {}, [], [], more], {"toolName": "exec"}, {}])]
        batch = {"recorder": "r", "number": self.sent, "ageMs": 0, "dropped": 0, "revisions": {}, "entries": entries}
        await log.keep(batch | {"hook": "before_tool_call"})
        return event_id

    async def verify(self, log, head=""):
        return await verify(log.read_hashes, parse_links(head))

    async def rewrite(self, change):
        """Makes the stream again, as a restore does, from the messages as `change` leaves them."""
        info = await self.js.stream_info("busmw_log")
        messages = [await self.js.get_msg("busmw_log", n + 1) for n in range(info.state.last_seq)]
        change(messages)
        await self.js.delete_stream("busmw_log")
        await self.js.delete_key_value("busmw_losses")
        await self.js.add_stream(info.config)
        for message in messages:
            await self.js.publish(message.subject, message.data, headers=message.headers)


@pytest.fixture(scope="module")
def bare_nats(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("nats")) as machine:
        machine.nats()
        yield machine


@pytest.fixture
async def logs(bare_nats, monkeypatch):
    bare_nats.use(monkeypatch)
    async with open_link(locate("service")) as link:
        logs = Logs(link)
        yield logs
        for stream in await logs.js.streams_info():
            await logs.js.delete_stream(stream.config.name)
