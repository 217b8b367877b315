"""Says whether the NATS cluster is too old to keep its nodes alike."""

from bus_middleware.protocol.status import PartReport
from bus_middleware.transport.connection import NatsLink


async def report_cluster(link: NatsLink) -> PartReport:
    return {"oldCluster": link.cluster_version.startswith(("2.9.", "2.10."))}, []
