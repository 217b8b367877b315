from bus_middleware.protocol.codec import pack, unpack
from bus_middleware.protocol.operations import OPERATIONS
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link


def test_no_two_operations_share_a_name_or_a_route():
    names, routes = [each.name for each in OPERATIONS], [each.route for each in OPERATIONS if each.route]
    assert (len(set(names)), len(set(routes))) == (len(names), len(routes))


async def test_the_service_answers_every_operation_and_checks_its_request(machine):
    machine.up(env={"OTEL_TRACES_EXPORTER": "console"})  # or it takes no spans
    async with open_link(locate("service")) as link:
        for operation in OPERATIONS:
            reply = unpack(await link.exchange(link.subjects.service(operation.name), pack({"v": 1}), 5))
            refused = f"not a valid {operation.request.__name__} message" in reply.get("error", "")
            assert refused == bool(operation.request.__required_keys__), (operation.name, reply)
