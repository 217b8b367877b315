import asyncio

from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from tests.support import until


def ask(verb, **body):
    """Quicker than running `busmw`. It goes to the machine that is in use."""

    async def request():
        async with open_link(locate("operator")) as link:
            return await link.request(link.subjects.service(verb), body, 8)

    return asyncio.run(request())


def logged(hook, count=1, **filters):
    def enough():
        records = ask("log", hook=hook, limit=100, **filters)["records"]
        return len(records) >= count and records

    return until(enough, f"{count} of {hook} in the log")


def pending(word):
    return [approval for approval in ask("approvals")["approvals"] if word in str(approval["params"])]
