import os
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import PolicyFile, Port, run_until_stopped
from bus_middleware.cli.staying_present import stay_present
from bus_middleware.cli.worker import worker_process
from bus_middleware.errors import BusError
from bus_middleware.hosts.agents.wiring import HAS_STANDBY, START
from bus_middleware.runtime.children import Child
from bus_middleware.runtime.detached import being_detached
from bus_middleware.runtime.home_path import find_home
from bus_middleware.transport.server import free_port, private_server

app = typer.Typer()

DEFAULT_POLICY = Path("busmw.yaml")


@app.command()
def up(
    policy: PolicyFile = None,
    port: Port = None,
    detach: Annotated[bool, typer.Option("--detach", help="Stay up, and come back, until `busmw down`.")] = False,
    env: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Store a variable, with --detach.")] = None,
    as_detached: Annotated[bool, typer.Option("--as-detached", hidden=True)] = False,
) -> None:
    """Run a private nats-server, the service and the policy's worker. The policy is ./busmw.yaml by default."""
    forget_other_nats()
    path = policy or (DEFAULT_POLICY if DEFAULT_POLICY.exists() else None)
    if as_detached:
        with being_detached() as settings:
            run_until_stopped(_up(Path(settings.policy) if settings.policy else None, settings.port, or_any_port=True))
    elif detach:
        from bus_middleware.cli import detaching

        detaching.detach(path, port, env or ())
        detaching.print_problems()
    elif env:
        raise BusError("--env is for --detach; a plain `busmw up` has all of this shell's variables")
    else:
        run_until_stopped(_up(path, port))


def forget_other_nats() -> None:
    for name in ("BUSMW_URL", "BUSMW_CREDS"):
        os.environ.pop(name, None)


async def _up(path: Path | None, port: int | None, *, or_any_port: bool = False) -> None:
    async with AsyncExitStack() as stack:
        nats = await stack.enter_async_context(private_server())
        worker = await stack.enter_async_context(worker_process(str(path)).running()) if path else None
        if HAS_STANDBY:  # not waited for: until it is there, each hook starts its own Python
            standby = Child("the standby", [*START, "--standby", find_home()], bool)
            await stack.enter_async_context(standby.running())
        await nats.ready()

        # Imported only now, so that it overlaps with the children's start.
        from bus_middleware.policy import load_policy
        from bus_middleware.protocol.roster import POLICY_PLUGIN
        from bus_middleware.runtime.home import home_folder
        from bus_middleware.runtime.loops import Loop, running
        from bus_middleware.service.app import serving
        from bus_middleware.service.roster.loaded_plugins import LoadedPlugins
        from bus_middleware.storage.watchdog import CHECK_S, StoreWatchdog
        from bus_middleware.transport.address import locate
        from bus_middleware.transport.connection import open_link
        from bus_middleware.web.server import serving_http

        policy = load_policy(path, with_trusted=True) if path else None
        link = await stack.enter_async_context(open_link(locate("service")))
        loaded = LoadedPlugins(lambda name, file: worker_process(str(file), "--only", name))
        service = await stack.enter_async_context(serving(link, policy, loaded))
        watchdog = StoreWatchdog(service.store.probe, nats, home_folder())
        await stack.enter_async_context(running(Loop(watchdog.check, CHECK_S)))
        port = free_port(port) if port and or_any_port else port  # only now, since it is not held meanwhile
        site = await stack.enter_async_context(serving_http(service, "127.0.0.1", port))
        if worker:
            await worker.ready()
        enforcing = (
            f"enforcing {path}" if path else "no policy file, so only workers' plugins decide (try `busmw init`)"
        )
        print(f"ready: {enforcing}\nconsole: {site.login_link}", flush=True)
        if service.view.plan and service.view.plan.roster.outage:
            print(f"note: guarded calls are refused, since {service.view.plan.roster.outage}", flush=True)
        if not path and service.view.plan and POLICY_PLUGIN in service.view.plan.revisions:
            print(
                "note: the last run's policy still refuses what it guarded, until `busmw plugins remove policy`",
                flush=True,
            )
        await stay_present(link, worker)
