import asyncio
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import PolicyFile, Port, run_until_stopped
from bus_middleware.policy import load_policy
from bus_middleware.service.app import serving
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link
from bus_middleware.web.server import serving_http

app = typer.Typer()


@app.command()
def serve(
    policy: PolicyFile = None,
    port: Port = None,
    host: Annotated[str, typer.Option(help="The address that HTTP listens on.")] = "127.0.0.1",
) -> None:
    """Run the service on the NATS at BUSMW_URL. The policy's validators need `busmw worker POLICY` as well."""
    run_until_stopped(_serve(policy, host, port))


async def _serve(path: Path | None, host: str, port: int | None) -> None:
    policy = load_policy(path, with_trusted=True) if path else None
    async with (
        open_link(locate("service")) as link,
        serving(link, policy) as service,
        serving_http(service, host, port) as site,
    ):
        print(f"service ready on {link.address}, HTTP at {site.url}", flush=True)
        await asyncio.Future()
