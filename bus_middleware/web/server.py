"""Runs the HTTP API and the console inside the service."""

import asyncio
import errno
import logging
import os
import resource
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import uvicorn

from bus_middleware.errors import BusError
from bus_middleware.runtime.home import write_home
from bus_middleware.service.app import Service
from bus_middleware.service.hosts import DRAIN_S
from bus_middleware.web.api import Api
from bus_middleware.web.app import build_app
from bus_middleware.web.connection import BoundedProtocol
from bus_middleware.web.gate import Gate
from bus_middleware.web.wanted_hooks import WantedHooks

logger = logging.getLogger(__name__)

DEFAULT_PORT = 7411
MAX_FILES = 65_536
KEEP_ALIVE_S = 620
"""Longer than load balancers keep an idle connection, so that they are the ones to close it."""


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command that runs the service owns the signals."""
        yield


class HttpSite(NamedTuple):
    url: str
    login_link: str
    """The operator's token is in its fragment, which browsers send to no server, so it is in no proxy's log."""


@asynccontextmanager
async def serving_http(service: Service, host: str, port: int | None) -> AsyncIterator[HttpSite]:
    with suppress(ValueError, OSError):  # each connection is a file, and the usual limit of 1,024 is soon met
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard % 2**64, MAX_FILES)), hard))
    with _listen(host, DEFAULT_PORT if port is None else port) as listener:
        address, port = listener.getsockname()[:2]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        url = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"

        tokens, wanted = service.tokens, WantedHooks(service.view)

        def tell_local_hosts() -> None:
            try:
                write_home("host.json", {"url": url, "token": tokens.by_role["host"], "hooks": wanted.handled})
            except OSError as error:
                logger.warning("hosts on this machine need BUSMW_HTTP_URL and BUSMW_TOKEN: %s", error)

        tokens.on_change = wanted.on_change = tell_local_hosts
        tell_local_hosts()
        service.status.http = service.notices.console = url

        api = Api(service, wanted)
        server = _Server(_config(api, Gate(tokens, address)))
        serving = service.link.spawn(server.serve([listener]))
        try:
            yield HttpSite(url, f"{url}/#token={tokens.by_role['operator']}")
        finally:
            api.stopping.set_result(None)
            server.should_exit = True
            await asyncio.wait([serving])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise BusError(f"port {port} is taken: stop what uses it, or give --port (0 picks a free one)") from None
        why = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise BusError(f"cannot listen on {host}, port {port}: {why}") from None


def _config(api: Api, gate: Gate) -> uvicorn.Config:
    return uvicorn.Config(
        build_app(api, gate),
        http=partial(BoundedProtocol, gate),  # type: ignore[arg-type]
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=DRAIN_S,
    )
