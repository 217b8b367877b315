from bus_middleware.coordinator.emission import Emission
from bus_middleware.transport.link import Link


class Recorder:
    def __init__(self, link: Link) -> None:
        pass

    def add(self, emission: Emission) -> None:
        pass

    async def close(self) -> None:
        pass
