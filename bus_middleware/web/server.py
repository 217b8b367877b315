from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bus_middleware.service.app import Service


@asynccontextmanager
async def run(service: "Service", host: str, port: int | None) -> AsyncIterator[None]:
    yield


def login_link(service: "Service") -> str:
    return str(service.http)
