from pathlib import Path
from typing import Annotated

import typer

from bus_middleware.cli.common import printable
from bus_middleware.transport.address import chosen_namespace
from bus_middleware.transport.roles import (
    AUTHORITY_FILE,
    NODE_FILE,
    PROXY_FILE,
    Role,
    User,
    has_tls,
    peer_hosts,
    users_in,
    write_roles,
    write_routes,
    write_tls_settings,
)

app = typer.Typer()

_ALWAYS = [User("service"), User("operator"), User("coordinator"), User("host"), User("plugin", "policy")]
Names = list[str] | None


@app.command()
def roles(
    folder: Annotated[Path, typer.Argument(help="Where the files go. Users already there are kept.")] = Path("roles"),
    plugin: Annotated[Names, typer.Option(metavar="NAME", help="Add a user that serves this plugin alone.")] = None,
    host: Annotated[Names, typer.Option(metavar="NAME", help="Add a host that asks the service.")] = None,
    coordinator: Annotated[Names, typer.Option(metavar="NAME", help="Add a host that embeds a coordinator.")] = None,
    listener: Annotated[Names, typer.Option(metavar="NAME", help="Add a user that only reads events.")] = None,
    peer: Annotated[Names, typer.Option(metavar="HOST:PORT", help="Name each node's cluster port.")] = None,
    namespace: Annotated[str | None, typer.Option(help="The subjects' prefix, and the account's name.")] = None,
    tls: Annotated[bool, typer.Option("--tls", help="Make certificates. Later runs renew them.")] = False,
    tls_name: Annotated[
        Names, typer.Option(metavar="NAME", help="Certify this name or address too, besides the peers and loopback.")
    ] = None,
    authority_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The key that signs them.", show_default="FOLDER-authority.key")
    ] = None,
) -> None:
    """Write a credentials file for each user, and the NATS configuration that confines them. Options repeat.

    To revoke a user, delete its file and run this again. Then restart each NATS node, or send SIGHUP to one that
    reads this folder itself: under systemd and Kubernetes it reads a copy.
    """
    named: dict[Role, Names] = {"plugin": plugin, "host": host, "coordinator": coordinator, "listener": listener}
    wanted = [User(role, name) for role, names in named.items() for name in names or ()]
    before = next((credentials.get("namespace") for credentials in users_in(folder).values()), None)
    users = write_roles(folder, namespace or chosen_namespace(before), [*_ALWAYS, *wanted])
    rows = [(f"{user.identity}.json", f"BUSMW_CREDS for the {user.role} {user.name or ''}".strip()) for user in users]
    rows += [
        ("account.conf", "include it in the `accounts` block of your NATS"),
        ("nats.conf", "or: nats-server -js -c"),
    ]
    if peer:
        write_routes(folder, peer)
        rows.append(("routes.conf", "include it in the `cluster` block of each node"))
    if tls or tls_name or authority_key or has_tls(folder):
        names = [*peer_hosts(folder), *(tls_name or ())]
        rows += _certify(folder, authority_key or Path(f"{folder.resolve()}-authority.key"), names)
    if (folder / "routes.conf").exists() or has_tls(folder):
        write_tls_settings(folder)
        rows.append(("tls.conf", "include it at the top level and in the `cluster` block"))
    width = max(len(str(folder / name)) for name, _ in rows)
    for name, use in rows:
        print(printable(f"{folder / name!s:<{width}}  {use}"))


def _certify(folder: Path, key_file: Path, names: list[str]) -> list[tuple[str, str]]:
    from bus_middleware.transport.tls_files import write_certificates  # cryptography is slow to import

    ends = write_certificates(folder, key_file, names)
    uses = {
        AUTHORITY_FILE: "BUSMW_TLS_CA for every client",
        NODE_FILE: "the NATS nodes' certificate and key",
        PROXY_FILE: "the HTTPS proxy's certificate and key",
    }
    rows = [(name, f"{use}, valid until {ends[name]:%Y-%m-%d}") for name, use in uses.items()]
    if key_file.exists():
        rows.append((str(key_file.resolve()), "signs certificates: keep it, and give it to no server or client"))
    return rows
